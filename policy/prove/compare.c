#include "policy/prove/compare.h"

#include "base/encode.h"

enum { REPLAY_STEPS = 2000, REPLAY_STEPS_PER_BYTE = 64 };

/* The first is the only one that REST tells from the others. */
static const struct shape shapes[] = {
    {CARRIER_HTTP, CONTENT_OTHER},     {CARRIER_HTTP, CONTENT_GRAPHQL},
    {CARRIER_HTTP, CONTENT_PERSISTED}, {CARRIER_HTTP, CONTENT_CALL},
    {CARRIER_HTTP, CONTENT_RESPONSE},  {CARRIER_UPGRADE, CONTENT_OTHER},
    {CARRIER_TEXT, CONTENT_OTHER},     {CARRIER_TEXT, CONTENT_GRAPHQL},
    {CARRIER_TEXT, CONTENT_PERSISTED},
};

void compare_open(struct comparison *c, struct arena *arena, const struct policy *candidate,
                  const struct policy *boundary, const struct prove_limits *limits)
{
    *c = (struct comparison){.arena = arena, .policies = {candidate, boundary}};
    model_open(&c->model, limits);
}

void compare_close(struct comparison *c)
{
    for (size_t side = 0; side < SIDES; side++)
        gates_release(c->gates[side]);
    model_close(&c->model);
}

static const struct value *value(const struct comparison *c, size_t variable)
{
    return &c->model.solver.variables[variable].value;
}

static struct str text_or(const struct comparison *c, size_t variable, struct str fallback)
{
    return value(c, variable)->text.ptr ? arena_str(c->arena, value(c, variable)->text) : fallback;
}

static struct texts members(const struct comparison *c, size_t variable)
{
    const struct value *set = value(c, variable);
    struct str *items = arena_alloc(c->arena, set->count, sizeof *items);
    for (size_t i = 0; i < set->count; i++)
        items[i] = arena_str(c->arena, set->members[i]);
    return (struct texts){items, set->count};
}

static void read_query(const struct comparison *c, struct witness *w)
{
    if (value(c, VAR_UNREADABLE_QUERY)->number) {
        w->query = STR("?%FF");
        return;
    }
    AUTO_BUF struct buf query = {0};
    struct witness_parameter *parameters = NULL;
    for (size_t i = 0; i < c->model.query_key_count; i++) {
        if (!value(c, FIXED_VARIABLES + i)->count)
            continue;
        struct witness_parameter *parameter = ARENA_PUSH(c->arena, parameters, w->parameters.count);
        parameter->key = arena_str(c->arena, c->model.query_keys[i]);
        parameter->values = members(c, FIXED_VARIABLES + i);
        FOR_EACH(text, parameter->values) {
            buf_add_char(&query, query.len ? '&' : '?');
            percent_encode(&query, parameter->key);
            buf_add_char(&query, '=');
            percent_encode(&query, *text);
        }
    }
    w->parameters.items = parameters;
    w->query = arena_str(c->arena, buf_str(&query));
}

static void read_request(const struct comparison *c, struct shape shape, struct witness *w)
{
    w->method = text_or(c, VAR_METHOD, STR("GET"));
    w->path = text_or(c, VAR_PATH, STR("/"));
    read_query(c, w);
    w->content = (struct request_content){
        .carrier = shape.carrier,
        .kind = shape.kind,
        .size = value(c, VAR_SIZE)->number,
        .operation = {OPERATION_QUERY + (unsigned)value(c, VAR_OPERATION_TYPE)->number,
                      text_or(c, VAR_OPERATION_NAME, STR("")), members(c, VAR_FIELDS)},
        .persisted_id = text_or(c, VAR_PERSISTED_ID, STR("other")),
        .rpc_method = text_or(c, VAR_RPC_METHOD, STR("other")),
        .tool = text_or(c, VAR_TOOL, STR("other")),
        .ref = text_or(c, VAR_REF,
                       value(c, VAR_DELETES_REF)->number ? STR("refs/heads/main") : STR("")),
        .deletes_ref = value(c, VAR_DELETES_REF)->number != 0,
        .revision = (enum mcp_revision)size_min(value(c, VAR_REVISION)->number, MCP_REVISIONS - 1),
    };
}

static bool read_call(const struct comparison *c, struct witness *w)
{
    const struct model *m = &c->model;
    const struct address_kind *kind = &m->addresses.items[value(c, VAR_ADDRESS)->number];
    w->chain = members(c, VAR_CHAIN);
    w->port = m->destination->port;
    w->door = m->door;
    w->address = m->door ? address_from_v4(INADDR_LOOPBACK) : kind->address;
    w->own_address = !m->door && kind->own;
    char address[ADDRESS_TEXT_SIZE];
    struct str host = m->destination->host;
    struct err err;
    return host_parse(host.len ? host : str_from(address_format(&w->address, address)), &w->host,
                      &err);
}

static bool replay(struct comparison *c, struct witness *w)
{
    budget_spend(&c->model.logic->budget,
                 REPLAY_STEPS + REPLAY_STEPS_PER_BYTE * (w->path.len + w->query.len));
    for (size_t side = 0; side < SIDES; side++)
        if (!c->gates[side])
            c->gates[side] =
                gates_compile_under(c->policies[side], &(struct gates_conditions){.now = c->now});
    return witness_passes(w, c->gates[CANDIDATE], &w->protocol) &&
           !witness_passes(w, c->gates[BOUNDARY], NULL);
}

/* Takes the solver's values. `shape` is NULL unless they are about a request. */
static bool confirm(struct comparison *c, enum witness_depth depth, const struct shape *shape,
                    struct witness *out)
{
    struct witness w = {.depth = depth};
    if (shape)
        read_request(c, *shape, &w);
    if (!read_call(c, &w) || !replay(c, &w)) {
        c->spoiled = true;
        return false;
    }
    *out = w;
    return true;
}

