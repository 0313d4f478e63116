#include "policy/print.h"
#include "policy/update.h"
#include "tests/unit/policy_support.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define C .binaries = LIST("/bin/c")
#define IN_R .rule_name = "r"
#define READ_ONLY WITH_ENDPOINTS("{host: a.com, port: 443, access: read-only}")

static struct arena arena;
static struct policy_edit edit;

/* The result's canonical text, or the error. */
static const char *outcome(bool ok, struct err *err)
{
    AUTO_POLICY const struct policy *result = NULL;
    if (!ok || !policy_edit_finish(&edit, &result, err))
        return arena_cstr(&arena, str_from(err->text));
    return policy_yaml(result, &arena).ptr;
}

static const char *updated(const char *text, struct policy_update update)
{
    struct err err;
    const struct policy *base = loaded(text);
    struct policy_hash before = policy_hash(base);
    edit = policy_edit_begin(&arena, base);
    const char *result = outcome(policy_edit_update(&edit, &update, &err), &err);
    CHECK_STR(policy_hash(base).text, before.text);
    return result;
}
#define UPDATED(text, ...) updated(text, (struct policy_update){__VA_ARGS__})

static void check_is(const char *actual, const char *expected)
{
    CHECK_STR(actual, policy_yaml(loaded(expected), &arena));
}

TEST(adds_an_endpoint_under_a_made_up_name)
{
    check_is(
        UPDATED("version: 1", C,
                .add_endpoints = LIST(
                    "A-b.com:443:read-write:rest:audit:allowed-ip=fd00::/8,allowed-ip=10.0.0.1",
                    "[2001:db8::1]:22")),
        "network_policies: {allow_a_b_com_443: {binaries: [{path: /bin/c}], endpoints: [{host: "
        "a-b.com, port: 443, access: read-write, enforcement: audit, allowed_ips: ['fd00::/8', "
        "10.0.0.1]}]}, allow_2001_db8__1_22: {binaries: [{path: /bin/c}], endpoints: [{host: "
        "'2001:db8::1', port: 22}]}}");
    check_is(UPDATED("version: 1", C, IN_R, .add_endpoints = LIST("a.com:443:read-only")),
             READ_ONLY);
    check_is(UPDATED("version: 1", C, IN_R, .add_endpoints = LIST("a.com:22::tcp")),
             WITH_ENDPOINTS("{host: a.com, port: 22, protocol: tcp}"));
    CHECK_CONTAINS(UPDATED("version: 1", .any_binary = true, .add_endpoints = LIST("a.com:1")),
                   "path: /**");
}

TEST(an_endpoint_can_start_with_no_requests)
{
    check_is(UPDATED("version: 1", C, IN_R, .add_endpoints = LIST("a.com:1::rest")),
             WITH_ENDPOINTS("{host: a.com, port: 1, rules: []}"));
    CHECK_CONTAINS(edit.notes[0], "allows no request");
    check_is(UPDATED("version: 1", C, IN_R, .add_endpoints = LIST("a.com:1::rest"),
                     .add_allows = LIST("a.com:1:GET:/x")),
             WITH_ENDPOINTS("{host: a.com, port: 1, rules: [{allow: {method: GET, path: /x}}]}"));
    CHECK_INT(edit.note_count, 0);
}

TEST(refuses_a_malformed_endpoint)
{
    static const char *const cases[][2] = {
        {"a.com", "needs a port"},
        {"a.com:0", "needs a port"},
        {"a.com:65536", "needs a port"},
        {"a.com:1,2", "needs a port"},
        {":443", "invalid host"},
        {"a b:443", "invalid host"},
        {"a.com/x:443", "invalid host"},
        {"[::1:443", "invalid host"},
        {"https://a.com", "a URL"},
        {"a.com:1:readonly", "unknown access"},
        {"a.com:1:full:http", "unknown protocol"},
        {"a.com:1:full::enforce", "needs a protocol"},
        {"a.com:1:full:tcp", "tcp has no access"},
        {"a.com:1:full:rest:enforce:x", "not an option"},
        {"a.com:1::::request-body-credential-rewrite", "not an option"},
        {"a.com:1::::allowed-ip=0.0.0.0/0", "that a policy can open"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_CONTAINS(UPDATED("version: 1", C, .add_endpoints = LIST(cases[i][0])), cases[i][1]);
}

TEST(refuses_flags_that_would_be_ignored)
{
    CHECK_CONTAINS(UPDATED(READ_ONLY, C), "nothing to change");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, .remove_rules = LIST("r")), "a removal concerns all");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, IN_R, .add_endpoints = LIST("b:1", "c:1")),
                   "goes with one");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, .endpoint_path = "/x", .add_endpoints = LIST("b:1")),
                   "only picks");
    CHECK_CONTAINS(UPDATED(READ_ONLY, .binaries = LIST("curl"), .add_endpoints = LIST("b:1")),
                   "not absolute");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, .rule_name = "_provider_x", .add_endpoints = LIST("b:1")),
                   "reserved");
}

