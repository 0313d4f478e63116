#include "policy/draft.h"
#include "tests/unit/policy_support.h"

static struct err err;

static struct msg_denial denied(const char *binary, const char *host, const char *method,
                                const char *path)
{
    return (struct msg_denial){.kind = method ? DENIAL_REQUEST : DENIAL_CONNECTION,
                               .binary = str_from(binary),
                               .host = str_from(host),
                               .port = 443,
                               .method = str_from(method),
                               .path = str_from(path)};
}

/* The gates of `base` with the denial's draft; NULL if it gets none. */
static struct gates *with_draft(const char *base, struct msg_denial denial)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *result = NULL;
    const struct policy *before = loaded(base);
    struct policy_rule rule;
    if (!draft_check_denial(&arena, &denial, &err) ||
        !draft_from_denial(&arena, before, &denial, &rule, &err))
        return NULL;
    struct policy_edit edit = policy_edit_begin(&arena, before);
    draft_apply(&edit, &rule);
    CHECK(policy_edit_finish(&edit, &result, &err));
    return gates_compile(result, NULL, 0);
}

static bool passes(const struct gates *gates, struct msg_denial denial)
{
    return draft_passes(gates, &denial, &err);
}

TEST(the_floor_gets_no_draft)
{
    static const char *const hosts[] = {"169.254.169.254",
                                        "::ffff:169.254.169.254",
                                        "fd00:ec2::254",
                                        "metadata.google.internal",
                                        "METADATA.google.internal.",
                                        "127.0.0.1",
                                        "0.0.0.0",
                                        "224.0.0.1",
                                        "fe80::1",
                                        "a.localhost",
                                        "host.docker.internal",
                                        "*.example.com",
                                        "127.1",
                                        ""};
    for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
        CHECK(!with_draft("version: 1", denied("/bin/c", hosts[i], NULL, NULL)));
}

TEST(what_no_rule_could_name_gets_no_draft)
{
    CHECK(!with_draft("version: 1", denied("", "a.com", NULL, NULL)));
    CHECK(!with_draft("version: 1", denied("/bin/\033c", "a.com", NULL, NULL)));
    CHECK(!with_draft("version: 1", denied("/bin/\xff", "a.com", NULL, NULL)));
    CHECK(!with_draft("version: 1", denied("/bin/c", "a.com", "*", "/")));
    CHECK(!with_draft("version: 1", denied("/bin/c", "a.com", "GET", "**")));
}

TEST(the_longest_texts_get_a_draft_and_longer_ones_none)
{
    AUTO_ARENA struct arena arena = {0};
    struct msg_denial denial;
    const struct {
        struct str *text;
        int most;
    } parts[] = {{&denial.binary, 1024},
                 {&denial.method, 32},
                 {&denial.path, 2000},
                 {&denial.rpc_method, 128},
                 {&denial.tool, 128}};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        for (int over = 0; over <= 1; over++) {
            denial = denied("/bin/c", "a.com", "POST", "/");
            char first = parts[i].text == &denial.method ? 'A' : '/';
            *parts[i].text =
                str_from(arena_printf(&arena, "%c%0*d", first, parts[i].most - 1 + over, 0));
            CHECK_INT(draft_check_denial(&arena, &denial, &err), !over);
        }
    }
}

TEST(a_draft_takes_the_workloads_text_literally)
{
    for (int round = 0; round < 300; round++) {
        AUTO_BUF struct buf binary = {0}, path = {0};
        buf_add(&binary, STR("/b"));
        buf_add(&path, STR("/p"));
        add_random_words(&binary, "* ** ? [a] {a,b} \\ /x a \" # é", 4);
        add_random_words(&path, "* ** [a] {a,b} /x a , ! %20", 4);
        AUTO_FREE struct target_space *space = NEW(struct target_space);
        struct target target;
        CHECK(target_parse(buf_str(&path), space, &target, &err));
        struct msg_denial denial = denied(buf_cstr(&binary), "a.com", "PUT", NULL);
        denial.path = target.path;
        AUTO_GATES struct gates *gates = with_draft("version: 1", denial);
        CHECK(gates && passes(gates, denial));
        struct msg_denial other = denial;
        other.binary = STR("/ba");
        CHECK(passes(gates, other) == str_eq(other.binary, denial.binary));
        other = denial;
        other.path = STR("/pa");
        CHECK(passes(gates, other) == str_eq(other.path, denial.path));
    }
}

