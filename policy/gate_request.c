/* Gate two: finds the endpoints and rules that bear on a request, and weighs what they say. */
#include "policy/load.h"
#include "policy/match.h"
#include "policy/routes.h"

struct request_search {
    struct route_search routes;
    struct gate_question asked;

    const struct route *previous;
    bool inspects, revision_listed;
    bool vetoed; /* a GraphQL endpoint does not allow it */
    struct clause connection, selected, allow, deny;
    struct clause ref_limit; /* an endpoint whose `git` bears on it */
    bool ref_allowed;
    bool has_others, sidesteps_socket;
    const struct policy_endpoint *sidestepped;
    bool denies_operations;
};

static bool clause_matches(const struct request_search *search, const struct clause *clause,
                           bool deny)
{
    const struct gate_question *asked = &search->asked;
    if (!match_glob(clause->endpoint->scope, asked->path, deny))
        return false;
    return clause->matcher ? match_http(clause->matcher, asked, deny)
                           : match_access(clause->endpoint->access, asked->method);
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

/* An endpoint of the selected protocol, which is not REST. */
static void try_other(const void *item, void *context)
{
    struct request_search *search = context;
    const struct gate_question *asked = &search->asked;
    struct clause clause = *(const struct clause *)item;
    const struct policy_endpoint *e = clause.endpoint;
    if (e->protocol != search->selected.endpoint->protocol)
        return;
    search->revision_listed |= match_glob(pattern_or_all(&e->path), asked->path, false) &&
                               match_revision(e, asked->content);
    if (!match_glob(e->scope, asked->path, true))
        return;
    FOR_EACH(matcher, e->deny_rules)
        search->denies_operations |= e->protocol == PROTOCOL_WEBSOCKET && matcher->operation_type;
    if (e->scope && match_allows(e, asked, &clause.matcher))
        clause_keep_first(&search->allow, &clause);
    else
        search->vetoed |= e->protocol == PROTOCOL_GRAPHQL;
    if (match_denies(e, asked, &clause.matcher))
        clause_keep_first(&search->deny, &clause);
}

static void take_others(struct route_search *routes, const struct route *route)
{
    glob_index_find(&routes->gates->store, &route->others, STR(""), try_other,
                    CONTAINER_OF(routes, struct request_search, routes));
}

static void try_push(const void *item, void *context)
{
    struct request_search *search = context;
    const struct clause *clause = item;
    const struct policy_endpoint *e = clause->endpoint;
    const struct request_content *update = search->asked.content;
    if (!match_glob(e->scope, search->asked.path, true))
        return;
    clause_keep_first(&search->ref_limit, clause);
    if (!update || update->updates_nothing) {
        search->ref_allowed = true;
        return;
    }
    search->ref_allowed |= e->scope && match_push(&e->git.push, update, false);
    if (match_push(&e->git.push, update, true))
        clause_keep_first(&search->deny, clause);
}

static void take_pushes(struct route_search *routes, const struct route *route)
{
    struct request_search *search = CONTAINER_OF(routes, struct request_search, routes);
    glob_index_find(&routes->gates->store, &route->pushes, search->asked.path, try_push, search);
}

/* Servers commonly ignore case, a ".json" or ".git", and whatever is below a handler's path. */
static bool could_be_taken_for(struct str path, struct str selector)
{
    struct str stem = selector;
    while (str_ends(stem, STR("*")) || str_ends(stem, STR("/")))
        stem.len--;
    if (str_ends(stem, STR(".git")))
        stem.len -= strlen(".git");
    struct str rest = str_skip(path, stem.len);
    return stem.len && str_eq_nocase(str_head(path, stem.len), stem) &&
           (!rest.len || rest.ptr[0] == '/' || rest.ptr[0] == '.');
}

static void try_sidestepped(const void *item, void *context)
{
    struct request_search *search = context;
    const struct gate_question *asked = &search->asked;
    const struct policy_endpoint *e = ((const struct clause *)item)->endpoint;
    bool would_read = e->git.at.line
                          ? !search->ref_limit.rule && match_is_push(asked->method, asked->path)
                          : e->protocol >= PROTOCOL_GRAPHQL && e->protocol <= PROTOCOL_JSON_RPC;
    bool is_socket = e->protocol == PROTOCOL_WEBSOCKET;
    if (!(would_read || is_socket) || e->enforcement == ENFORCEMENT_AUDIT ||
        endpoint_rank(e) <= endpoint_rank(search->selected.endpoint) ||
        !could_be_taken_for(asked->path, e->path.text))
        return;
    if (is_socket)
        search->sidesteps_socket = true;
    else
        search->sidestepped = e;
}

static void take_sidestepped(struct route_search *routes, const struct route *route)
{
    glob_index_find(&routes->gates->store, &route->others, STR(""), try_sidestepped,
                    CONTAINER_OF(routes, struct request_search, routes));
}

static void take_route(struct route_search *routes, const struct route *route)
{
    struct request_search *search = CONTAINER_OF(routes, struct request_search, routes);
    if (route == search->previous)
        return;
    search->previous = route;
    search->inspects |= route->inspects;
    search->has_others |= route->others.count > 0;
    clause_keep_first(&search->connection, &route->first);
    const struct glob_store *store = &routes->gates->store;
    glob_index_find(store, &route->selectors, search->asked.path, try_selector, search);
    glob_index_find(store, &route->allows, search->asked.path, try_allow, search);
    glob_index_find(store, &route->denies, search->asked.path, try_deny, search);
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

static struct request_verdict weigh(const struct request_search *search)
{
    const struct policy_endpoint *selected = search->selected.endpoint;
    if (selected->protocol == PROTOCOL_MCP && !search->revision_listed)
        return verdict_of(REQUEST_BAD_REVISION, &search->selected, selected);
    if (search->deny.rule)
        return verdict_of(REQUEST_DENY_RULE, &search->deny, selected);
    if (!search->allow.rule || search->vetoed)
        return verdict_of(REQUEST_NOT_ALLOWED, &search->selected, selected);
    if (search->ref_limit.rule && !search->ref_allowed)
        return verdict_of(REQUEST_NOT_ALLOWED, &search->ref_limit, selected);
    return verdict_of(REQUEST_ALLOWED, &search->allow, selected);
}

/* Takes a search that has not run yet. */
static struct request_verdict judge_reading(struct request_search search, struct str path)
{
    search.asked.path = path;
    routes_find(&search.routes);
    const struct policy_endpoint *selected = search.selected.endpoint;
    if (!search.connection.rule)
        return verdict_of(REQUEST_NO_CONNECTION, &search.connection, NULL);
    if (!search.inspects)
        return verdict_of(REQUEST_ALLOWED, &search.connection, NULL);
    if (!selected)
        return verdict_of(REQUEST_NO_SELECTOR, &search.connection, NULL);
    if (!match_shape(selected, &search.asked))
        return verdict_of(REQUEST_UNSUPPORTED, &search.selected, selected);
    if (selected->protocol != PROTOCOL_REST) {
        search.allow = (struct clause){0};
        search.routes.visit = take_others;
        routes_find(&search.routes);
    } else if (match_is_push(search.asked.method, path)) {
        search.routes.visit = take_pushes;
        routes_find(&search.routes);
    }
    if (selected->protocol == PROTOCOL_REST && search.has_others) {
        search.routes.visit = take_sidestepped;
        routes_find(&search.routes);
    }
    struct request_verdict verdict = weigh(&search);
    verdict.sidesteps = search.sidestepped;
    verdict.sidesteps_socket = search.sidesteps_socket;
    verdict.limits_refs = search.ref_limit.rule != NULL;
    verdict.limits_operations = search.denies_operations || policy_reads_graphql_messages(selected);
    return verdict;
}

bool request_verdict_is_worse(const struct request_verdict *verdict,
                              const struct request_verdict *than)
{
    return !verdict->pass ||
           (than->reason == REQUEST_ALLOWED && verdict->reason != REQUEST_ALLOWED);
}

static struct request_verdict
judge_by_rules(const struct gates *gates, const struct gate_call *call, struct gate_question asked)
{
    const struct target *target = asked.target;
    struct request_search search = {.routes = {gates, call, .visit = take_route}, .asked = asked};
    struct request_verdict kept = judge_reading(search, target->path);
    if (!kept.pass || !kept.selected || !target->decoded.len ||
        (kept.selected->allow_encoded_slash && target->only_slashes_encoded))
        return kept;
    struct request_verdict decoded = judge_reading(search, target->decoded);
    decoded.by_decoded_path = true;
    kept.limits_refs = decoded.limits_refs = kept.limits_refs || decoded.limits_refs;
    kept.sidesteps_socket = decoded.sidesteps_socket |= kept.sidesteps_socket;
    kept.sidesteps = decoded.sidesteps = kept.sidesteps ?: decoded.sidesteps;
    kept.limits_operations = decoded.limits_operations =
        kept.limits_operations || decoded.limits_operations;
    return request_verdict_is_worse(&decoded, &kept) ? decoded : kept;
}

static struct request_verdict judge(const struct gates *gates, const struct gate_call *call,
                                    struct gate_question asked)
{
    struct request_verdict verdict = judge_by_rules(gates, call, asked);
    const struct policy_denial *denial =
        overrides_deny_request(gates, call, asked.method, asked.target);
    if (!denial || !verdict.rule)
        return verdict;
    return (struct request_verdict){REQUEST_DENY_RULE, .rule = verdict.rule, .denial = denial,
                                    .selected = verdict.selected};
}

struct request_verdict gate_request(const struct gates *gates, const struct gate_call *call,
                                    struct str method, const struct target *target)
{
    return judge(gates, call, (struct gate_question){.method = method, .target = target});
}

struct request_verdict gate_content(const struct gates *gates, const struct gate_call *call,
                                    struct str method, const struct target *target,
                                    const struct request_content *content)
{
    struct gate_question asked = {.method = method, .target = target, .content = content};
    struct request_verdict verdict = judge(gates, call, asked);
    if (!verdict.pass || content->carrier != CARRIER_TEXT)
        return verdict;
    asked.content = &(const struct request_content){.carrier = CARRIER_UPGRADE};
    struct request_verdict upgrade = judge(gates, call, asked);
    return request_verdict_is_worse(&upgrade, &verdict) ? upgrade : verdict;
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
        [REQUEST_BAD_REVISION] = "not permitted by policy: its MCP revision is not listed",
    };
    bool decoded = verdict->by_decoded_path;
    err_set(why, "%.*s %.*s %s%s%.*s", STR_ARG(str_head(method, 64)),
            STR_ARG(str_head(target->path, SHOWN_MAX)), outcomes[verdict->reason],
            decoded ? ", as a server may read it as " : "",
            STR_ARG(str_head(target->decoded, decoded ? SHOWN_MAX : 0)));
    if (verdict->denial)
        err_set(why, "%s: %s", why->text, overrides_reason(verdict->denial));
}
