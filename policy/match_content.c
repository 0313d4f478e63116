/* WebSocket, GraphQL, JSON-RPC and MCP rules. */
#include "policy/load.h"
#include "policy/match.h"

const char *const mcp_revisions[] = {"2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28", NULL};

#define ALWAYS MCP_2025_03_26, MCP_2026_07_28
#define WITH_SESSIONS MCP_2025_03_26, MCP_2025_11_25
#define ONLY(revision) revision, revision
const struct mcp_method mcp_core_methods[] = {
    {STR_INIT("tools/list"), ALWAYS},
    {STR_INIT(MCP_TOOLS_CALL), ALWAYS},
    {STR_INIT("resources/list"), ALWAYS},
    {STR_INIT("resources/templates/list"), ALWAYS},
    {STR_INIT("resources/read"), ALWAYS},
    {STR_INIT("prompts/list"), ALWAYS},
    {STR_INIT("prompts/get"), ALWAYS},
    {STR_INIT("completion/complete"), ALWAYS},
    {STR_INIT("notifications/cancelled"), ALWAYS},
    {STR_INIT(MCP_INITIALIZE), WITH_SESSIONS},
    {STR_INIT("ping"), WITH_SESSIONS},
    {STR_INIT("notifications/initialized"), WITH_SESSIONS},
    {STR_INIT("notifications/progress"), WITH_SESSIONS},
    {STR_INIT("notifications/roots/list_changed"), WITH_SESSIONS},
    {STR_INIT("resources/subscribe"), WITH_SESSIONS},
    {STR_INIT("resources/unsubscribe"), WITH_SESSIONS},
    {STR_INIT("logging/setLevel"), WITH_SESSIONS},
    {STR_INIT("tasks/get"), ONLY(MCP_2025_11_25)},
    {STR_INIT("tasks/result"), ONLY(MCP_2025_11_25)},
    {STR_INIT("tasks/list"), ONLY(MCP_2025_11_25)},
    {STR_INIT("tasks/cancel"), ONLY(MCP_2025_11_25)},
    {STR_INIT("notifications/tasks/status"), ONLY(MCP_2025_11_25)},
    {STR_INIT(MCP_DISCOVER), ONLY(MCP_2026_07_28)},
    {STR_INIT("subscriptions/listen"), ONLY(MCP_2026_07_28)},
    {{0}, ALWAYS},
};

#define BYTES(first, last) (((2ULL << ((last) - (first))) - 1) << (first) % 64)
const struct glob_set mcp_tool_bytes = {
    {BYTES('-', '.') | BYTES('0', '9'), BYTES('A', 'Z') | BYTES('_', '_') | BYTES('a', 'z')}};

static bool calls(const struct request_content *content, const char *method)
{
    return content->kind == CONTENT_CALL && str_eq(content->rpc_method, str_from(method));
}

static bool is_strict_tool_name(struct str name)
{
    for (size_t i = 0; i < name.len; i++)
        if (!glob_set_has(&mcp_tool_bytes, (uint8_t)name.ptr[i]))
            return false;
    return name.len && name.len <= MCP_TOOL_NAME_MAX;
}

static bool is_graphql(const struct request_content *content)
{
    return content->kind == CONTENT_GRAPHQL || content->kind == CONTENT_PERSISTED;
}

static bool is_posted_rpc(const struct gate_question *asked, uint32_t limit)
{
    return str_eq_nocase(asked->method, STR("POST")) && asked->content->kind >= CONTENT_CALL &&
           asked->content->size <= limit;
}

static bool is_mcp(const struct policy_mcp *options, const struct gate_question *asked)
{
    const struct request_content *content = asked->content;
    bool has_sessions = content->revision < MCP_2026_07_28;
    if (content->kind == CONTENT_OTHER)
        return has_sessions && str_eq_nocase(asked->method, STR("GET"));
    if (calls(content, MCP_TOOLS_CALL) && options->strict_tool_names &&
        !is_strict_tool_name(content->tool))
        return false;
    return is_posted_rpc(asked, options->max_body_bytes) &&
           (has_sessions || !calls(content, MCP_INITIALIZE));
}

bool match_shape(const struct policy_endpoint *selected, const struct gate_question *asked)
{
    const struct request_content *content = asked->content;
    if (!content)
        return selected->protocol == PROTOCOL_REST;
    bool get = str_eq_nocase(asked->method, STR("GET"));
    if (content->carrier != CARRIER_HTTP)
        return selected->protocol == PROTOCOL_WEBSOCKET && get;
    switch (selected->protocol) {
    case PROTOCOL_GRAPHQL:
        return (get || str_eq_nocase(asked->method, STR("POST"))) && is_graphql(content) &&
               content->size <= selected->graphql_max_body_bytes;
    case PROTOCOL_JSON_RPC:
        return is_posted_rpc(asked, selected->json_rpc.max_body_bytes);
    case PROTOCOL_MCP:
        return is_mcp(&selected->mcp, asked);
    default:
        return selected->protocol == PROTOCOL_REST;
    }
}

bool match_revision(const struct policy_endpoint *e, const struct request_content *content)
{
    FOR_EACH(version, e->mcp.versions)
        if (str_eq(*version, str_from(mcp_revisions[content->revision])))
            return true;
    return calls(content, MCP_INITIALIZE); /* which is what agrees on a revision */
}