TEST(merges_without_granting_an_unnamed_pair)
{
    const char *const *other = LIST("/bin/d");
    check_is(UPDATED(READ_ONLY, C, IN_R, .add_endpoints = LIST("a.com:443:read-only")), READ_ONLY);
    check_is(UPDATED(READ_ONLY, C, IN_R, .add_endpoints = LIST("a.com:443")), READ_ONLY);
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, IN_R, .add_endpoints = LIST("a.com:443:full:rest")),
                   "access: full");
    CHECK_CONTAINS(
        UPDATED(READ_ONLY, .binaries = other, IN_R, .add_endpoints = LIST("a.com:443:read-only")),
        "- path: /bin/c\n    - path: /bin/d\n");
    CHECK_CONTAINS(
        UPDATED(READ_ONLY, .binaries = other, IN_R, .add_endpoints = LIST("a.com:443:full:rest")),
        "would also grant /bin/c access to a.com:443");
    CHECK_CONTAINS(UPDATED(READ_ONLY, .binaries = LIST("/bin/c", "/bin/d"), IN_R,
                           .add_endpoints = LIST("b.com:1")),
                   "would also grant /bin/d access to a.com:443");
}

TEST(a_mark_stays_with_its_endpoints_in_a_merge)
{
    struct err err;
    AUTO_POLICY const struct policy *drafted =
        policy_retain(loaded("network_policies: {r: {public_only: true, binaries: [{path: "
                             "/bin/c}], endpoints: [{host: b.com, port: 1}]}}"));
    edit = policy_edit_begin(&arena, loaded(READ_ONLY));
    check_is(outcome(policy_edit_add_rule(&edit, drafted->rules.items, &err), &err),
             WITH_ENDPOINTS("{host: a.com, port: 443, access: read-only}, {host: b.com, port: 1, "
                            "public_only: true}"));
}

TEST(removes_ports_endpoints_and_emptied_rules)
{
    const char *two = WITH_ENDPOINTS(
        "{host: b.com, port: 1}, {host: a.com, ports: [1, 2]}, {host: c.com, port: 1}");
    check_is(UPDATED(two, .remove_endpoints = LIST("A.com:1", "b.com:1")),
             WITH_ENDPOINTS("{host: a.com, port: 2}, {host: c.com, port: 1}"));
    check_is(UPDATED(READ_ONLY, .remove_endpoints = LIST("a.com:443")), "version: 1");
    check_is(UPDATED(READ_ONLY, .remove_rules = LIST("r")), "version: 1");
    check_is(UPDATED(READ_ONLY, .remove_rules = LIST("x"), .remove_endpoints = LIST("a.com:80")),
             READ_ONLY);
    CHECK_INT(edit.note_count, 2);
}

TEST(an_allow_spells_out_the_preset_and_comes_once)
{
    check_is(
        UPDATED(READ_ONLY, C, IN_R,
                .add_allows = LIST("a.com:443:post:/a:b", "a.com:443:POST:/a:b"),
                .add_denies = LIST("a.com:443:*:**/admin")),
        WITH_ENDPOINTS(
            "{host: a.com, port: 443, deny_rules: [{method: '*', path: '**/admin'}], rules: ["
            "{allow: {method: GET, path: '**'}}, {allow: {method: HEAD, path: '**'}},"
            "{allow: {method: OPTIONS, path: '**'}}, {allow: {method: POST, path: '/a:b'}}]}"));
}

