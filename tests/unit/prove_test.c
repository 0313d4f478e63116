#include "policy/edit.h"
#include "policy/print.h"
#include "tests/unit/prove_support.h"

#include <glob.h>
#include <stdio.h>

#define AT(options) "{host: h.test, port: 443" options "}"
#define ON_HOST(options) WITH_ENDPOINTS(AT(", " options))
#define ALLOW(method, path) "{allow: {method: '" method "', path: '" path "'}},"
#define PATHS(allows) ON_HOST("rules: [" allows "]")
#define FILES(lists) "{version: 1, filesystem_policy: {" lists "}}"

#define CHECK_WITHIN(candidate, boundary) CHECK_STR(proved(candidate, boundary), "within_boundary")
/* The first is within the second, which exceeds it as shown. */
#define CHECK_NARROWER(narrow, wide, shown) \
    (CHECK_WITHIN(narrow, wide), CHECK_CONTAINS(proved(wide, narrow), shown))

TEST(files_go_by_folder_and_access)
{
    CHECK_NARROWER(FILES("read_only: [/a/b/]"), FILES("read_only: [/a]"), "filesystem read /a");
    CHECK_NARROWER(FILES("read_only: [/a]"), FILES("read_write: [/a]"), "filesystem write /a");
    CHECK_CONTAINS(proved(FILES("read_only: [/ab]"), FILES("read_only: [/a]")), "read /ab");
    CHECK_NARROWER(FILES(""), FILES("include_workdir: true"), "unsupported: unresolved_workdir");
}

TEST(the_paths_that_network_rules_bring_count)
{
    CHECK_STR(proved("{version: 1, filesystem_policy: {}, network_policies: {r: {}}}",
                     FILES("read_only: [/], read_write: [/dev]")),
              "exceeds_boundary: filesystem write /tmp");
}

#define USER(name) "{version: 1, process: {run_as_user: " name "}}"

TEST(process_and_landlock)
{
    CHECK_WITHIN(USER("sandbox"), "version: 1");
    CHECK_STR(proved(USER("root"), USER("1000")),
              "exceeds_boundary: process run_as_user boundary=1000 candidate=root");
    CHECK_STR(proved(USER("1001"), USER("1000")), "unsupported: unsupported_policy_shape");
    CHECK_NARROWER("{version: 1, landlock: {compatibility: hard_requirement}}", "version: 1",
                   "landlock boundary=hard_requirement candidate=best_effort");
}

TEST(hosts_ports_and_addresses)
{
    CHECK_NARROWER(WITH_ENDPOINTS("{host: '*.h.test', port: 1}"),
                   WITH_ENDPOINTS("{host: '**.h.test', port: 1}"), "host=a.a.h.test:1 ");
    CHECK_NARROWER(WITH_ENDPOINTS(AT("")), WITH_ENDPOINTS("{host: h.test, ports: [443, 8]}"),
                   "h.test:8 ");
    CHECK_NARROWER(ON_HOST("public_only: true"), WITH_ENDPOINTS(AT("")),
                   "destination_ip=10.0.0.1 ");
    CHECK_NARROWER(ON_HOST("allowed_ips: [10.0.0.0/9]"), ON_HOST("allowed_ips: [10.0.0.0/8]"),
                   "=10.128.0.1 ");
    CHECK_WITHIN(ON_HOST("allowed_ips: [10.0.0.0/8]"),
                 ON_HOST("allowed_ips: [10.0.0.0/9, 10.128.0.0/9]"));
    CHECK_NARROWER(ON_HOST("allowed_ips: [8.8.8.8], public_only: true"),
                   ON_HOST("allowed_ips: [8.8.8.8]"), "own_address=true");
    CHECK_CONTAINS(proved(WITH_ENDPOINTS("{host: host.docker.internal, port: 1}"),
                          WITH_ENDPOINTS("{host: '*.docker.internal', port: 1}")),
                   "destination_ip=127.0.0.1 trusted_gateway=true");
}

