#include "base/file.h"
#include "policy/print.h"
#include "tests/unit/policy_support.h"

#include <glob.h>
#include <stdio.h>

static struct arena arena;

static const char *printed(const char *text)
{
    return policy_yaml(loaded(text), &arena).ptr;
}

/* Did every value that the file wrote survive? Judged on the documents, not by the printer. */
static void check_kept(const struct doc_node *written, const struct doc_node *kept)
{
    /* What the canonical form spells otherwise, or leaves out when it is the default. */
    if (str_choice("ports|port|tls|harness|any", written->key) >= 0 ||
        (!kept && (str_choice("false|deny|enforce|65536|fail_closed|0", written->text) >= 0 ||
                   (written->kind != DOC_SCALAR && !written->count))))
        return;
    if (!kept)
        FAIL("line %u: '%.*s' is lost", written->at.line, STR_ARG(written->key));
    if (written->kind == DOC_SCALAR && !str_eq_nocase(written->text, kept->text))
        FAIL("line %u: '%s' became '%s'", written->at.line, written->text.ptr, kept->text.ptr);
    if (written->kind == DOC_LIST)
        CHECK_INT(kept->count, written->count);
    for (size_t i = 0; i < written->count; i++)
        check_kept(&written->items[i], written->kind == DOC_LIST
                                           ? &kept->items[i]
                                           : doc_get(kept, written->items[i].key.ptr));
}

static struct doc_node tree_of(struct str text)
{
    struct doc_node root;
    struct err err;
    CHECK(doc_parse(&arena, "p.yaml", text, &root, &err));
    return root;
}

/* Returns the policy as it loads from its own YAML. */
static const struct policy *check_round_trip(const char *text)
{
    const struct policy *policy = loaded(text);
    struct policy_hash hash = policy_hash(policy);
    struct str yaml = policy_yaml(policy, &arena);
    struct json json = json_object(&arena);
    AUTO_BUF struct buf compact = {0};
    policy_json(policy, json);
    json_write(&compact, json);
    for (size_t i = 0; i < yaml.len; i++)
        CHECK(yaml.ptr[i] == '\n' || (yaml.ptr[i] >= ' ' && yaml.ptr[i] <= '~'));
    CHECK_STR(policy_hash(loaded(buf_cstr(&compact))).text, hash.text);
    policy = loaded(yaml.ptr);
    CHECK_STR(policy_hash(policy).text, hash.text);
    CHECK_STR(policy_yaml(policy, &arena), yaml);
    return policy;
}

TEST(prints_the_canonical_form)
{
    CHECK_STR(printed(WITH_ENDPOINTS("{host: A.com., ports: [443], access: read-only, tls: none}")),
              "version: 1\nnetwork_policies:\n  r:\n    name: r\n    endpoints:\n"
              "    - host: a.com\n      port: 443\n      protocol: rest\n"
              "      enforcement: enforce\n      access: read-only\n"
              "    binaries:\n    - path: /bin/c\n");
}

TEST(the_hash_is_sha256_of_compact_json)
{
    /* printf '{"version":1}' | sha256sum */
    CHECK_STR(policy_hash(loaded("# note\nversion: 1")).text,
              "2430f1a2ad2982d0067885488a4c89e21ad1d7c83b115ba8f1b20acc88dfaea8");
}

TEST(what_is_empty_but_meaningful_survives)
{
    const struct policy *policy = check_round_trip("version: 1\nfilesystem_policy: {}");
    CHECK(!policy->filesystem.include_workdir && !policy->paths.count);
    CHECK(check_round_trip("version: 1")->filesystem.include_workdir);
    policy = check_round_trip(WITH_ENDPOINTS("{host: a.com, port: 1, rules: []}"));
    CHECK_INT(policy->rules.items->endpoints.items->protocol, PROTOCOL_REST);
    policy =
        check_round_trip(WITH_ENDPOINTS("{host: a.com, port: 1, access: full, deny_rules: [{}]}"));
    CHECK_INT(policy->rules.items->endpoints.items->deny_rules.count, 1);
}

TEST(marks_and_changed_defaults_survive)
{
    const struct policy *policy = check_round_trip(
        "network_policies: {a: {public_only: true}, b: {endpoints: [{host: a.com, ports: [1, 2],"
        " public_only: true, protocol: mcp, mcp: {strict_tool_names: false,"
        " versions: ['2025-03-26'], allow_all_known_mcp_methods: true}}]}}");
    const struct policy_endpoint *e = policy->rules.items[1].endpoints.items;
    CHECK(policy->rules.items[0].public_only && !policy->rules.items[1].public_only);
    CHECK(e->public_only && !e->mcp.strict_tool_names && e->ports.count == 2);
    CHECK_STR(e->mcp.versions.items[0], "2025-03-26");
}

