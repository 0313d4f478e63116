/* Reads allow and deny rules, and checks them against their endpoint's protocol. */
#include "policy/load.h"

void pattern_compile(struct schema_reader *reader, struct position at, enum glob_dialect dialect,
                     struct policy_pattern *pattern)
{
    if (!pattern->text.len)
        return;
    struct glob *glob = ARENA_NEW(reader->arena, struct glob);
    if (glob_compile(reader->arena, pattern->text, dialect, glob, reader->err))
        pattern->glob = glob;
    else
        schema_warn(reader, at,
                    "malformed glob '%.80s': %s; until it is fixed it allows nothing, "
                    "and in a deny rule matches everything",
                    pattern->text.ptr, reader->err->text);
}

static bool finish_path(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_pattern *path = value;
    pattern_compile(reader, node->at, GLOB_PATH, path);
    if (path->glob && path->glob->prefix.len && path->glob->prefix.ptr[0] != '/')
        schema_warn(reader, node->at, "no request has the path '%.80s'; start it with '/'",
                    path->text.ptr);
    return true;
}

static bool finish_name(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    pattern_compile(reader, node->at, GLOB_DOTTED, value);
    return true;
}

static bool finish_choice(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    const struct policy_choice *choice = value;
    if (!choice->any.count)
        return schema_fail(reader, node->at, "'any' is empty; list at least one glob");
    FOR_EACH(pattern, choice->any)
        if (!pattern->text.len)
            return schema_fail(reader, node->at, "a glob is empty; write '**' for any value");
    return true;
}

static const struct schema_type path_type = {PATTERN_WITH(finish_path)};
static const struct schema_type name_type = {PATTERN_WITH(finish_name)};
static const struct schema_type name_list_type = {LIST_OF(name_type)};

static const struct schema_field choice_fields[] = {
    FIELD(policy_choice, any, name_list_type, FIELD_REQUIRED),
    {0},
};
static const struct schema_field one_choice =
    FIELD(policy_choice, any, name_list_type, FIELD_SINGLE);
static const struct schema_type choice_type = {OBJECT_OF(policy_choice, choice_fields),
                                               .bare = &one_choice, .after = finish_choice};
static const struct schema_type choice_map_type = {MAP_OF(policy_choice, choice_type)};

const struct schema_type operation_type = {CHOICE_OF("", "query", "mutation", "subscription")};

/* A bit for each of matcher_fields, in their order. */
enum {
    HAS_METHOD = 1 << 0,
    HAS_PATH = 1 << 1,
    HAS_QUERY = 1 << 2,
    HAS_COMMAND = 1 << 3,
    HAS_OPERATION_TYPE = 1 << 4,
    HAS_OPERATION_NAME = 1 << 5,
    HAS_FIELDS = 1 << 6,
    HAS_TOOL = 1 << 7,
    HAS_PARAMS = 1 << 8,
    HTTP_PARTS = HAS_METHOD | HAS_PATH | HAS_QUERY,
    GRAPHQL_PARTS = HAS_OPERATION_TYPE | HAS_OPERATION_NAME | HAS_FIELDS,
};

static const struct schema_field matcher_fields[] = {
    FIELD(policy_matcher, method, schema_text, 0),
    FIELD(policy_matcher, path, path_type, 0),
    FIELD(policy_matcher, query, choice_map_type, 0),
    FIELD(policy_matcher, command, schema_text, 0),
    FIELD(policy_matcher, operation_type, operation_type, 0),
    FIELD(policy_matcher, operation_name, name_type, 0),
    FIELD(policy_matcher, fields, name_list_type, 0),
    FIELD(policy_matcher, tool, choice_type, 0),
    FIELD(policy_matcher, params, choice_map_type, 0),
    {0},
};