TEST(an_exact_name_reaches_private_addresses_and_a_wildcard_does_not)
{
    const char *wildcard = WITH_ENDPOINTS("{host: '*.h.test', port: 1}");
    CHECK_CONTAINS(proved(WITH_ENDPOINTS("{host: a.h.test, port: 1}"), wildcard), "=10.0.0.1 ");
    CHECK_WITHIN(WITH_ENDPOINTS("{host: a.h.test, port: 1, public_only: true}"), wildcard);
}

TEST(any_public_covers_what_nothing_else_lists)
{
    const char *all = WITH_ENDPOINTS("{any_public: true}");
    CHECK_NARROWER(ON_HOST("public_only: true"), all, "exceeds_boundary: network");
    CHECK_CONTAINS(proved(WITH_ENDPOINTS(AT("")), all), "destination_ip=10.0.0.1 ");
    CHECK_NARROWER(
        WITH_ENDPOINTS("{any_public: true}, " AT(", public_only: true, access: read-only")), all,
        "host=h.test:443 ");
}

#define UNTIL(year, endpoint) \
    "t: {expires_at: '" year "-01-01T00:00:00Z', binaries: [{path: /c}], endpoints: [" endpoint \
    "]},"

TEST(a_rule_that_expires_covers_nothing_afterwards)
{
    const char *since = "since=2040-01-01T00:00:00Z";
    CHECK_NARROWER(NETWORK(UNTIL("2040", AT(""))), NETWORK(RULE("r", "/c", AT(""))), since);
    CHECK_NARROWER(NETWORK(UNTIL("2040", AT(""))), NETWORK(UNTIL("2041", AT(""))), since);
    CHECK_CONTAINS(proved(NETWORK(RULE("r", "/c", AT("")) UNTIL("2040", AT(", access: read-only"))),
                          NETWORK(RULE("r", "/c", AT(", access: read-only")))),
                   since);
}

TEST(each_step_of_inspection_narrows)
{
    CHECK_NARROWER(WITH_ENDPOINTS(AT("")), ON_HOST("tls: skip"), "traffic=raw");
    CHECK_NARROWER(ON_HOST("protocol: rest, access: full"), WITH_ENDPOINTS(AT("")),
                   "protocol=l4 method=- path=- traffic=uninspected");
    CHECK_NARROWER(ON_HOST("access: read-only"), ON_HOST("access: read-only, enforcement: audit"),
                   "method=POST path=/");
    CHECK_WITHIN(WITH_ENDPOINTS(AT("") "," AT(", access: read-only")),
                 ON_HOST("access: read-only"));
}

TEST(globs_are_compared_by_what_they_match)
{
    CHECK_NARROWER(NETWORK(RULE("r", "/bin/c", AT(""))), NETWORK(RULE("r", "/bin/*", AT(""))),
                   "binary=/bin/a ");
    CHECK_NARROWER(PATHS(ALLOW("GET", "/a/*")), PATHS(ALLOW("GET", "/a/**")), "path=/a/a/");
    CHECK_WITHIN(PATHS(ALLOW("GET", "/a/**")), PATHS(ALLOW("GET", "/a/*") ALLOW("GET", "/a/*/**")));
    CHECK_NARROWER(PATHS(ALLOW("HEAD", "/")), PATHS(ALLOW("get", "/")), "method=GET");
    CHECK_NARROWER(PATHS(ALLOW("GET", "/a*")),
                   ON_HOST("allow_encoded_slash: true, rules: [" ALLOW("GET", "/a*") "]"),
                   "path=/a%2F");
}

TEST(an_ancestor_lends_its_rights_and_its_deny_rules)
{
#define FOR_X RULE("x", "/x", AT(", protocol: rest, access: full"))
    CHECK_NARROWER(NETWORK(FOR_X RULE(
                       "y", "/y", AT(", access: read-only, deny_rules: [{method: PUT, path: /}]"))),
                   NETWORK(FOR_X RULE("y", "/y", AT(", access: read-only"))),
                   "binary=/x ancestor_binary=/y");
}