static bool find(struct comparison *c, formula given, formula claim, enum witness_depth depth,
                 struct witness *out)
{
    return solver_refute(&c->model.solver, given, claim) && confirm(c, depth, NULL, out);
}

static size_t shapes_that_matter(const struct model *m)
{
    for (size_t side = 0; side < SIDES; side++)
        FOR_EACH(clause, m->sides[side].endpoints)
            if (clause->endpoint->protocol > PROTOCOL_REST)
                return ARRAY_LEN(shapes);
    return 1;
}

/* A decoded path is a path too, so what holds of all paths holds of both readings of one. Following
 * both at once is slower, and needed only when this finds a path with an escaped separator. */
static bool find_of_shape(struct comparison *c, formula given, bool judged,
                          const struct shape *shape, struct witness *out)
{
    struct model *m = &c->model;
    struct logic *l = m->logic;
    formula sent = ALL(l, given, model_passes_as_sent(m, CANDIDATE, *shape));
    if (sent == NEVER)
        return false;
    formula claim = judged ? model_passes_as_sent(m, BOUNDARY, *shape) : NEVER;
    if (solver_refute(&m->solver, sent, claim)) {
        if (!str_has(value(c, VAR_PATH)->text, '%'))
            return confirm(c, WITNESS_REQUEST, shape, out);
    } else if (!judged ||
               !solver_refute(&m->solver, ALL(l, sent, model_keeps_slashes(m, CANDIDATE)),
                              model_keeps_slashes(m, BOUNDARY))) {
        return false;
    }
    sent = ALL(l, given, model_passes(m, CANDIDATE, *shape));
    claim = judged ? model_passes(m, BOUNDARY, *shape) : NEVER;
    return solver_refute(&m->solver, sent, claim) && confirm(c, WITNESS_REQUEST, shape, out);
}

/* A request that the candidate passes and, if `judged`, the boundary's gate two does not. */
static bool find_request(struct comparison *c, formula given, bool judged, struct witness *out)
{
    struct model *m = &c->model;
    given = ALL(m->logic, given, m->sides[CANDIDATE].reaches, m->sides[CANDIDATE].inspects);
    for (size_t i = 0, count = shapes_that_matter(m); i < count && given != NEVER; i++)
        if (find_of_shape(c, ALL(m->logic, given, model_possible(m, shapes[i])), judged, &shapes[i],
                          out))
            return true;
    return false;
}

bool compare_calls(struct comparison *c, formula given, struct witness *out)
{
    const struct model_side *sides = c->model.sides;
    return find(c, ALL(c->model.logic, given, sides[CANDIDATE].listed), sides[BOUNDARY].listed,
                WITNESS_CALL, out);
}

bool compare_reach(struct comparison *c, formula given, struct witness *out)
{
    struct logic *l = c->model.logic;
    const struct model_side *sides = c->model.sides;
    if (!find(c, ALL(l, given, sides[CANDIDATE].reaches), sides[BOUNDARY].reaches,
              WITNESS_CONNECTION, out))
        return false;
    bool spoiled = c->spoiled;
    (void)find_request(c, ALL(l, given, negate(sides[BOUNDARY].reaches)), false, out);
    c->spoiled = spoiled;
    return true;
}

bool compare_bytes(struct comparison *c, formula given, struct witness *out)
{
    struct logic *l = c->model.logic;
    const struct model_side *candidate = &c->model.sides[CANDIDATE],
                            *boundary = &c->model.sides[BOUNDARY];
    given = ALL(l, given, candidate->reaches, negate(candidate->inspects));
    if (candidate->raw)
        return find(c, given, truth(boundary->raw), WITNESS_RAW, out);
    return find(c, given, negate(boundary->inspects), WITNESS_UNINSPECTED, out);
}

bool compare_requests(struct comparison *c, formula given, struct witness *out)
{
    return find_request(c, ALL(c->model.logic, given, c->model.sides[BOUNDARY].inspects), true,
                        out);
}

bool compare_all(struct comparison *c, struct witness *out)
{
    return compare_reach(c, ALWAYS, out) || compare_bytes(c, ALWAYS, out) ||
           compare_requests(c, ALWAYS, out);
}

static bool shares_options(const struct policy_endpoint *e, const struct policy_endpoint *other)
{
    return (!other->path.text.len || str_eq(e->path.text, other->path.text)) &&
           (e->protocol != PROTOCOL_SQL || other->protocol == PROTOCOL_SQL) &&
           e->request_body_credential_rewrite <= other->request_body_credential_rewrite &&
           e->websocket_credential_rewrite <= other->websocket_credential_rewrite &&
           e->allow_uninspected_credentials <= other->allow_uninspected_credentials &&
           (!e->credential_binding.provider.len ||
            str_eq(e->credential_binding.provider, other->credential_binding.provider)) &&
           (!e->credential_signing || (e->credential_signing == other->credential_signing &&
                                       str_eq(e->signing_service, other->signing_service) &&
                                       str_eq(e->signing_region, other->signing_region)));
}

const struct policy_endpoint *compare_options(struct comparison *c)
{
    static const struct policy_endpoint plain = {0};
    const struct model_side *sides = c->model.sides;
    FOR_EACH(clause, sides[CANDIDATE].endpoints) {
        bool shared = shares_options(clause->endpoint, &plain);
        for (size_t i = 0; !shared && i < sides[BOUNDARY].endpoints.count; i++)
            shared = !budget_spend(&c->model.logic->budget, 4) ||
                     shares_options(clause->endpoint, sides[BOUNDARY].endpoints.items[i].endpoint);
        if (!shared)
            return clause->endpoint;
    }
    return NULL;
}
