/* Gate two. */
#include "policy/load.h"
#include "policy/prove/model.h"

/* An endpoint's `path` as a selector, and what holds if it is the one selected. */
struct selector {
    size_t rank;
    formula matches, outcome;
};

static formula selector_matches(const struct reading *r, const struct clause *clause)
{
    const struct policy_pattern *path = &clause->endpoint->path;
    return ALL(r->logic, model_callers(r->model, clause->rule),
               model_path(r, GLOB_SELECTOR, path->text, pattern_or_all(path), false));
}

static formula in_scope(const struct reading *r, const struct clause *clause, bool deny)
{
    const struct policy_endpoint *e = clause->endpoint;
    return ALL(r->logic, model_callers(r->model, clause->rule),
               model_path(r, GLOB_PATH, e->path.text, e->scope, deny));
}

/* Each rule is a term of its own, so that it cancels against its twin on the other side. */
static formula rest_rules(const struct reading *r, const struct model_side *side, bool deny)
{
    struct logic *l = r->logic;
    size_t from = l->height;
    FOR_EACH(clause, side->endpoints) {
        const struct policy_endpoint *e = clause->endpoint;
        if (e->protocol > PROTOCOL_REST || (deny && !e->deny_rules.count))
            continue;
        formula applies = in_scope(r, clause, deny);
        if (deny) {
            FOR_EACH(matcher, e->deny_rules)
                logic_push(l, ALL(l, applies, model_http(r, matcher, true)));
            continue;
        }
        logic_push(l, ALL(l, applies, model_access(l, e->access)));
        FOR_EACH(rule, e->rules)
            logic_push(l, ALL(l, applies, model_http(r, &rule->allow, false)));
    }
    return logic_any(l, from);
}

typedef formula endpoint_test(const struct reading *r, const struct clause *clause);

static formula allows(const struct reading *r, const struct clause *clause)
{
    return ALL(r->logic, in_scope(r, clause, false), model_allows(r, clause->endpoint));
}

static formula denies(const struct reading *r, const struct clause *clause)
{
    formula objects = model_denies(r, clause->endpoint);
    if (clause->endpoint->protocol == PROTOCOL_GRAPHQL)
        objects = ANY(r->logic, objects, negate(allows(r, clause)));
    return ALL(r->logic, in_scope(r, clause, true), objects);
}

static formula lists_revision(const struct reading *r, const struct clause *clause)
{
    return ALL(r->logic, selector_matches(r, clause), model_revision(r, clause->endpoint));
}

static formula some_endpoint(const struct reading *r, const struct model_side *side,
                             enum policy_protocol protocol, endpoint_test *test)
{
    size_t from = r->logic->height;
    FOR_EACH(clause, side->endpoints)
        if (clause->endpoint->protocol == protocol)
            logic_push(r->logic, test(r, clause));
    return logic_any(r->logic, from);
}

static formula limits_refs(const struct reading *r, const struct clause *clause)
{
    return clause->endpoint->git.at.line ? in_scope(r, clause, true) : NEVER;
}

static formula allows_ref(const struct reading *r, const struct clause *clause)
{
    formula listed = model_push(r->logic, &clause->endpoint->git.push, false);
    return listed == NEVER ? NEVER : ALL(r->logic, in_scope(r, clause, false), listed);
}

static formula denies_ref(const struct reading *r, const struct clause *clause)
{
    formula listed = model_push(r->logic, &clause->endpoint->git.push, true);
    return ALL(r->logic, limits_refs(r, clause), listed);
}

/* A push passes if each of its updates does, so one update stands for any push. */
static formula ref_passes(const struct reading *r, const struct model_side *side)
{
    struct logic *l = r->logic;
    formula limited = some_endpoint(r, side, PROTOCOL_REST, limits_refs);
    if (limited == NEVER)
        return ALWAYS;
    formula allowed = some_endpoint(r, side, PROTOCOL_REST, allows_ref);
    formula denied = some_endpoint(r, side, PROTOCOL_REST, denies_ref);
    return ANY(l, negate(limited), negate(model_is_push(r)), ALL(l, allowed, negate(denied)));
}

/* What a side's rules say, for one protocol. */
struct ruling {
    bool known;
    formula admissible, allowed; /* audit waives only the second */
};

