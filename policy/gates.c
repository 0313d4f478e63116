/* Compiles a policy into the indexes of policy/routes.h. */
#include "policy/load.h"
#include "policy/routes.h"

enum {
    /* A site files its routes under their binaries only if it has more than a few, and only
     * those with short lists, so that memory does not grow as endpoints times binaries. */
    UNFILED_ROUTES_MAX = 4,
    FILED_BINARIES_MAX = 32,
};

/* One list of binaries, with the targets of its aliases. */
struct callers {
    struct glob_index index;
    const struct glob **globs;
    size_t count;
};

struct alias {
    struct glob target;
    const struct alias *next; /* for the same entry */
};

struct compiler {
    struct gates *gates;
    struct glob_store *store;
    struct map aliases;
    struct map made; /* what has been built, by a key that describes it */
    struct buf key;
    struct arena scratch;
};

static void key_add(struct compiler *c, struct str part)
{
    buf_add(&c->key, (struct str){(const char *)&part.len, sizeof part.len});
    buf_add(&c->key, part);
}

static void key_add_word(struct compiler *c, uintptr_t word)
{
    buf_add(&c->key, (struct str){(const char *)&word, sizeof word});
}

static void key_start(struct compiler *c, char kind, const void *owner)
{
    c->key.len = 0;
    buf_add_char(&c->key, kind);
    key_add_word(c, (uintptr_t)owner);
}

/* Points *thing at what the key describes. True if it is new, and so still zeroed. */
static bool make_once(struct compiler *c, size_t size, void **thing)
{
    *thing = map_get(&c->made, buf_str(&c->key));
    if (*thing)
        return false;
    *thing = arena_alloc(&c->store->arena, 1, size);
    map_put(&c->made, arena_str(&c->scratch, buf_str(&c->key)), *thing);
    return true;
}

static void add_caller(struct compiler *c, struct callers *callers, const struct glob *glob)
{
    glob_index_add(c->store, &callers->index, glob, callers);
    *ARENA_PUSH(&c->scratch, callers->globs, callers->count) = glob;
}

static const struct callers *callers_of(struct compiler *c, const struct policy_rule *rule)
{
    key_start(c, 'b', NULL);
    FOR_EACH(binary, rule->binaries)
        key_add(c, binary->path.text);
    void *callers;
    if (!make_once(c, sizeof(struct callers), &callers))
        return callers;
    FOR_EACH(binary, rule->binaries) {
        if (binary->path.glob)
            add_caller(c, callers, binary->path.glob);
        for (const struct alias *a = map_get(&c->aliases, binary->path.text); a; a = a->next)
            add_caller(c, callers, &a->target);
    }
    return callers;
}

static const struct place *place_of(struct compiler *c, struct clause clause)
{
    if (clause.endpoint->any_public)
        return &c->gates->unlisted;
    key_start(c, 'h', NULL);
    key_add(c, clause.endpoint->host.text);
    void *place;
    if (make_once(c, sizeof(struct place), &place)) {
        *(struct place *)place = (struct place){clause};
        glob_index_add(c->store, &c->gates->places, pattern_or_all(&clause.endpoint->host), place);
    }
    return place;
}

static void add_to_site(struct compiler *c, struct site_key key, const struct callers *callers,
                        const struct route *route)
{
    struct str bytes = {(const char *)&key, sizeof key};
    struct site *site = map_get(&c->gates->sites, bytes);
    if (!site) {
        site = ARENA_NEW(&c->store->arena, struct site);
        site->first = route->first;
        map_put(&c->gates->sites, arena_str(&c->store->arena, bytes), site);
    }
    if (site->routes.count < UNFILED_ROUTES_MAX || callers->count > FILED_BINARIES_MAX) {
        glob_index_add(c->store, &site->routes, &glob_anything, route);
        return;
    }
    for (size_t i = 0; i < callers->count; i++)
        glob_index_add(c->store, &site->routes, callers->globs[i], route);
}

static struct route *route_of(struct compiler *c, struct clause clause,
                              const struct callers *callers)
{
    const struct place *place = place_of(c, clause);
    key_start(c, 'r', place);
    key_add_word(c, (uintptr_t)callers);
    FOR_EACH(port, clause.endpoint->ports)
        key_add_word(c, *port);
    void *route;
    if (!make_once(c, sizeof(struct route), &route))
        return route;
    *(struct route *)route = (struct route){.first = clause, .binaries = &callers->index};
    FOR_EACH(port, clause.endpoint->ports)
        add_to_site(c, (struct site_key){place, *port}, callers, route);
    if (!clause.endpoint->ports.count)
        add_to_site(c, (struct site_key){place, 0}, callers, route);
    c->gates->has_any_port |= clause.endpoint->any_port;
    return route;
}

struct openings endpoint_openings(const struct policy_rule *rule, const struct policy_endpoint *e)
{
    bool by_hand = !rule->public_only && !e->public_only;
    bool exact = e->host.text.len && !str_has(e->host.text, '*');
    struct address address;
    bool names_addresses =
        e->allowed_ips.count || e->allow_private || address_parse(e->host.text, &address);
    return (struct openings){
        .door = by_hand && exact && !e->any_port,
        .private_addresses = by_hand && (exact || names_addresses),
        .control_ports = !names_addresses && !(by_hand && exact) && !e->any_public,
    };
}

static void widen_reach(struct route *route, struct clause clause)
{
    struct openings opens = endpoint_openings(clause.rule, clause.endpoint);
    route->door |= opens.door;
    route->reaches_private |= opens.private_addresses;
    route->reaches_control_ports |= opens.control_ports;
}