TEST(an_allow_names_all_that_it_affects)
{
    const char *const *allow = LIST("a.com:443:PUT:/x");
    const char *ports = WITH_ENDPOINTS("{host: a.com, ports: [80, 443], access: read-only}");
    const char *paths = WITH_ENDPOINTS("{host: a.com, port: 443, path: /a/**, access: read-only},"
                                       "{host: a.com, port: 443, path: /b/**, access: read-only}");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, .add_allows = allow), "add --rule-name");
    CHECK_CONTAINS(UPDATED(READ_ONLY, IN_R, .add_allows = allow), "also lists /bin/c");
    CHECK_CONTAINS(UPDATED(READ_ONLY, IN_R, .any_binary = true, .add_allows = allow),
                   "method: PUT");
    CHECK_CONTAINS(UPDATED(ports, C, IN_R, .add_allows = allow), "list all the endpoint's ports");
    CHECK_CONTAINS(UPDATED(ports, C, IN_R, .add_allows = LIST("a.com:443,80:PUT:/x")),
                   "method: PUT");
    CHECK_CONTAINS(UPDATED(paths, C, IN_R, .add_allows = allow), "--endpoint-path");
    CHECK_CONTAINS(UPDATED(paths, C, IN_R, .endpoint_path = "/b/**", .add_allows = allow),
                   "path: /x\n    binaries");
    CHECK_CONTAINS(
        UPDATED(WITH_ENDPOINTS("{host: a.com, port: 443}"), C, IN_R, .add_denies = allow),
        "does not check methods");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, IN_R, .add_allows = LIST("a.com:443:PUT:x")),
                   "invalid path");
    CHECK_CONTAINS(UPDATED(READ_ONLY, C, IN_R, .add_allows = LIST("a.com:443:PUT:/[")),
                   "malformed glob");
}

TEST(providers_get_reserved_keys_that_only_an_effective_policy_has)
{
    struct err err;
    const struct policy *base = loaded(READ_ONLY);
    edit = policy_edit_begin(&arena, base);
    CHECK_STR(policy_edit_add_provider(&edit, STR("Work-GitHub"), base->rules.items),
              "_provider_work_github");
    CHECK_STR(policy_edit_add_provider(&edit, STR("-work.github-"), base->rules.items),
              "_provider_work_github_2");
    CHECK_STR(policy_edit_add_provider(&edit, STR("-"), base->rules.items), "_provider_unnamed");
    const char *text = outcome(true, &err);
    AUTO_POLICY const struct policy *effective = NULL;
    CHECK(policy_parse_effective("p", str_from(text), &effective, &err));
    CHECK_INT(effective->rules.count, 4);
    CHECK_CONTAINS(load_error(text), "reserved");
}

static const char *replaced(const char *current, const char *text)
{
    struct err err;
    AUTO_POLICY const struct policy *wanted = policy_retain(loaded(text));
    const struct policy *built = loaded(current);
    edit = policy_edit_begin(&arena, built);
    return outcome(policy_edit_replace(&edit, wanted, built, &err), &err);
}

#define FILES(lists) "version: 1\nfilesystem_policy: {include_workdir: true, " lists "}\n"
#define FIXED \
    FILES("read_only: [/usr, /opt/a], read_write: [/data]") "process: {run_as_user: '7'}\n"

TEST(static_sections_stay_as_they_were)
{
    check_is(replaced(FIXED, READ_ONLY), FIXED READ_ONLY);
    check_is(replaced(FIXED READ_ONLY, FIXED), FIXED);
    check_is(replaced(FIXED, FILES("read_only: [/opt/a/, /usr], read_write: [/data]")), FIXED);
    CHECK(!edit.adds_paths);
    CHECK_CONTAINS(replaced(FIXED, FILES("read_only: [/opt/a, /usr], read_write: [/data, /more]")),
                   "/more");
    CHECK(edit.adds_paths);
    CHECK_INT(edit.note_count, 1);
    CHECK_CONTAINS(edit.notes[0], "/more is saved, but not made writable");
    check_is(replaced("version: 1", FILES("read_only: [/usr]") READ_ONLY), READ_ONLY);
}

TEST(static_sections_cannot_be_narrowed_or_changed)
{
    CHECK_CONTAINS(replaced(FIXED, FILES("read_only: [/usr], read_write: [/data]")),
                   "takes away /opt/a");
    CHECK_CONTAINS(replaced(FIXED, FILES("read_only: [/usr, /opt, /data]")), "takes away /data");
    CHECK_CONTAINS(replaced(FIXED, "version: 1\nfilesystem_policy: {}"), "include_workdir");
    CHECK_CONTAINS(replaced(FIXED, "version: 1\nprocess: {run_as_user: '8'}"), "'process'");
    CHECK_CONTAINS(replaced(FIXED, "version: 1\nlandlock: {compatibility: hard_requirement}"),
                   "landlock");
    CHECK_CONTAINS(replaced("version: 1", FILES("read_only: [/usr]")), "takes away /lib");
    CHECK_CONTAINS(replaced(FILES("") READ_ONLY, FILES("read_only: [/tmp]") READ_ONLY),
                   "takes away /tmp");
}