TEST(a_draft_agrees_with_the_endpoints_options)
{
    const char *base =
        WITH_ENDPOINTS("{host: '*.a.com', ports: [443, 444], path: /v1/**, access: read-only, "
                       "allow_encoded_slash: true, allowed_ips: [8.0.0.0/8]}");
    AUTO_GATES struct gates *inside = with_draft(base, denied("/bin/c", "x.a.com", "PUT", "/v1/x"));
    AUTO_GATES struct gates *outside = with_draft(base, denied("/bin/c", "x.a.com", "PUT", "/v2"));
    CHECK(passes(inside, denied("/bin/c", "x.a.com", "PUT", "/v1/x")));
    CHECK(!passes(inside, denied("/bin/c", "y.a.com", "PUT", "/v1/x")));
    CHECK(passes(outside, denied("/bin/c", "x.a.com", "PUT", "/v2")));
    CHECK(!passes(outside, denied("/bin/c", "x.a.com", "GET", "/v3")));
}

TEST(a_draft_takes_after_an_endpoint_for_any_port)
{
    const char *base = "{version: 1, network_policies: {r: {binaries: [{path: /bin/a}], endpoints: "
                       "[{host: a.com, any_port: true, access: read-only}]}}}";
    AUTO_GATES struct gates *gates = with_draft(base, denied("/bin/b", "a.com", NULL, NULL));
    struct msg_denial read = denied("/bin/b", "a.com", "GET", "/");
    CHECK(gates && passes(gates, read));
    CHECK(!passes(gates, denied("/bin/b", "a.com", "PUT", "/")));
    read.port = 444;
    CHECK(!passes(gates, read));
}

TEST(a_masked_key_in_a_path_stands_for_one_segment)
{
    AUTO_GATES struct gates *gates = with_draft(
        "version: 1", denied("/bin/c", "a.com", "GET", "/%5BCREDENTIAL%5D%5BCREDENTIAL%5D/me"));
    CHECK(passes(gates, denied("/bin/c", "a.com", "GET", "/key/me")));
    CHECK(!passes(gates, denied("/bin/c", "a.com", "GET", "/a/b/me")));
}

TEST(a_rule_counts_until_it_expires)
{
    const struct policy *policy =
        loaded("network_policies: {r: {expires_at: 2001-09-09T01:46:40Z, binaries: [path: /bin/c], "
               "endpoints: [{host: a.com, port: 443}]}}");
    AUTO_GATES struct gates *before =
        gates_compile_under(policy, &(struct gates_conditions){.now = 999999999});
    AUTO_GATES struct gates *after =
        gates_compile_under(policy, &(struct gates_conditions){.now = 1000000000});
    CHECK(passes(before, denied("/bin/c", "a.com", NULL, NULL)) &&
          gates_expiry(before) == 1000000000);
    CHECK(!passes(after, denied("/bin/c", "a.com", NULL, NULL)) && !gates_expiry(after));
    CHECK(strstr(load_error("network_policies: {r: {expires_at: 2001-02-30T00:00:00Z}}"), "UTC"));
}

TEST(a_proposal_has_fewer_keys_than_a_policy)
{
    static const char *const endings[] = {
        ",\"tls\":\"skip\"",
        ",\"protocol\":\"tcp\"",
        ",\"public_only\":false",
        ",\"credential_binding\":{\"provider\":\"p\"}",
        ",\"access\":\"read-only\",\"enforcement\":\"audit\"",
        ",\"rules\":[{\"allow\":{\"method\":\"GET\",\"path\":\"/a?b\"}}]",
        ",\"rules\":[]",
        ""};
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        AUTO_ARENA struct arena arena = {0};
        struct draft_proposal proposal;
        const char *body = arena_printf(
            &arena,
            "{\"operations\":[{\"addRule\":{\"ruleName\":\"r\",\"rule\":{\"binaries\":[{\"path\":"
            "\"/c\"}],\"endpoints\":[{\"host\":\"a.com\",\"port\":1%s}]}}}]}",
            endings[i]);
        CHECK(draft_read_proposal(&arena, str_from(body), &proposal, &err) == !endings[i][0]);
        CHECK(endings[i][0] || proposal.rules[0].public_only);
    }
}
