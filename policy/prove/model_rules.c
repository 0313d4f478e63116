/* Allow and deny rules. */
#include "policy/load.h"
#include "policy/match.h"
#include "policy/prove/model.h"

static formula name_matches(struct logic *l, uint32_t variable,
                            const struct policy_pattern *pattern, bool deny)
{
    return pattern->glob ? logic_glob(l, variable, false, GLOB_DOTTED, pattern->text, pattern->glob)
                         : truth(deny);
}

static formula choice_matches(struct logic *l, uint32_t variable,
                              const struct policy_choice *choice, bool deny)
{
    size_t from = l->height;
    FOR_EACH(pattern, choice->any)
        logic_push(l, name_matches(l, variable, pattern, deny));
    return logic_any(l, from);
}

/* To allow, the set must have members and all must match; to deny, one is enough. */
static formula members_match(struct logic *l, uint32_t set, const struct policy_choice *choice,
                             bool deny)
{
    formula matches = choice_matches(l, set, choice, deny), some = logic_some(l, set, matches);
    return deny ? some : ALL(l, some, negate(logic_some(l, set, negate(matches))));
}

/* ---- HTTP ---- */

formula model_path(const struct reading *r, enum glob_dialect dialect, struct str text,
                   const struct glob *glob, bool deny)
{
    if (!glob)
        return truth(deny);
    if (str_choice("**|/**", text) >= 0)
        return ALWAYS;
    return logic_glob(r->logic, VAR_PATH, r->decoded, dialect, text, glob);
}

formula model_method(struct logic *l, struct str wanted)
{
    if (str_eq(wanted, STR("*")))
        return ALWAYS;
    if (str_eq_nocase(wanted, STR("GET")))
        return ANY(l, logic_literal(l, VAR_METHOD, STR("GET")),
                   logic_literal(l, VAR_METHOD, STR("HEAD")));
    AUTO_FREE char *upper = mem_cstr(wanted);
    for (size_t i = 0; i < wanted.len; i++)
        upper[i] = ascii_upper(upper[i]);
    return logic_literal(l, VAR_METHOD, (struct str){upper, wanted.len});
}

formula model_access(struct logic *l, enum policy_access access)
{
    if (access == ACCESS_NONE || access == ACCESS_FULL)
        return truth(access == ACCESS_FULL);
    size_t from = l->height;
    for (struct str methods = STR(COMMON_METHODS), method; str_next(&methods, '|', &method);)
        if (match_access(access, method))
            logic_push(l, logic_literal(l, VAR_METHOD, method));
    return logic_any(l, from);
}

/* One for each spelling that a rule has. Values under another spelling only count against a
 * request, so it passes or fails as one does that has them under every spelling, or under none. */
static uint32_t query_variable(struct model *m, struct str key)
{
    uint32_t *variable = map_get(&m->query_variables, key);
    if (!variable) {
        variable = ARENA_NEW(&m->logic->arena, uint32_t);
        *variable = solver_add_variable(&m->solver, (struct variable){.language = LANGUAGE_TEXT});
        *ARENA_PUSH(&m->logic->arena, m->query_keys, m->query_key_count) = key;
        map_put(&m->query_variables, key, variable);
    }
    return *variable;
}

static formula query_matches(const struct reading *r, const struct policy_matcher *m, bool deny)
{
    struct logic *l = r->logic;
    if (!m->query.count)
        return ALWAYS;
    size_t from = l->height;
    FOR_EACH(choice, m->query)
        logic_push(l, members_match(l, query_variable(r->model, choice->key), choice, deny));
    formula matches = logic_all(l, from), readable = logic_range(l, VAR_UNREADABLE_QUERY, 0, 0);
    return deny ? ANY(l, negate(readable), matches) : ALL(l, readable, matches);
}

static formula method_matches(const struct reading *r, struct str wanted)
{
    return model_method(r->logic, wanted);
}

static formula frame_matches(const struct reading *r, struct str wanted)
{
    return truth(
        match_method(wanted, r->shape.carrier == CARRIER_TEXT ? STR(WEBSOCKET_TEXT) : STR("GET")));
}

static formula http_matches(const struct reading *r, const struct policy_matcher *m, bool deny,
                            formula (*method)(const struct reading *, struct str))
{
    formula verb = m->method.len ? method(r, m->method) : truth(deny);
    formula path = model_path(r, GLOB_PATH, m->path.text, m->path.glob, deny);
    return ALL(r->logic, verb, path, query_matches(r, m, deny));
}

formula model_http(const struct reading *r, const struct policy_matcher *m, bool deny)
{
    return http_matches(r, m, deny, method_matches);
}

/* ---- Git ---- */