static void describe_matcher(struct compiler *c, const struct policy_matcher *matcher)
{
    key_add(c, matcher->method);
    key_add(c, matcher->path.text);
    FOR_EACH(choice, matcher->query) {
        key_add(c, choice->key);
        key_add_word(c, choice->any.count);
        FOR_EACH(pattern, choice->any)
            key_add(c, pattern->text);
    }
}

/* Files the clause under `glob`, unless the index has one that says the same. */
static void add_clause(struct compiler *c, struct glob_index *index, const struct glob *glob,
                       struct clause clause)
{
    key_start(c, 'c', index);
    key_add(c, clause.endpoint->path.text);
    key_add_word(c, clause.endpoint->access);
    if (clause.matcher)
        describe_matcher(c, clause.matcher);
    void *copy;
    if (make_once(c, sizeof clause, &copy)) {
        *(struct clause *)copy = clause;
        glob_index_add(c->store, index, glob, copy);
    }
}

/* Both globs must match, so the one with more literal bytes makes the better key. */
static const struct glob *narrower(const struct glob *a, const struct glob *b)
{
    return b && b->prefix.len + b->suffix.len > a->prefix.len + a->suffix.len ? b : a;
}

static void add_requests(struct compiler *c, struct route *route, struct clause clause)
{
    const struct policy_endpoint *e = clause.endpoint;
    if (endpoint_inspects(e)) {
        route->inspects = true;
        if (pattern_or_all(&e->path))
            add_clause(c, &route->selectors, pattern_or_all(&e->path), clause);
    }
    if (e->protocol > PROTOCOL_REST || e->git.at.line) {
        struct clause *copy = ARENA_NEW(&c->store->arena, struct clause);
        *copy = clause;
        glob_index_add(c->store, &route->others, &glob_anything, copy);
    }
    if (e->protocol > PROTOCOL_REST)
        return;
    const struct glob *scope = e->scope ? e->scope : &glob_anything;
    if (e->git.at.line) {
        struct clause *copy = ARENA_NEW(&c->store->arena, struct clause);
        *copy = clause;
        glob_index_add(c->store, &route->pushes, scope, copy);
    }
    if (e->access)
        add_clause(c, &route->allows, scope, clause);
    FOR_EACH(rule, e->rules) {
        clause.matcher = &rule->allow;
        add_clause(c, &route->allows, narrower(scope, rule->allow.path.glob), clause);
    }
    FOR_EACH(matcher, e->deny_rules) {
        clause.matcher = matcher;
        add_clause(c, &route->denies, narrower(scope, matcher->path.glob), clause);
    }
}

static void add_rule(struct compiler *c, const struct policy_rule *rule)
{
    uint64_t expiry = rule->expires_at.seconds;
    if (expiry && (!c->gates->expiry || expiry < c->gates->expiry))
        c->gates->expiry = expiry;
    const struct callers *callers = callers_of(c, rule);
    FOR_EACH(endpoint, rule->endpoints) {
        if (!pattern_or_all(&endpoint->host))
            continue;
        struct clause clause = {rule, endpoint, NULL};
        struct route *route = route_of(c, clause, callers);
        widen_reach(route, clause);
        add_requests(c, route, clause);
    }
}

static int compare_keys(const void *a, const void *b)
{
    return str_compare(((const struct clause *)a)->rule->key,
                       ((const struct clause *)b)->rule->key);
}

struct gates *gates_compile_under(const struct policy *policy,
                                  const struct gates_conditions *conditions)
{
    const struct gates_alias *aliases = conditions->aliases;
    struct gates *gates = NEW(struct gates);
    *gates = (struct gates){.policy = policy_retain(policy), .references = 1};
    struct compiler c = {.gates = gates, .store = &gates->store};
    if (!address_ranges_parse(&c.store->arena, conditions->trusted_ranges, &gates->trusted,
                              &(struct err){""}))
        gates->trusted.count = 0;
    for (size_t i = 0; i < conditions->alias_count; i++) {
        struct alias *alias = ARENA_NEW(&c.store->arena, struct alias);
        alias->target.prefix = arena_str(&c.store->arena, aliases[i].target);
        alias->next = map_get(&c.aliases, aliases[i].listed);
        map_put(&c.aliases, aliases[i].listed, alias);
    }

    /* In the order of their keys, so that whatever is made first is from the smallest. */
    struct clause *sorted = arena_alloc(&c.scratch, policy->rules.count, sizeof *sorted);
    for (size_t i = 0; i < policy->rules.count; i++)
        sorted[i].rule = &policy->rules.items[i];
    qsort(sorted, policy->rules.count, sizeof *sorted, compare_keys);
    for (size_t i = 0; i < policy->rules.count; i++)
        if (!policy_rule_has_expired(sorted[i].rule, conditions->now))
            add_rule(&c, sorted[i].rule);

    overrides_compile(c.store, &policy->overrides, &gates->overrides);
    map_free(&c.aliases);
    map_free(&c.made);
    buf_free(&c.key);
    arena_free(&c.scratch);
    return gates;
}

struct gates *gates_compile(const struct policy *policy, const struct gates_alias *aliases,
                            size_t alias_count)
{
    return gates_compile_under(
        policy, &(struct gates_conditions){.aliases = aliases, .alias_count = alias_count});
}

uint64_t gates_expiry(const struct gates *gates)
{
    return gates->expiry;
}

struct gates *gates_retain(struct gates *gates)
{
    gates->references++;
    return gates;
}

void gates_release(struct gates *gates)
{
    if (!gates || --gates->references)
        return;
    policy_release(gates->policy);
    glob_store_free(&gates->store);
    map_free(&gates->sites);
    free(gates);
}

const struct policy *gates_policy(const struct gates *gates)
{
    return gates->policy;
}