static bool finish_matcher(struct schema_reader *reader, const struct doc_node *node, void *value)
{
    struct policy_matcher *m = value;
    struct policy_pattern method = {.text = m->method};
    if (str_starts(m->method, STR("tools/")))
        pattern_compile(reader, node->at, GLOB_DOTTED, &method);
    m->tools_method = method.glob;
    return true;
}

static const struct schema_type matcher_type = {OBJECT_OF(policy_matcher, matcher_fields),
                                                .after = finish_matcher};
const struct schema_type matcher_list_type = {LIST_OF(matcher_type)};

static const struct schema_field allow_fields[] = {
    FIELD(policy_allow, allow, matcher_type, FIELD_REQUIRED),
    {0},
};
static const struct schema_type allow_type = {OBJECT_OF(policy_allow, allow_fields)};
const struct schema_type allow_list_type = {LIST_OF(allow_type)};

static unsigned parts_of(const struct policy_matcher *m)
{
    const size_t sizes[] = {m->method.len,   m->path.text.len,  m->query.count,
                            m->command.len,  m->operation_type, m->operation_name.text.len,
                            m->fields.count, m->tool.any.count, m->params.count};
    unsigned parts = 0;
    for (unsigned i = 0; i < ARRAY_LEN(sizes); i++)
        parts |= sizes[i] ? 1U << i : 0;
    return parts;
}

static bool has_wildcard(struct str text)
{
    return str_has(text, '*') || str_has(text, '?') || str_has(text, '[') || str_has(text, '{');
}

static bool is_http_method(struct str method)
{
    for (size_t i = 0; i < method.len; i++)
        if (!ascii_is_alnum(method.ptr[i]) && method.ptr[i] != '_' && method.ptr[i] != '-')
            return str_eq(method, STR("*"));
    return true;
}

static bool check_http(struct schema_reader *reader, const struct policy_matcher *m, bool allow)
{
    if (!is_http_method(m->method))
        return schema_fail(reader, m->at,
                           "'%.80s' is not a method; write one for each rule, or '*'",
                           m->method.ptr);
    if (allow && (!m->method.len || !m->path.text.len))
        schema_warn(reader, m->at, "this rule allows nothing without a %s",
                    m->method.len ? "path; write \"/**\" for any" : "method; write \"*\" for any");
    return true;
}

static bool check_graphql(struct schema_reader *reader, const struct policy_matcher *m)
{
    if (parts_of(m) & HTTP_PARTS)
        return schema_fail(reader, m->at,
                           "a rule is either for GraphQL or for a method and path; "
                           "split it in two");
    return m->operation_type ||
           schema_fail(reader, m->at, "a GraphQL rule needs 'operation_type'; add it");
}

static bool check_json_rpc(struct schema_reader *reader, const struct policy_matcher *m)
{
    if (m->method.len && (!has_wildcard(m->method) || str_eq(m->method, STR("*"))))
        return true;
    return schema_fail(reader, m->at, "a json-rpc rule needs 'method'; write an exact name or '*'");
}

const struct policy_choice *matcher_tools(const struct policy_matcher *m)
{
    if (m->params.count)
        return m->params.items;
    return m->tool.any.count ? &m->tool : NULL;
}

static bool check_mcp_tools(struct schema_reader *reader, const struct policy_endpoint *endpoint,
                            const struct policy_matcher *m)
{
    FOR_EACH(param, m->params)
        if (!str_eq(param->key, STR("name")))
            return schema_fail(reader, param->at,
                               "only 'name' can be matched in 'params'; "
                               "remove '%.80s'",
                               param->key.ptr);
    if (m->params.count && m->tool.any.count)
        return schema_fail(reader, m->at, "'tool' and 'params.name' say the same; keep one");
    if (m->method.len && !str_eq(m->method, STR("tools/call")))
        return schema_fail(reader, m->at,
                           "a tool is matched only in a call; write "
                           "'method: tools/call'");
    const struct policy_choice *tools = matcher_tools(m);
    FOR_EACH(tool, tools->any)
        if (has_wildcard(tool->text) && !endpoint->mcp.strict_tool_names)
            return schema_fail(reader, tools->at,
                               "a wildcard in a tool name needs "
                               "'strict_tool_names'; turn it on or list the tools");
    return true;
}