formula model_is_push(const struct reading *r)
{
    formula path = model_path(r, GLOB_SELECTOR, STR(PUSH_PATHS), r->model->push_path, false);
    return ALL(r->logic, path, negate(model_method(r->logic, STR("GET"))));
}

formula model_push(struct logic *l, const struct policy_push *push, bool deny)
{
    size_t from = l->height;
    const struct policy_pattern *refs = deny ? push->deny.items : push->allow.items;
    for (size_t i = 0; i < (deny ? push->deny.count : push->allow.count); i++)
        logic_push(l, logic_glob(l, VAR_REF, false, GLOB_REF, refs[i].text, refs[i].glob));
    formula listed = logic_any(l, from);
    return deny || push->may_delete ? listed
                                    : ALL(l, listed, logic_range(l, VAR_DELETES_REF, 0, 0));
}

/* ---- GraphQL ---- */

static bool is_graphql(const struct reading *r)
{
    return r->shape.kind == CONTENT_GRAPHQL || r->shape.kind == CONTENT_PERSISTED;
}

static formula type_is(struct logic *l, enum policy_operation type)
{
    return logic_range(l, VAR_OPERATION_TYPE, type - OPERATION_QUERY, type - OPERATION_QUERY);
}

/* A NULL rule stands for the endpoint's `access`. */
static formula persisted_matches(const struct reading *r, const struct policy_endpoint *e,
                                 const struct policy_matcher *m, bool deny)
{
    struct logic *l = r->logic;
    if (e->persisted_queries != PERSISTED_ALLOW_REGISTERED)
        return truth(deny);
    size_t from = l->height;
    FOR_EACH(query, e->graphql_persisted_queries) {
        struct graphql_operation operation = persisted_operation(query);
        if (!budget_spend(&l->budget, 8 + (m ? 8 * m->fields.count * operation.fields.count : 0)))
            break;
        bool matches = m ? match_graphql(m, &operation, deny)
                         : match_content_access(e, r->shape.carrier, operation.type);
        if (matches != deny)
            logic_push(l, logic_literal(l, VAR_PERSISTED_ID, query->key));
    }
    formula exceptions = logic_any(l, from);
    return deny ? negate(exceptions) : exceptions;
}

static formula graphql_matches(const struct reading *r, const struct policy_endpoint *e,
                               const struct policy_matcher *m, bool deny)
{
    struct logic *l = r->logic;
    if (!is_graphql(r))
        return NEVER;
    if (r->shape.kind == CONTENT_PERSISTED)
        return persisted_matches(r, e, m, deny);
    const struct policy_choice fields = {.any = {m->fields.items, m->fields.count}};
    formula name = m->operation_name.text.len
                       ? name_matches(l, VAR_OPERATION_NAME, &m->operation_name, deny)
                       : ALWAYS;
    formula roots = m->fields.count ? members_match(l, VAR_FIELDS, &fields, deny) : ALWAYS;
    return ALL(l, type_is(l, m->operation_type), name, roots);
}

static formula graphql_access(const struct reading *r, const struct policy_endpoint *e)
{
    if (r->shape.kind == CONTENT_PERSISTED)
        return persisted_matches(r, e, NULL, false);
    size_t from = r->logic->height;
    for (enum policy_operation type = OPERATION_QUERY; type <= OPERATION_SUBSCRIPTION; type++)
        if (match_content_access(e, r->shape.carrier, type))
            logic_push(r->logic, type_is(r->logic, type));
    return logic_any(r->logic, from);
}

/* ---- JSON-RPC and MCP ---- */

static formula calls(const struct reading *r, struct str method)
{
    return r->shape.kind == CONTENT_CALL ? logic_literal(r->logic, VAR_RPC_METHOD, method) : NEVER;
}

static formula is_core_method(const struct reading *r)
{
    struct logic *l = r->logic;
    size_t from = l->height;
    for (const struct mcp_method *method = mcp_core_methods; method->name.len; method++) {
        formula called = calls(r, method->name);
        logic_push(l, ALL(l, called, logic_range(l, VAR_REVISION, method->first, method->last)));
    }
    return logic_any(l, from);
}

static formula mcp_matches(const struct reading *r, const struct policy_matcher *m, bool deny)
{
    struct logic *l = r->logic;
    const struct policy_choice *tools = matcher_tools(m);
    if (tools) {
        formula called = calls(r, STR(MCP_TOOLS_CALL));
        return ALL(l, called, choice_matches(l, VAR_TOOL, tools, deny));
    }
    if (!mcp_method_is_glob(m))
        return m->method.len ? calls(r, m->method) : truth(deny);
    formula method =
        name_matches(l, VAR_RPC_METHOD, &(struct policy_pattern){m->method, m->tools_method}, deny);
    return ALL(l, method, deny ? ALWAYS : is_core_method(r));
}