TEST(queries)
{
#define QUERY(values) "{allow: {method: GET, path: /, query: {k: " values "}}},"
    CHECK_NARROWER(PATHS(QUERY("a") QUERY("b")), PATHS(QUERY("{any: [a, b]}")),
                   "query_params={\"k\":[\"a\",\"b\"]}");
    CHECK_NARROWER(PATHS(QUERY("'*'")), PATHS(QUERY("'**'")), "{\"k\":[\".\"]}");
}

TEST(protocols_beyond_rest)
{
    CHECK_NARROWER(ON_HOST("protocol: websocket, access: read-only"),
                   ON_HOST("protocol: websocket, access: read-write"), "websocket=text");
    CHECK_NARROWER(
        ON_HOST("protocol: graphql, rules: [{allow: {operation_type: query, fields: [a]}}]"),
        ON_HOST("protocol: graphql, access: read-only"),
        "operation_type=query operation_name=- fields=[\"b\"]");
    CHECK_NARROWER(ON_HOST("protocol: graphql, access: full"),
                   ON_HOST("protocol: graphql, access: full, graphql_max_body_bytes: 70000"),
                   "body_bytes=65537");
    CHECK_NARROWER(ON_HOST("protocol: mcp, rules: [{allow: {method: tools/call, tool: get_a}}]"),
                   ON_HOST("protocol: mcp, rules: [{allow: {method: tools/call, tool: 'get_*'}}]"),
                   "tool=get_ mcp_version=2025-11-25");
    CHECK_NARROWER(ON_HOST("protocol: json-rpc, rules: [{allow: {method: a}}]"),
                   ON_HOST("protocol: rest, access: full"), "protocol=rest");
}

TEST(what_is_no_permission_must_be_the_same)
{
    CHECK_NARROWER(WITH_ENDPOINTS(AT("")), ON_HOST("allow_uninspected_credentials: true"),
                   "unsupported");
    const char *redacting =
        "network_middlewares: {m: {middleware: openshell/regex, endpoints: {include: [h.test]}}}";
    CHECK_WITHIN(redacting, redacting);
    CHECK_NARROWER(redacting, "version: 1", "unsupported");
}

TEST(a_spent_budget_is_inconclusive)
{
    const char *boundary = PATHS(ALLOW("GET", "/*a????????????????????????") ALLOW("GET", "/**/*"));
    CHECK_STR(proved(PATHS(ALLOW("GET", "/*b")), boundary), "inconclusive: resource_limit");
}

TEST(a_witness_that_cannot_be_sent_is_not_reported)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, PATHS(ALLOW("GET", "/%01500d")), 0);
    memset(strstr(buf_cstr(&text), "/0") + 1, '"', 1500);
    CHECK_STR(proved(text.ptr, PATHS(ALLOW("GET", "/"))), "inconclusive: invalid_witness");
}

static void check_without_each_rule(const struct policy *policy)
{
    AUTO_ARENA struct arena arena = {0};
    const char *whole = policy_yaml(policy, &arena).ptr;
    CHECK_WITHIN(whole, whole);
    FOR_EACH(rule, policy->rules) {
        struct policy_edit edit = policy_edit_begin(&arena, policy);
        CHECK(policy_edit_remove_rule(&edit, rule->key));
        const char *part = policy_yaml(&edit.draft, &arena).ptr;
        CHECK(!strstr(proved(part, whole), "inconclusive"));
        CHECK(!strstr(proved(whole, part), "inconclusive"));
    }
}

TEST(decides_every_public_policy)
{
    glob_t files;
    if (glob("../shared/corpus/p[or][le][is][ce]*/*.yaml", 0, NULL, &files))
        SKIP("../shared/corpus is absent");
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO_POLICY const struct policy *policy = NULL;
        struct err err;
        if (strstr(files.gl_pathv[i], "tiers"))
            continue;
        puts(files.gl_pathv[i]);
        CHECK(policy_load(files.gl_pathv[i], &policy, &err));
        check_without_each_rule(policy);
    }
    globfree(&files);
}