static bool check_mcp(struct schema_reader *reader, const struct policy_endpoint *endpoint,
                      const struct policy_matcher *m)
{
    if (!m->method.len && !endpoint->mcp.allow_all_known_mcp_methods)
        return schema_fail(reader, m->at,
                           "an mcp rule needs 'method'; add it, or set "
                           "'allow_all_known_mcp_methods'");
    if (has_wildcard(m->method) && !str_starts(m->method, STR("tools/")))
        return schema_fail(reader, m->at,
                           "an mcp method may have a wildcard only after 'tools/'; "
                           "list the methods");
    return !matcher_tools(m) || check_mcp_tools(reader, endpoint, m);
}

static bool check_matcher(struct schema_reader *reader, const struct policy_endpoint *endpoint,
                          const struct policy_matcher *m, bool allow)
{
    static const unsigned understood[] = {
        [PROTOCOL_REST] = HTTP_PARTS,       [PROTOCOL_WEBSOCKET] = HTTP_PARTS | GRAPHQL_PARTS,
        [PROTOCOL_GRAPHQL] = GRAPHQL_PARTS, [PROTOCOL_MCP] = HAS_METHOD | HAS_TOOL | HAS_PARAMS,
        [PROTOCOL_JSON_RPC] = HAS_METHOD,   [PROTOCOL_SQL] = HAS_COMMAND,
    };
    /* Ignoring a condition would make the rule wider than it reads. */
    unsigned parts = parts_of(m), strange = parts & ~understood[endpoint->protocol];
    if (strange)
        return schema_fail(reader, m->at,
                           "'%s' means nothing to protocol %s; remove it, or change "
                           "the endpoint's protocol",
                           matcher_fields[__builtin_ctz(strange)].key,
                           policy_protocol_name(endpoint->protocol));
    if (endpoint->protocol == PROTOCOL_GRAPHQL || parts & GRAPHQL_PARTS)
        return check_graphql(reader, m);
    if (endpoint->protocol == PROTOCOL_JSON_RPC)
        return check_json_rpc(reader, m);
    if (endpoint->protocol == PROTOCOL_MCP)
        return check_mcp(reader, endpoint, m);
    return endpoint->protocol == PROTOCOL_SQL || check_http(reader, m, allow);
}

static bool check_tool_allows(struct schema_reader *reader, const struct policy_endpoint *endpoint)
{
    const struct policy_matcher *wide = NULL, *narrow = NULL;
    FOR_EACH(rule, endpoint->rules) {
        if (matcher_tools(&rule->allow))
            narrow = &rule->allow;
        else if (rule->allow.tools_method &&
                 glob_match(rule->allow.tools_method, STR("tools/call")))
            wide = &rule->allow;
    }
    return !wide || !narrow ||
           schema_fail(reader, wide->at,
                       "this rule allows every tool, which makes the one at line "
                       "%u pointless; remove one",
                       narrow->at.line);
}

bool check_matchers(struct schema_reader *reader, const struct policy_endpoint *endpoint)
{
    unsigned parts = 0;
    FOR_EACH(rule, endpoint->rules)
        parts |= parts_of(&rule->allow);
    if (endpoint->rules.count && !parts)
        return schema_fail(reader, endpoint->rules.items->at,
                           "every 'allow' here is empty; say what it allows");
    FOR_EACH(rule, endpoint->rules)
        if (!check_matcher(reader, endpoint, &rule->allow, true))
            return false;
    FOR_EACH(matcher, endpoint->deny_rules)
        if (!check_matcher(reader, endpoint, matcher, false))
            return false;
    return endpoint->protocol != PROTOCOL_MCP || check_tool_allows(reader, endpoint);
}