static formula mcp_allows_without_rule(const struct reading *r, const struct policy_endpoint *e)
{
    if (r->shape.kind != CONTENT_CALL || !e->mcp.allow_all_known_mcp_methods)
        return truth(r->shape.kind != CONTENT_CALL);
    formula core = is_core_method(r);
    return mcp_narrows_tools(e) ? ALL(r->logic, core, negate(calls(r, STR(MCP_TOOLS_CALL)))) : core;
}

formula model_revision(const struct reading *r, const struct policy_endpoint *e)
{
    size_t from = r->logic->height;
    for (enum mcp_revision revision = 0; revision < MCP_REVISIONS; revision++)
        if (match_revision(e, &(struct request_content){.revision = revision}))
            logic_push(r->logic, logic_range(r->logic, VAR_REVISION, revision, revision));
    logic_push(r->logic, calls(r, STR(MCP_INITIALIZE)));
    return logic_any(r->logic, from);
}

/* ---- Whole endpoints ---- */

static formula is_sent(const struct reading *r, struct str method, uint32_t limit)
{
    formula verb = logic_literal(r->logic, VAR_METHOD, method);
    return ALL(r->logic, verb, logic_range(r->logic, VAR_SIZE, 0, limit));
}

static formula is_mcp(const struct reading *r, const struct policy_mcp *options)
{
    struct logic *l = r->logic;
    formula has_sessions = logic_range(l, VAR_REVISION, 0, MCP_2026_07_28 - 1);
    if (r->shape.kind == CONTENT_OTHER)
        return ALL(l, has_sessions, logic_literal(l, VAR_METHOD, STR("GET")));
    if (r->shape.kind < CONTENT_CALL)
        return NEVER;
    formula well_named = ANY(l, negate(calls(r, STR(MCP_TOOLS_CALL))), r->model->strict_tool_name);
    formula in_revision = ANY(l, has_sessions, negate(calls(r, STR(MCP_INITIALIZE))));
    return ALL(l, options->strict_tool_names ? well_named : ALWAYS, in_revision,
               is_sent(r, STR("POST"), options->max_body_bytes));
}

formula model_shape(const struct reading *r, const struct policy_endpoint *selected)
{
    struct logic *l = r->logic;
    if (r->shape.carrier != CARRIER_HTTP)
        return selected->protocol == PROTOCOL_WEBSOCKET ? logic_literal(l, VAR_METHOD, STR("GET"))
                                                        : NEVER;
    if (selected->protocol == PROTOCOL_GRAPHQL && is_graphql(r)) {
        formula get = is_sent(r, STR("GET"), selected->graphql_max_body_bytes);
        return ANY(l, get, is_sent(r, STR("POST"), selected->graphql_max_body_bytes));
    }
    if (selected->protocol == PROTOCOL_JSON_RPC && r->shape.kind >= CONTENT_CALL)
        return is_sent(r, STR("POST"), selected->json_rpc.max_body_bytes);
    if (selected->protocol == PROTOCOL_MCP)
        return is_mcp(r, &selected->mcp);
    return truth(selected->protocol == PROTOCOL_REST);
}

static formula rule_matches(const struct reading *r, const struct policy_endpoint *e,
                            const struct policy_matcher *m, bool deny)
{
    if (m->operation_type)
        return graphql_matches(r, e, m, deny);
    if (e->protocol == PROTOCOL_WEBSOCKET)
        return http_matches(r, m, deny, frame_matches);
    if (r->shape.kind != CONTENT_CALL)
        return NEVER;
    if (e->protocol == PROTOCOL_MCP)
        return mcp_matches(r, m, deny);
    return str_eq(m->method, STR("*")) ? ALWAYS : calls(r, m->method);
}

formula model_allows(const struct reading *r, const struct policy_endpoint *e)
{
    struct logic *l = r->logic;
    size_t from = l->height;
    FOR_EACH(rule, e->rules)
        logic_push(l, rule_matches(r, e, &rule->allow, false));
    if (e->protocol == PROTOCOL_WEBSOCKET)
        logic_push(l, truth(match_content_access(e, r->shape.carrier, OPERATION_NONE)));
    if (e->protocol == PROTOCOL_GRAPHQL)
        logic_push(l, graphql_access(r, e));
    if (e->protocol != PROTOCOL_MCP)
        return logic_any(l, from);
    logic_push(l, mcp_allows_without_rule(r, e));
    formula allowed = logic_any(l, from);
    return ALL(l, allowed, model_revision(r, e));
}

formula model_denies(const struct reading *r, const struct policy_endpoint *e)
{
    size_t from = r->logic->height;
    FOR_EACH(matcher, e->deny_rules)
        logic_push(r->logic, rule_matches(r, e, matcher, true));
    return logic_any(r->logic, from);
}
