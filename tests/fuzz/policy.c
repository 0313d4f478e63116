/* A policy that loads is the same policy once it has been printed, as YAML or as JSON. */
#include "policy/print.h"
#include "tests/fuzz/fuzz.h"

static void check_loads_as(struct str text, const struct policy *policy)
{
    AUTO_POLICY const struct policy *again = NULL;
    struct err err;
    if (!policy_parse("printed", text, &again, &err))
        FAIL("%s in:\n%.*s", err.text, STR_ARG(text));
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(policy_yaml(again, &arena), policy_yaml(policy, &arena));
}

/* The tests put their policies together from pieces. */
static void seed_whole(const char *text)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct err err;
    if (!policy_parse("seed", str_from(text), &policy, &err))
        FAIL("%s in:\n%s", err.text, text);
    fuzz_seed(str_from(text));
}

static void seed_policies(void)
{
    static const char *const sections[] = {
        "filesystem_policy: {include_workdir: true, read_only: &a [/usr, /tmp/a], read_write: "
        "[/b], "
        "deny_read: [.env, ~/c], deny_write: ['*.pem', /b/**/d], host_tmp: true}",
        "process: {run_as_user: '1000', run_as_group: sandbox}\nlandlock: {compatibility: "
        "best_effort}",
        "network_middlewares:\n  a: {middleware: openshell/regex, endpoints: {include: "
        "['**.a.test'], "
        "exclude: [b.a.test]}}\n  b: {middleware: ultari/lua, order: 1, on_error: fail_closed, "
        "endpoints: {include: [c.test]}, config: {script: 'return {}', x: [1, {y: ~}]}}",
        "network_overrides: {deny: [{host: '*.a.test', port: 1, path: /a, writes_only: true, "
        "unless: [{host: '*', path: /a/b}], reason: r}], deny_addresses: [10.0.0.0/8], "
        "tls_skip: [b.test], strip_response_headers: [x-a]}",
    };
    static const char *const endpoints[] = {
        "allowed_ips: [10.1.0.0/16, 'fd00::/8'], tls: skip",
        "protocol: rest, path: '/a/**', rules: [{allow: {method: GET, path: '/a/{b,c}', query: {q: "
        "{any: [a, 'b*']}}}}], deny_rules: [{method: '*', path: /a/b}], allow_encoded_slash: true",
        "protocol: graphql, rules: [{allow: {operation_type: query, operation_name: 'A*', fields: "
        "[b]}}], persisted_queries: allow_registered, graphql_max_body_bytes: 99, "
        "graphql_persisted_queries: {v: {operation_type: query, fields: [b]}}",
        "protocol: mcp, mcp: {versions: ['2025-06-18'], max_body_bytes: 99}, rules: [{allow: "
        "{method: tools/call, tool: 'a*'}}], deny_rules: [{method: tools/call, params: {name: "
        "ab}}]",
        "protocol: json-rpc, enforcement: audit, rules: [{allow: {method: a}}]",
        "protocol: websocket, rules: [{allow: {method: GET, path: /a}}, {allow: {operation_type: "
        "subscription}}], websocket_credential_rewrite: true",
        "access: full, git: {push: {allow: ['refs/heads/a/**'], deny: [refs/heads/b], delete: "
        "false}}",
        "access: read-only, credential_signing: sigv4, signing_service: s3, signing_region: r",
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(sections); i++)
        seed_whole(arena_printf(&arena, "version: 1\n%s\n", sections[i]));
    for (size_t i = 0; i < ARRAY_LEN(endpoints); i++)
        seed_whole(arena_printf(&arena,
                                "version: 1\nnetwork_policies:\n  a:\n"
                                "    expires_at: '2090-01-01T00:00:00Z'\n"
                                "    binaries: [{path: '/b/*'}]\n    endpoints:\n"
                                "    - {host: b.a.test, port: 443, %s}\n"
                                "    - {host: '*.a.test', ports: [1, 443], %s}\n",
                                endpoints[i], endpoints[i]));
}

FUZZ(policy, "tests/unit/policy*_test.c tests/unit/doc_test.c tests/unit/gate*_test.c",
     seed_policies)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct err err = {""};
    if (!policy_parse("input", input, &policy, &err)) {
        CHECK(str_starts(str_from(err.text), STR("input:")));
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    check_loads_as(policy_yaml(policy, &arena), policy);
    struct json json = json_object(&arena);
    policy_json(policy, json);
    json_write(&text, json);
    check_loads_as(buf_str(&text), policy);
}
