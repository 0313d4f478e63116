/* The variables, gate one and the address check. */
#include "policy/prove/model.h"

#include "policy/match.h"

static const struct variable fixed_variables[FIXED_VARIABLES] = {
    [VAR_PATH] = {LANGUAGE_PATH},
    [VAR_METHOD] = {LANGUAGE_METHOD, COMMON_METHODS "|TRACE"},
    [VAR_RPC_METHOD] = {LANGUAGE_TEXT, "tools/list|" MCP_TOOLS_CALL "|other"},
    [VAR_PERSISTED_ID] = {LANGUAGE_TEXT, "other"},
    [VAR_TOOL] = {LANGUAGE_TEXT, "other"},
    [VAR_OPERATION_NAME] = {LANGUAGE_NAME_OR_NONE},
    [VAR_REF] = {LANGUAGE_TEXT, "refs/heads/main|refs/heads/other|refs/tags/other"},
    [VAR_CHAIN] = {LANGUAGE_FILE, .early = true},
    [VAR_FIELDS] = {LANGUAGE_NAME},
};

static const struct glob *selector(struct logic *l, struct str pattern)
{
    struct glob *glob = ARENA_NEW(&l->arena, struct glob);
    struct err err;
    if (!glob_compile(&l->arena, pattern, GLOB_SELECTOR, glob, &err))
        abort();
    return glob;
}

static formula path_has(struct logic *l, struct str pattern)
{
    return logic_glob(l, VAR_PATH, false, GLOB_SELECTOR, pattern, selector(l, pattern));
}

/* One byte of the set, then up to the limit either the end or another. */
static formula strict_tool_name(struct logic *l)
{
    enum { COUNT = 2 * MCP_TOOL_NAME_MAX - 1 };
    struct glob_step *steps = arena_alloc(&l->arena, COUNT, sizeof *steps);
    for (size_t i = 0; i < COUNT; i++)
        steps[i] = i % 2 ? (struct glob_step){.op = GLOB_FORK, .to = COUNT}
                         : (struct glob_step){.op = GLOB_ONE, .set = &mcp_tool_bytes};
    struct glob *glob = ARENA_NEW(&l->arena, struct glob);
    *glob = (struct glob){.steps = steps, .step_count = COUNT};
    return logic_glob(l, VAR_TOOL, false, GLOB_DOTTED, STR(""), glob);
}

void model_open(struct model *m, const struct prove_limits *limits)
{
    *m = (struct model){.logic = &m->solver.logic};
    solver_open(&m->solver, limits);
    for (size_t i = 0; i < FIXED_VARIABLES; i++)
        solver_add_variable(&m->solver, fixed_variables[i]);
    m->escaped_separator = path_has(m->logic, STR("*{%2F,%5C,%3B}*"));
    m->escaped_other_than_slash = path_has(m->logic, STR("*{%5C,%3B}*"));
    m->strict_tool_name = strict_tool_name(m->logic);
    m->push_path = selector(m->logic, STR(PUSH_PATHS));
}

void model_close(struct model *m)
{
    map_free(&m->callers);
    map_free(&m->query_variables);
    solver_close(&m->solver);
}

formula model_binary(struct model *m, const struct policy_pattern *path)
{
    return path->glob ? logic_glob(m->logic, VAR_CHAIN, false, GLOB_BINARY, path->text, path->glob)
                      : NEVER;
}

formula model_callers(struct model *m, const struct policy_rule *rule)
{
    struct callers {
        const struct policy_rule *rule;
        formula formula;
    } *known = map_get(&m->callers, (struct str){(const char *)&rule, sizeof rule});
    if (known)
        return known->formula;
    struct logic *l = m->logic;
    size_t from = l->height;
    FOR_EACH(binary, rule->binaries)
        logic_push(l, model_binary(m, &binary->path));
    known = ARENA_NEW(&l->arena, struct callers);
    *known = (struct callers){rule, logic_some(l, VAR_CHAIN, logic_any(l, from))};
    map_put(&m->callers, (struct str){(const char *)&known->rule, sizeof rule}, known);
    return known->formula;
}

