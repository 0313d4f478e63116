#include "policy/prove/destinations.h"

#include "policy/load.h"
#include "policy/merge.h"

/* One host pattern, and the endpoints that have it. */
struct pattern {
    const struct glob *glob;
    struct str text;
    struct clause *clauses[SIDES];
    size_t counts[SIDES];
    bool searched;
};

struct on_port {
    uint32_t port, order;
    const struct clause *clause;
    size_t side;
};

struct ports {
    uint8_t bits[(UINT16_MAX + 1) / 8];
};

static bool ports_have(const struct ports *ports, uint32_t port)
{
    return ports->bits[port / 8] >> port % 8 & 1;
}

static void ports_add(struct ports *ports, uint32_t port)
{
    ports->bits[port / 8] |= (uint8_t)(1 << port % 8);
}

struct tour {
    const struct destination_search *search;
    struct budget *budget;
    struct arena arena;
    struct glob_store store;
    struct glob_index index;
    struct map by_text, visited;
    struct pattern **patterns;
    size_t count;
    struct pattern unlisted; /* the endpoints with any_public */
    size_t wildcard_steps;   /* what a lookup may cost for each byte */
    struct ports wanted;

    /* About the host that is being visited. */
    struct arena scratch;
    bool is_address;
    struct on_port *found;
    size_t found_count;
    struct pattern portless; /* its endpoints with any_port */
};

static struct pattern *pattern_of(struct tour *t, const struct policy_pattern *host)
{
    struct pattern *pattern = map_get(&t->by_text, host->text);
    if (pattern || !pattern_or_all(host))
        return pattern;
    pattern = ARENA_NEW(&t->arena, struct pattern);
    *pattern = (struct pattern){.glob = pattern_or_all(host), .text = host->text};
    map_put(&t->by_text, host->text, pattern);
    glob_index_add(&t->store, &t->index, pattern->glob, pattern);
    *ARENA_PUSH(&t->arena, t->patterns, t->count) = pattern;
    t->wildcard_steps += pattern->glob->step_count;
    return pattern;
}

static void add_policy(struct tour *t, size_t side)
{
    FOR_EACH(rule, t->search->policies[side]->rules) {
        if (policy_rule_has_expired(rule, t->search->now))
            continue;
        FOR_EACH(endpoint, rule->endpoints) {
            struct pattern *pattern =
                endpoint->any_public ? &t->unlisted : pattern_of(t, &endpoint->host);
            if (pattern)
                *ARENA_PUSH(&t->arena, pattern->clauses[side], pattern->counts[side]) =
                    (struct clause){rule, endpoint, NULL};
        }
    }
}

static void add_found(struct tour *t, uint32_t port, const struct clause *clause, size_t side)
{
    struct on_port entry = {port, (uint32_t)t->found_count, clause, side};
    if (ports_have(&t->wanted, port) && budget_spend(t->budget, 64))
        *ARENA_PUSH(&t->scratch, t->found, t->found_count) = entry;
}

static void take_pattern(const void *item, void *context)
{
    const struct pattern *pattern = item;
    struct tour *t = context;
    if (t->is_address && str_has(pattern->text, '*'))
        return;
    for (size_t side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < pattern->counts[side]; i++) {
            const struct clause *clause = &pattern->clauses[side][i];
            if (!budget_spend(t->budget, clause->endpoint->ports.count))
                return;
            FOR_EACH(port, clause->endpoint->ports)
                add_found(t, *port, clause, side);
            if (clause->endpoint->any_port && budget_spend(t->budget, 64))
                *ARENA_PUSH(&t->scratch, t->portless.clauses[side], t->portless.counts[side]) =
                    *clause;
        }
    }
}