static struct ruling ruling_of(const struct reading *r, const struct model_side *side,
                               enum policy_protocol protocol)
{
    struct ruling ruling = {true, ALWAYS, negate(rest_rules(r, side, true))};
    if (protocol == PROTOCOL_REST)
        ruling.allowed =
            ALL(r->logic, ruling.allowed, rest_rules(r, side, false), ref_passes(r, side));
    else
        ruling.allowed = ALL(r->logic, ruling.allowed, some_endpoint(r, side, protocol, allows),
                             negate(some_endpoint(r, side, protocol, denies)));
    if (protocol == PROTOCOL_MCP)
        ruling.admissible = some_endpoint(r, side, protocol, lists_revision);
    return ruling;
}

static int compare_selectors(const void *left, const void *right)
{
    const struct selector *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->outcome > b->outcome) - (a->outcome < b->outcome);
}

/* The outcome of the highest that matches. Loading made sure that ties have the same. */
static formula select_among(struct logic *l, struct selector *selectors, size_t count)
{
    enum { CHANGES_MAX = 2048 }; /* each makes the formula deeper, and walking it recursive */
    qsort(selectors, count, sizeof *selectors, compare_selectors);
    formula result = NEVER;
    for (size_t i = 0, changes = 0; i < count;) {
        formula outcome = selectors[i].outcome;
        size_t from = l->height;
        for (; i < count && selectors[i].outcome == outcome; i++)
            logic_push(l, selectors[i].matches);
        formula matches = logic_any(l, from);
        result = ANY(l, ALL(l, matches, outcome), ALL(l, negate(matches), result));
        l->budget.spent |= ++changes > CHANGES_MAX;
    }
    return result;
}

/* The reading passes; or with `keeps_slashes`, the selected endpoint has allow_encoded_slash. */
static formula selected(const struct reading *r, const struct model_side *side, bool keeps_slashes)
{
    AUTO_FREE struct selector *selectors = mem_alloc(side->endpoints.count, sizeof *selectors);
    struct ruling rulings[PROTOCOL_SQL + 1] = {0};
    size_t count = 0;
    FOR_EACH(clause, side->endpoints) {
        const struct policy_endpoint *e = clause->endpoint;
        if (!endpoint_inspects(e))
            continue;
        formula outcome = keeps_slashes ? truth(e->allow_encoded_slash) : model_shape(r, e);
        if (!keeps_slashes && outcome != NEVER) {
            struct ruling *ruling = &rulings[e->protocol];
            if (!ruling->known)
                *ruling = ruling_of(r, side, e->protocol);
            outcome = ALL(r->logic, outcome, ruling->admissible,
                          e->enforcement == ENFORCEMENT_AUDIT ? ALWAYS : ruling->allowed);
        }
        selectors[count++] =
            (struct selector){endpoint_rank(e), selector_matches(r, clause), outcome};
    }
    return select_among(r->logic, selectors, count);
}

/* A text message needs its upgrade too. */
static formula reading_passes(struct reading r, const struct model_side *side)
{
    formula passes = selected(&r, side, false);
    if (r.shape.carrier != CARRIER_TEXT)
        return passes;
    r.shape = (struct shape){CARRIER_UPGRADE, CONTENT_OTHER};
    return ALL(r.logic, passes, selected(&r, side, false));
}

formula model_passes_as_sent(struct model *m, size_t side, struct shape shape)
{
    return reading_passes((struct reading){m, m->logic, shape, false}, &m->sides[side]);
}

formula model_keeps_slashes(struct model *m, size_t side)
{
    return selected(&(struct reading){.model = m, .logic = m->logic}, &m->sides[side], true);
}

formula model_passes(struct model *m, size_t side, struct shape shape)
{
    struct logic *l = m->logic;
    formula kept = model_passes_as_sent(m, side, shape);
    formula excused = ALL(l, model_keeps_slashes(m, side), negate(m->escaped_other_than_slash));
    formula decoded = reading_passes((struct reading){m, l, shape, true}, &m->sides[side]);
    if (kept == decoded)
        return kept;
    return ALL(l, kept, ANY(l, negate(m->escaped_separator), excused, decoded));
}

formula model_possible(struct model *m, struct shape shape)
{
    struct logic *l = m->logic;
    if (shape.kind == CONTENT_GRAPHQL)
        return ALL(l, logic_some(l, VAR_FIELDS, ALWAYS),
                   logic_range(l, VAR_OPERATION_TYPE, 0, OPERATION_SUBSCRIPTION - OPERATION_QUERY));
    return shape.kind >= CONTENT_CALL ? logic_range(l, VAR_REVISION, 0, MCP_REVISIONS - 1) : ALWAYS;
}