static bool any_endpoint(const struct clause *clause)
{
    return clause->endpoint != NULL;
}

static bool inspects(const struct clause *clause)
{
    return clause->endpoint->protocol >= PROTOCOL_REST;
}

static bool opens_door(const struct clause *clause)
{
    return endpoint_openings(clause->rule, clause->endpoint).door;
}

static bool opens_private(const struct clause *clause)
{
    return endpoint_openings(clause->rule, clause->endpoint).private_addresses;
}

static bool opens_control_ports(const struct clause *clause)
{
    return endpoint_openings(clause->rule, clause->endpoint).control_ports;
}

/* The chain may use an endpoint of which `is` holds. */
static formula may_use(struct model *m, const struct model_side *side,
                       bool (*is)(const struct clause *))
{
    size_t from = m->logic->height;
    FOR_EACH(clause, side->endpoints)
        if (is(clause))
            logic_push(m->logic, model_callers(m, clause->rule));
    return logic_any(m->logic, from);
}

static formula reaches(struct model *m, size_t index)
{
    struct logic *l = m->logic;
    const struct model_side *side = &m->sides[index];
    bool control = is_control_port(m->destination->port);
    if (m->door)
        return control ? NEVER : may_use(m, side, opens_door);
    FOR_EACH(entry, side->endpoints.items->endpoint->allowed_ips)
        if (!entry->usable)
            return NEVER;
    formula public = control ? may_use(m, side, opens_control_ports) : side->listed;
    formula private = control ? NEVER : may_use(m, side, opens_private);
    size_t from = l->height;
    for (size_t i = 0; i < m->addresses.count; i++) {
        const struct address_kind *kind = &m->addresses.items[i];
        if (kind->admitted[index])
            logic_push(l,
                       ALL(l, logic_range(l, VAR_ADDRESS, i, i), kind->private ? private : public));
    }
    return ALL(l, side->listed, logic_any(l, from));
}

/* Loading made sure that a side's endpoints here agree on tls, tcp and allowed_ips. */
static const struct policy_endpoint *any_of(const struct destination *d, size_t side)
{
    return d->endpoints[side].count ? d->endpoints[side].items->endpoint : NULL;
}

static void find_addresses(struct model *m)
{
    static const struct policy_endpoint unlimited = {0};
    const struct policy_endpoint *endpoints[SIDES];
    struct address address;
    bool literal = address_parse(m->destination->host, &address), plain = !literal;
    for (size_t side = 0; side < SIDES; side++) {
        endpoints[side] = any_of(m->destination, side) ?: &unlimited;
        plain &= !endpoints[side]->allowed_ips.count;
    }
    if (plain && m->plain_addresses.count) {
        m->addresses = m->plain_addresses;
        return;
    }
    m->addresses = address_kinds_of(&m->logic->budget, endpoints, literal ? &address : NULL);
    if (plain)
        m->plain_addresses = m->addresses;
}

void model_enter(struct model *m, const struct destination *destination)
{
    m->destination = destination;
    m->door = str_choice(HOST_DOORS, destination->host) >= 0;
    find_addresses(m);
    for (size_t i = 0; i < SIDES; i++) {
        struct model_side *side = &m->sides[i];
        *side = (struct model_side){.listed = NEVER, .reaches = NEVER, .inspects = NEVER};
        const struct policy_endpoint *e = any_of(destination, i);
        if (!e)
            continue;
        side->endpoints.items = destination->endpoints[i].items;
        side->endpoints.count = destination->endpoints[i].count;
        side->raw = e->tls == POLICY_TLS_SKIP || e->protocol == PROTOCOL_TCP;
        side->listed = may_use(m, side, any_endpoint);
        side->inspects = side->raw ? NEVER : may_use(m, side, inspects);
        side->reaches = reaches(m, i);
    }
}