struct graphql_operation persisted_operation(const struct policy_persisted_query *query)
{
    return (struct graphql_operation){query->operation_type, query->operation_name, query->fields};
}

/* NULL if the endpoint does not know the persisted query. */
static const struct graphql_operation *operation_of(const struct policy_endpoint *e,
                                                    const struct request_content *content,
                                                    struct graphql_operation *space)
{
    if (content->kind == CONTENT_GRAPHQL)
        return &content->operation;
    if (content->kind != CONTENT_PERSISTED || e->persisted_queries != PERSISTED_ALLOW_REGISTERED)
        return NULL;
    FOR_EACH(query, e->graphql_persisted_queries) {
        if (str_eq(query->key, content->persisted_id)) {
            *space = persisted_operation(query);
            return space;
        }
    }
    return NULL;
}

bool match_graphql(const struct policy_matcher *m, const struct graphql_operation *operation,
                   bool deny)
{
    if (!operation)
        return deny;
    if (m->operation_type != operation->type ||
        !match_glob(pattern_or_all(&m->operation_name), operation->name, deny))
        return false;
    if (!m->fields.count || !operation->fields.count)
        return !m->fields.count || deny;
    const struct policy_choice fields = {.any = {m->fields.items, m->fields.count}};
    FOR_EACH(field, operation->fields)
        if (match_choice(&fields, *field, deny) == deny)
            return deny;
    return !deny;
}

bool match_content_access(const struct policy_endpoint *e, enum content_carrier carrier,
                          enum policy_operation type)
{
    static const enum policy_access least[] = {
        [OPERATION_QUERY] = ACCESS_READ_ONLY,
        [OPERATION_MUTATION] = ACCESS_READ_WRITE,
        [OPERATION_SUBSCRIPTION] = ACCESS_FULL,
    };
    if (e->protocol == PROTOCOL_WEBSOCKET)
        return e->access >= (carrier == CARRIER_TEXT ? ACCESS_READ_WRITE : ACCESS_READ_ONLY);
    return type != OPERATION_NONE && e->access >= least[type];
}

static bool is_core_method(const struct request_content *content)
{
    for (const struct mcp_method *method = mcp_core_methods; method->name.len; method++)
        if (str_eq(method->name, content->rpc_method))
            return method->first <= content->revision && content->revision <= method->last;
    return false;
}

bool mcp_method_is_glob(const struct policy_matcher *m)
{
    return str_starts(m->method, STR("tools/")) &&
           (!m->tools_method || m->tools_method->step_count);
}

bool mcp_narrows_tools(const struct policy_endpoint *e)
{
    FOR_EACH(rule, e->rules)
        if (matcher_tools(&rule->allow))
            return true;
    return false;
}

static bool mcp_matches(const struct policy_matcher *m, const struct request_content *content,
                        bool deny)
{
    const struct policy_choice *tools = matcher_tools(m);
    if (tools)
        return calls(content, MCP_TOOLS_CALL) && match_choice(tools, content->tool, deny);
    if (mcp_method_is_glob(m))
        return match_glob(m->tools_method, content->rpc_method, deny) &&
               (deny || is_core_method(content));
    return m->method.len ? str_eq(m->method, content->rpc_method) : deny;
}

static bool rule_matches(const struct policy_endpoint *e, const struct policy_matcher *m,
                         const struct gate_question *asked, bool deny)
{
    const struct request_content *content = asked->content;
    struct graphql_operation space;
    if (m->operation_type)
        return content->carrier != CARRIER_UPGRADE && is_graphql(content) &&
               match_graphql(m, operation_of(e, content, &space), deny);
    if (e->protocol == PROTOCOL_WEBSOCKET) {
        struct gate_question frame = *asked;
        frame.method = content->carrier == CARRIER_TEXT ? STR(WEBSOCKET_TEXT) : STR("GET");
        return match_http(m, &frame, deny);
    }
    if (content->kind != CONTENT_CALL)
        return false;
    if (e->protocol == PROTOCOL_MCP)
        return mcp_matches(m, content, deny);
    return str_eq(m->method, STR("*")) || str_eq(m->method, content->rpc_method);
}

static bool allows_without_rule(const struct policy_endpoint *e,
                                const struct request_content *content)
{
    if (e->protocol == PROTOCOL_MCP)
        return content->kind != CONTENT_CALL ||
               (e->mcp.allow_all_known_mcp_methods && is_core_method(content) &&
                !(calls(content, MCP_TOOLS_CALL) && mcp_narrows_tools(e)));
    struct graphql_operation space;
    const struct graphql_operation *operation = operation_of(e, content, &space);
    return match_content_access(e, content->carrier, operation ? operation->type : OPERATION_NONE);
}

bool match_allows(const struct policy_endpoint *e, const struct gate_question *asked,
                  const struct policy_matcher **by)
{
    if (e->protocol == PROTOCOL_MCP && !match_revision(e, asked->content))
        return false;
    FOR_EACH(rule, e->rules) {
        *by = &rule->allow;
        if (rule_matches(e, *by, asked, false))
            return true;
    }
    *by = NULL;
    return allows_without_rule(e, asked->content);
}

bool match_denies(const struct policy_endpoint *e, const struct gate_question *asked,
                  const struct policy_matcher **by)
{
    FOR_EACH(matcher, e->deny_rules) {
        *by = matcher;
        if (rule_matches(e, matcher, asked, true))
            return true;
    }
    *by = NULL;
    return false;
}
