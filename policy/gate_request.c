/* Gate two, for REST. A malformed glob or an unreadable query counts against the request:
 * it fails an allow rule and satisfies a deny rule. */
#include "policy/load.h"
#include "policy/routes.h"

struct request_search {
    struct route_search routes;
    struct str method, path;
    const struct target *target;

    const struct route *previous;
    bool inspects;
    struct clause connection, selected, allow, deny;
};

static bool method_matches(struct str wanted, struct str method)
{
    return str_eq_nocase(wanted, method) || str_eq(wanted, STR("*")) ||
           (str_eq_nocase(wanted, STR("GET")) && str_eq_nocase(method, STR("HEAD")));
}

static bool access_allows(enum policy_access access, struct str method)
{
    if (access == ACCESS_FULL || method_matches(STR("GET"), method) ||
        str_eq_nocase(method, STR("OPTIONS")))
        return true;
    return access == ACCESS_READ_WRITE &&
           (str_eq_nocase(method, STR("POST")) || str_eq_nocase(method, STR("PUT")) ||
            str_eq_nocase(method, STR("PATCH")));
}

static bool matches(const struct glob *glob, struct str text, bool deny)
{
    return glob ? glob_match(glob, text) : deny;
}

static bool value_matches(const struct policy_choice *choice, struct str value, bool deny)
{
    FOR_EACH(pattern, choice->any)
        if (matches(pattern->glob, value, deny))
            return true;
    return false;
}

/* To allow, every value of the key must match; to deny, one is enough. */
static bool parameter_matches(const struct policy_choice *choice, const struct target *target,
                              bool deny)
{
    if (!target->query_is_text)
        return deny;
    bool any = false, all = true;
    for (struct str rest = target->parameters, key, value;
         target_next_parameter(&rest, &key, &value);) {
        if (!str_eq(key, choice->key))
            continue;
        bool match = value_matches(choice, value, deny);
        any |= match;
        all &= match;
    }
    return any && (deny || all);
}

static bool clause_matches(const struct request_search *search, const struct clause *clause,
                           bool deny)
{
    const struct policy_matcher *m = clause->matcher;
    if (!matches(clause->endpoint->scope, search->path, deny))
        return false;
    if (!m)
        return access_allows(clause->endpoint->access, search->method);
    if (!(m->method.len ? method_matches(m->method, search->method) : deny) ||
        !matches(m->path.glob, search->path, deny))
        return false;
    FOR_EACH(choice, m->query)
        if (!parameter_matches(choice, search->target, deny))
            return false;
    return true;
}

static void try_selector(const void *item, void *context)
{
    const struct clause *clause = item;
    struct clause *selected = &((struct request_search *)context)->selected;
    size_t rank = endpoint_rank(clause->endpoint);
    if (!selected->rule || rank > endpoint_rank(selected->endpoint))
        *selected = *clause;
    else if (rank == endpoint_rank(selected->endpoint))
        clause_keep_first(selected, clause);
}

static void try_allow(const void *item, void *context)
{
    struct request_search *search = context;
    if (clause_matches(search, item, false))
        clause_keep_first(&search->allow, item);
}

static void try_deny(const void *item, void *context)
{
    struct request_search *search = context;
    if (clause_matches(search, item, true))
        clause_keep_first(&search->deny, item);
}

static void take_route(struct route_search *routes, const struct route *route)
{
    struct request_search *search = CONTAINER_OF(routes, struct request_search, routes);
    if (route == search->previous)
        return;
    search->previous = route;
    search->inspects |= route->inspects;
    clause_keep_first(&search->connection, &route->first);
    const struct glob_store *store = &routes->gates->store;
    glob_index_find(store, &route->selectors, search->path, try_selector, search);
    glob_index_find(store, &route->allows, search->path, try_allow, search);
    glob_index_find(store, &route->denies, search->path, try_deny, search);
}

static struct request_verdict verdict_of(enum request_reason reason, const struct clause *decider,
                                         const struct policy_endpoint *selected)
{
    bool audited = (reason == REQUEST_NOT_ALLOWED || reason == REQUEST_DENY_RULE) &&
                   selected->enforcement == ENFORCEMENT_AUDIT;
    return (struct request_verdict){
        .reason = reason,
        .pass = reason == REQUEST_ALLOWED || audited,
        .rule = decider->rule,
        .matcher = decider->matcher,
        .selected = selected,
    };
}

/* Takes a search that has not run yet. */
static struct request_verdict judge_reading(struct request_search search, struct str path)
{
    search.path = path;
    routes_find(&search.routes);
    const struct policy_endpoint *selected = search.selected.endpoint;
    if (!search.connection.rule)
        return verdict_of(REQUEST_NO_CONNECTION, &search.connection, NULL);
    if (!search.inspects)
        return verdict_of(REQUEST_ALLOWED, &search.connection, NULL);
    if (!selected)
        return verdict_of(REQUEST_NO_SELECTOR, &search.connection, NULL);
    if (selected->protocol != PROTOCOL_REST)
        return verdict_of(REQUEST_UNSUPPORTED, &search.selected, selected);
    if (search.deny.rule)
        return verdict_of(REQUEST_DENY_RULE, &search.deny, selected);
    if (search.allow.rule)
        return verdict_of(REQUEST_ALLOWED, &search.allow, selected);
    return verdict_of(REQUEST_NOT_ALLOWED, &search.selected, selected);
}

struct request_verdict gate_request(const struct gates *gates, const struct gate_call *call,
                                    struct str method, const struct target *target)
{
    struct request_search search = {
        .routes = {gates, call, .visit = take_route}, .method = method, .target = target};
    struct request_verdict kept = judge_reading(search, target->path);
    if (!kept.pass || !kept.selected || !target->decoded.len ||
        (kept.selected->allow_encoded_slash && target->only_slashes_encoded))
        return kept;
    struct request_verdict decoded = judge_reading(search, target->decoded);
    decoded.by_decoded_path = true;
    bool worse =
        !decoded.pass || (kept.reason == REQUEST_ALLOWED && decoded.reason != REQUEST_ALLOWED);
    return worse ? decoded : kept;
}

void gate_request_why(struct str method, const struct target *target,
                      const struct request_verdict *verdict, struct err *why)
{
    enum { SHOWN_MAX = 384 };
    static const char *const outcomes[] = {
        [REQUEST_ALLOWED] = "permitted by policy",
        [REQUEST_NOT_ALLOWED] = "not permitted by policy",
        [REQUEST_DENY_RULE] = "blocked by deny rule",
        [REQUEST_NO_SELECTOR] = "not permitted by policy: no endpoint's path covers it",
        [REQUEST_NO_CONNECTION] = "not permitted by policy: no rule allows this connection",
        [REQUEST_UNSUPPORTED] = "not permitted by policy: its protocol cannot be inspected",
    };
    bool decoded = verdict->by_decoded_path;
    err_set(why, "%.*s %.*s %s%s%.*s", STR_ARG(str_head(method, 64)),
            STR_ARG(str_head(target->path, SHOWN_MAX)), outcomes[verdict->reason],
            decoded ? ", as a server may read it as " : "",
            STR_ARG(str_head(target->decoded, decoded ? SHOWN_MAX : 0)));
}
