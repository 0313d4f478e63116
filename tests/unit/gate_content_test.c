#include "tests/unit/policy_support.h"

#define AT(options) "{host: h.test, port: 443, " options "},"

static enum request_reason ask(const struct gates *gates, const char *method, const char *path,
                               struct request_content content)
{
    static struct target_space space;
    struct target target;
    struct host host;
    struct err err;
    CHECK(target_parse(str_from(path), &space, &target, &err) &&
          host_parse(STR("h.test"), &host, &err));
    struct gate_call call = {&STR("/bin/c"), 1, &host, 443};
    return gate_content(gates, &call, str_from(method), &target, &content).reason;
}

static const struct request_content plain = {0}, upgrade = {.carrier = CARRIER_UPGRADE},
                                    text = {.carrier = CARRIER_TEXT};

TEST(a_websocket_message_needs_its_upgrade_too)
{
    const struct gates *gates = compiled(
        WITH_ENDPOINTS(AT("protocol: websocket, rules: [{allow: {method: GET, path: '/{a,b}'}}, "
                          "{allow: {method: WEBSOCKET_TEXT, path: '/{b,c}'}}]")));
    CHECK_INT(ask(gates, "GET", "/a", upgrade), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "GET", "/a", text), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "GET", "/b", text), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "GET", "/c", text), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "GET", "/a", plain), REQUEST_UNSUPPORTED);
    gates = compiled(WITH_ENDPOINTS(AT("protocol: rest, access: full")));
    CHECK_INT(ask(gates, "GET", "/a", upgrade), REQUEST_UNSUPPORTED);
}

static const struct str roots[] = {STR_INIT("user"), STR_INIT("users"), STR_INIT("secret")};

static struct request_content operation(enum policy_operation type, size_t fields)
{
    return (struct request_content){.kind = CONTENT_GRAPHQL,
                                    .operation = {type, STR(""), {roots, fields}}};
}

TEST(graphql_allows_by_all_fields_and_denies_by_one)
{
    const struct gates *gates = compiled(WITH_ENDPOINTS(
        AT("protocol: graphql, rules: [{allow: {operation_type: query, fields: ['user*']}}]")));
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_QUERY, 2)), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_QUERY, 3)), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_MUTATION, 1)), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "PUT", "/", operation(OPERATION_QUERY, 1)), REQUEST_UNSUPPORTED);
    gates = compiled(WITH_ENDPOINTS(AT("protocol: graphql, access: read-write, deny_rules: "
                                       "[{operation_type: query, fields: [secret]}]")));
    CHECK_INT(ask(gates, "GET", "/", operation(OPERATION_QUERY, 3)), REQUEST_DENY_RULE);
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_MUTATION, 3)), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_SUBSCRIPTION, 1)), REQUEST_NOT_ALLOWED);
}

TEST(every_graphql_endpoint_must_allow)
{
    const struct gates *gates = compiled(WITH_ENDPOINTS(
        AT("protocol: graphql, access: full") AT("protocol: graphql, access: read-only")));
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_QUERY, 1)), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", operation(OPERATION_MUTATION, 1)), REQUEST_NOT_ALLOWED);
}

static struct request_content persisted(const char *id)
{
    return (struct request_content){.kind = CONTENT_PERSISTED, .persisted_id = str_from(id)};
}

TEST(a_persisted_query_is_judged_by_its_entry)
{
#define REGISTERED \
    "protocol: graphql, access: read-only, graphql_persisted_queries: {q: {operation_type: " \
    "query}, m: {operation_type: mutation}}"
    const struct gates *gates =
        compiled(WITH_ENDPOINTS(AT(REGISTERED ", persisted_queries: allow_registered")));
    CHECK_INT(ask(gates, "POST", "/", persisted("q")), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", persisted("m")), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", persisted("x")), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(compiled(WITH_ENDPOINTS(AT(REGISTERED))), "POST", "/", persisted("q")),
              REQUEST_NOT_ALLOWED);
}

static struct request_content call(const char *method, const char *tool)
{
    return (struct request_content){.kind = CONTENT_CALL,
                                    .rpc_method = str_from(method),
                                    .tool = str_from(tool),
                                    .revision = MCP_2025_11_25};
}

static const struct request_content response = {.kind = CONTENT_RESPONSE,
                                                .revision = MCP_2025_11_25};

TEST(json_rpc_is_not_widened_by_rest_but_is_narrowed)
{
    const struct gates *gates = compiled(WITH_ENDPOINTS(
        AT("path: '/rpc*', protocol: json-rpc, rules: [{allow: {method: a}}]")
            AT("protocol: rest, access: full, deny_rules: [{method: POST, path: /rpc2}]")));
    CHECK_INT(ask(gates, "POST", "/rpc", call("a", "")), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/rpc", call("b", "")), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/rpc", response), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/rpc2", call("a", "")), REQUEST_DENY_RULE);
    CHECK_INT(ask(gates, "POST", "/other", call("b", "")), REQUEST_ALLOWED);
}

TEST(mcp_methods_and_tools)
{
    const struct gates *gates =
        compiled(WITH_ENDPOINTS(AT("protocol: mcp, mcp: {allow_all_known_mcp_methods: true}, "
                                   "rules: [{allow: {tool: 'get_*'}}, "
                                   "{allow: {method: acme/x}}], deny_rules: [{tool: get_key}]")));
    CHECK_INT(ask(gates, "POST", "/", call("resources/read", "")), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", call("acme/x", "")), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", call("acme/y", "")), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", call("tools/call", "get_a")), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", call("tools/call", "set_a")), REQUEST_NOT_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", call("tools/call", "get_key")), REQUEST_DENY_RULE);
    CHECK_INT(ask(gates, "POST", "/", call("tools/call", "get_ a")), REQUEST_UNSUPPORTED);
    CHECK_INT(ask(gates, "POST", "/", response), REQUEST_ALLOWED);
    gates = compiled(WITH_ENDPOINTS(AT("protocol: mcp, rules: [{allow: {method: 'tools/*'}}]")));
    CHECK_INT(ask(gates, "POST", "/", call("tools/call", "a")), REQUEST_ALLOWED);
    CHECK_INT(ask(gates, "POST", "/", call("tools/extension", "")), REQUEST_NOT_ALLOWED);
}

TEST(only_initialize_may_use_an_unlisted_revision)
{
    const struct gates *gates = compiled(WITH_ENDPOINTS(
        AT("protocol: mcp, enforcement: audit, mcp: {allow_all_known_mcp_methods: true}")));
    struct request_content old = call("initialize", "");
    old.revision = MCP_2025_03_26;
    CHECK_INT(ask(gates, "POST", "/", old), REQUEST_ALLOWED);
    old.rpc_method = STR("ping");
    CHECK_INT(ask(gates, "POST", "/", old), REQUEST_BAD_REVISION);
    CHECK_INT(ask(gates, "GET", "/", (struct request_content){.revision = MCP_2025_11_25}),
              REQUEST_ALLOWED);
}