static int compare_ports(const void *left, const void *right)
{
    const struct on_port *a = left, *b = right;
    if (a->port != b->port)
        return a->port < b->port ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void sort_found(struct tour *t)
{
    if (t->found)
        qsort(t->found, t->found_count, sizeof *t->found, compare_ports);
}

/* Adds the endpoints with any_port, or for a side that has nothing else those with any_public. */
static void fill_port(struct tour *t, struct ports *filled, uint32_t port, const bool *lists)
{
    if (ports_have(filled, port))
        return;
    ports_add(filled, port);
    for (size_t side = 0; side < SIDES; side++) {
        bool listed = (lists && lists[side]) || t->portless.counts[side];
        const struct pattern *from = listed ? &t->portless : &t->unlisted;
        for (size_t i = 0; i < from->counts[side]; i++) {
            const struct clause *clause = &from->clauses[side][i];
            if (budget_spend(t->budget, 1 + clause->endpoint->ports.count) &&
                endpoint_takes_port(clause->endpoint, port))
                add_found(t, port, clause, side);
        }
    }
}

/* One port that nobody lists stands for all such of its kind. */
static void fill_spare(struct tour *t, struct ports *filled, bool control)
{
    enum { FIRST_CHOICE = 443 };
    for (uint32_t i = 0; i <= UINT16_MAX && budget_spend(t->budget, i % 8 == 0); i++) {
        uint16_t port = (uint16_t)(FIRST_CHOICE + i);
        if (port && is_control_port(port) == control && !ports_have(filled, port)) {
            fill_port(t, filled, port, NULL);
            return;
        }
    }
}

/* Takes `found` sorted, and leaves it so. */
static void fill_unlisted(struct tour *t)
{
    struct ports filled = {0};
    for (size_t first = 0, end, listed = t->found_count; first < listed; first = end) {
        uint32_t port = t->found[first].port;
        bool lists[SIDES] = {0};
        for (end = first; end < listed && t->found[end].port == port; end++)
            lists[t->found[end].side] = true;
        fill_port(t, &filled, port, lists);
    }
    for (size_t side = 0; side < SIDES; side++)
        for (size_t i = 0; i < t->unlisted.counts[side] && !t->budget->spent; i++)
            FOR_EACH(port, t->unlisted.clauses[side][i].endpoint->ports)
                fill_port(t, &filled, *port, NULL);
    fill_spare(t, &filled, false);
    fill_spare(t, &filled, true);
    sort_found(t);
}

static bool is_empty(const struct pattern *pattern)
{
    return !pattern->counts[CANDIDATE] && !pattern->counts[BOUNDARY];
}

static bool are_alike(const struct on_port *a, const struct on_port *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i].clause != b[i].clause)
            return false;
    return is_control_port((uint16_t)a->port) == is_control_port((uint16_t)b->port);
}

static bool visit_ports(struct tour *t, struct str host)
{
    struct clause *clauses[SIDES];
    for (size_t side = 0; side < SIDES; side++)
        clauses[side] = arena_alloc(&t->scratch, t->found_count, sizeof **clauses);
    for (size_t first = 0, end, previous = 0; first < t->found_count && !t->budget->spent;
         first = end) {
        struct destination d = {.host = host, .port = (uint16_t)t->found[first].port};
        for (end = first; end < t->found_count && t->found[end].port == d.port; end++) {
            size_t side = t->found[end].side;
            d.endpoints[side].items = clauses[side];
            clauses[side][d.endpoints[side].count++] = *t->found[end].clause;
        }
        d.as_before = first - previous == end - first &&
                      are_alike(&t->found[previous], &t->found[first], end - first);
        previous = first;
        if (d.endpoints[CANDIDATE].count && t->search->visit(t->search->context, &d))
            return true;
    }
    return false;
}