TEST(random_text_stays_text)
{
    static const char words[] =
        "a null ~ true no 1 0x1f 1e3 : - # * & ! | > ' \" \\ % @ ` { } [ ] , ? "
        "--- ... é 한 \xf0\x9f\x98\x80 \xc2\xa0 / _";
    for (int round = 0; round < 1000; round++) {
        AUTO_BUF struct buf text = {0}, source = {0};
        do {
            add_random_words(&text, words, 3);
            buf_add(&text, check_random_below(3) ? STR("") : STR(" "));
        } while (!text.len || check_random_below(2));
        struct json root = json_object(&arena);
        const char *prose =
            arena_printf(&arena, "%s\n---\n\x1b%s\t", buf_cstr(&text), buf_cstr(&text));
        json_add_text(json_add_object(root, "preset"), "description", prose);
        struct json rule =
            json_add_object(json_add_object(root, "network_policies"), buf_cstr(&text));
        json_add_str(json_add_object(json_add_array(rule, "binaries"), NULL), "path",
                     buf_str(&text));
        json_write(&source, root);

        const struct policy *policy = check_round_trip(buf_cstr(&source));
        CHECK_STR(policy->preset.description, prose);
        CHECK_STR(policy->rules.items->key, buf_str(&text));
        CHECK_STR(policy->rules.items->binaries.items->path.text, buf_str(&text));
    }
}

TEST(random_endpoints_keep_what_they_say)
{
    static const char fields[] =
        ",path:\t/v1/** ,allowed_ips:\t[10.0.0.0/8,'fd00::/8'] ,public_only:\ttrue "
        ",protocol:\trest "
        ",protocol:\ttcp ,protocol:\tgraphql ,protocol:\tsql ,protocol:\tmcp ,tls:\tskip "
        ",enforcement:\taudit ,access:\tfull ,access:\tread-write ,rules:\t[] "
        ",rules:\t[{allow:\t{method:\tGET,path:\t'**',query:\t{a:\t'1',b:\t{any:\t[x,y]}}}}] "
        ",rules:\t[{allow:\t{method:\ttools/call,tool:\tt}}] ,deny_rules:\t[{path:\t/x}] "
        ",allow_encoded_slash:\ttrue ,graphql_max_body_bytes:\t9 ,json_rpc:\t{max_body_bytes:\t7} "
        ",graphql_persisted_queries:\t{h:\t{operation_type:\tquery,fields:\t[f]}} "
        ",credential_binding:\t{provider:\tp} ,signing_region:\tr";
    size_t valid = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF struct buf more = {0};
        add_random_words(&more, fields, 5);
        const char *text =
            arena_printf(&arena, WITH_ENDPOINTS("{host: a.com, port: 1%s}"), buf_cstr(&more));
        AUTO_POLICY const struct policy *policy = NULL;
        struct err err;
        if (!policy_parse("p.yaml", str_from(text), &policy, &err))
            continue;
        valid++;
        struct doc_node written = tree_of(str_from(text));
        struct doc_node kept = tree_of(policy_yaml(check_round_trip(text), &arena));
        check_kept(&written, &kept);
    }
    CHECK(valid > 1000);
}

TEST(every_public_policy_round_trips)
{
    glob_t files;
    if (glob("../shared/corpus/p[or][le][is][ce]*/*.yaml", 0, NULL, &files))
        SKIP("../shared/corpus is absent");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO_BUF struct buf text = {0};
        struct err err;
        if (strstr(files.gl_pathv[i], "tiers"))
            continue;
        puts(files.gl_pathv[i]);
        CHECK(file_read(files.gl_pathv[i], DOC_BYTES_MAX, &text, &err));
        struct doc_node written = tree_of(buf_str(&text));
        struct doc_node kept = tree_of(policy_yaml(check_round_trip(buf_cstr(&text)), &arena));
        check_kept(&written, &kept);
    }
    globfree(&files);
}

TEST(what_policy_get_prints_loads)
{
    CHECK_INT(loaded("Version: 3\nHash: 12ab\n---\nnetwork_policies: {a: {}}")->rules.count, 1);
    CHECK_INT(loaded("{\"version\": 3, \"policy_source\": \"sandbox\", \"policy\": "
                     "{\"network_policies\": {\"a\": {}}}}")
                  ->rules.count,
              1);
    CHECK_STR(loaded("{\"preset\": {\"name\": \"\\ud83d\\ude00\"}}")->preset.name,
              "\xf0\x9f\x98\x80");
    CHECK_CONTAINS(load_error("Version: 3\nHash: 12ab\n"), "policy get --base");
    CHECK_CONTAINS(load_error("Version: 3\nHash: 1\n---\nversion: 1\nx: 1"), "p.yaml:5:1: unknown");
    CHECK_CONTAINS(load_error("Version: 3\nHash: 1\nnetwork_policies: {}\n---\nversion: 1"),
                   "a second document");
}