static bool visit_host(struct tour *t, struct str host)
{
    if (map_get(&t->visited, host) || !budget_spend(t->budget, 32 + t->wildcard_steps * host.len))
        return false;
    map_put(&t->visited, arena_str(&t->arena, host), t);
    struct address address;
    t->is_address = !host.len || address_parse(host, &address);
    t->found = NULL;
    t->found_count = 0;
    t->portless = (struct pattern){0};
    glob_index_find(&t->store, &t->index, host, take_pattern, t);
    sort_found(t);
    if (!is_empty(&t->unlisted) || !is_empty(&t->portless))
        fill_unlisted(t);
    bool ended = visit_ports(t, host);
    arena_free(&t->scratch);
    return ended;
}

static bool visit_cell(void *context, const struct cell *cell)
{
    return visit_host(context, cell->text);
}

static bool may_overlap(struct tour *t, const struct glob *a, const struct glob *b)
{
    bool same_end = str_ends(a->suffix, b->suffix) || str_ends(b->suffix, a->suffix);
    if (!budget_spend(t->budget, 4) || !same_end)
        return false;
    return (a->step_count && b->step_count) ||
           (budget_spend(t->budget, a->step_count * b->prefix.len / 4) && glob_overlap(a, b));
}

static bool visit_wildcard(struct tour *t, const struct glob *wildcard)
{
    AUTO_ARENA struct arena arena = {0};
    struct cell_glob *globs = NULL;
    size_t count = 0;
    for (size_t i = 0; i < t->count + t->search->mark_count; i++) {
        const struct glob *other =
            i < t->count ? t->patterns[i]->glob : &t->search->marks[i - t->count];
        if (may_overlap(t, wildcard, other))
            *ARENA_PUSH(&arena, globs, count) =
                (struct cell_glob){other, .needed = other == wildcard};
    }
    for (struct str doors = STR(HOST_DOORS), door; str_next(&doors, '|', &door);) {
        struct glob *glob = ARENA_NEW(&arena, struct glob);
        glob->prefix = door;
        if (may_overlap(t, wildcard, glob))
            ARENA_PUSH(&arena, globs, count)->glob = glob;
    }
    return cells_search(&(struct cell_search){t->budget, &t->search->solver->languages,
                                              LANGUAGE_HOST, globs, count, visit_cell, t});
}

static bool visit_addresses(struct tour *t)
{
    struct address address;
    for (size_t i = 0; i < t->count; i++)
        if (address_parse(t->patterns[i]->text, &address) && visit_host(t, t->patterns[i]->text))
            return true;
    return visit_host(t, STR(""));
}

static bool visit_rule(struct tour *t, const struct policy_rule *rule)
{
    FOR_EACH(endpoint, rule->endpoints) {
        struct pattern *pattern = pattern_of(t, &endpoint->host);
        if (!pattern || pattern->searched || t->budget->spent)
            continue;
        pattern->searched = true;
        if (pattern->glob->step_count ? visit_wildcard(t, pattern->glob)
                                      : visit_host(t, pattern->text))
            return true;
        if (!pattern->text.len && visit_addresses(t))
            return true;
    }
    return false;
}

static bool visit_all(struct tour *t)
{
    const struct policy_rule *focus = t->search->focus;
    if (focus) {
        FOR_EACH(endpoint, focus->endpoints) {
            if (!endpoint->ports.count)
                memset(&t->wanted, 0xff, sizeof t->wanted);
            FOR_EACH(port, endpoint->ports)
                ports_add(&t->wanted, *port);
        }
        return visit_rule(t, focus);
    }
    memset(&t->wanted, 0xff, sizeof t->wanted);
    FOR_EACH(rule, t->search->policies[CANDIDATE]->rules)
        if (!policy_rule_has_expired(rule, t->search->now) && visit_rule(t, rule))
            return true;
    return false;
}

bool destinations_search(const struct destination_search *search)
{
    struct tour t = {.search = search, .budget = &search->solver->logic.budget};
    for (size_t side = 0; side < SIDES; side++)
        add_policy(&t, side);
    bool ended = visit_all(&t);
    map_free(&t.by_text);
    map_free(&t.visited);
    glob_store_free(&t.store);
    arena_free(&t.arena);
    return ended;
}
