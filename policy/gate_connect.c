/* Gate one, and the address check that follows it. */
#include "policy/routes.h"

struct connect_search {
    struct route_search routes;
    struct clause first;
    struct connect_verdict verdict;
    bool inspects;
};

static void take_route(struct route_search *routes, const struct route *route)
{
    struct connect_search *search = CONTAINER_OF(routes, struct connect_search, routes);
    clause_keep_first(&search->first, &route->first);
    search->inspects |= route->inspects;
    search->verdict.matched |= 1ULL << routes->member;
    search->verdict.door |= route->door;
    search->verdict.reaches_private |= route->reaches_private;
    search->verdict.reaches_control_ports |= route->reaches_control_ports;
}

static struct connect_verdict nearest_miss(const struct route_search *routes)
{
    const struct clause *miss = routes->site.rule ? &routes->site : &routes->host;
    struct connect_verdict verdict = {CONNECT_NO_HOST, .rule = miss->rule,
                                      .endpoint = miss->endpoint};
    if (miss->rule)
        verdict.reason = routes->site.rule ? CONNECT_NO_BINARY : CONNECT_NO_PORT;
    return verdict;
}

struct connect_verdict gate_connect(const struct gates *gates, const struct gate_call *call)
{
    struct connect_search search = {.routes = {gates, call, .visit = take_route}};
    routes_find(&search.routes);
    if (!search.first.rule) {
        struct connect_verdict denied = {0};
        overrides_connect(gates, call, &denied);
        return denied.denial ? denied : nearest_miss(&search.routes);
    }

    struct connect_verdict verdict = search.verdict;
    verdict.rule = search.first.rule;
    verdict.endpoint = search.first.endpoint;
    verdict.trusted = gates->trusted;
    verdict.door = verdict.door && host_is_door(call->host);
    /* Loading made sure that all matching endpoints agree on tls, tcp and allowed_ips. */
    if (verdict.endpoint->tls == POLICY_TLS_SKIP || verdict.endpoint->protocol == PROTOCOL_TCP)
        verdict.mode = GATE_RAW;
    else
        verdict.mode = search.inspects ? GATE_INSPECT : GATE_TERMINATE;
    overrides_connect(gates, call, &verdict);
    return verdict;
}

bool is_control_port(uint16_t port)
{
    return port == 2379 || port == 2380 || port == 6443 || port == 10250 || port == 10255;
}

static enum reach_reason judge_destination(const struct gate_call *call,
                                           const struct connect_verdict *allowed)
{
    if (allowed->reason != CONNECT_ALLOWED)
        return REACH_NOT_LISTED;
    if (!allowed->door && host_is_door(call->host))
        return REACH_DOOR_SHUT;
    if (is_control_port(call->port) && (allowed->door || !allowed->reaches_control_ports))
        return REACH_CONTROL_PORT;
    FOR_EACH(entry, allowed->endpoint->allowed_ips)
        if (!entry->usable && !allowed->door)
            return REACH_BAD_RANGE;
    return REACH_ALLOWED;
}

struct reach_verdict gate_destination(const struct gate_call *call,
                                      const struct connect_verdict *allowed)
{
    return (struct reach_verdict){.reason = judge_destination(call, allowed)};
}

bool endpoint_admits(const struct policy_endpoint *endpoint, const struct address *address)
{
    FOR_EACH(entry, endpoint->allowed_ips)
        if (address_range_has(&entry->range, address))
            return true;
    return !endpoint->allowed_ips.count;
}

static enum reach_reason judge_address(const struct connect_verdict *allowed,
                                       const struct reach_verdict *found)
{
    if (allowed->door) {
        const struct address v4 = address_from_v4(INADDR_LOOPBACK), v6 = {{[15] = 1}};
        bool loopback = address_eq(&found->address, &v4) || address_eq(&found->address, &v6);
        return loopback ? REACH_ALLOWED : REACH_CLOSED;
    }
    if (found->class > ADDRESS_PRIVATE)
        return REACH_CLOSED;
    if (!endpoint_admits(allowed->endpoint, &found->address))
        return REACH_NOT_LISTED;
    bool open = found->class == ADDRESS_PUBLIC || allowed->reaches_private ||
                address_ranges_have(&allowed->trusted, &found->address);
    return open ? REACH_ALLOWED : REACH_PRIVATE;
}

struct reach_verdict gate_address(const struct gate_call *call,
                                  const struct connect_verdict *allowed,
                                  const struct address *address, bool own)
{
    struct reach_verdict verdict = {judge_destination(call, allowed), address_classify(address),
                                    *address};
    if (own && verdict.class == ADDRESS_PUBLIC)
        verdict.class = ADDRESS_PRIVATE;
    if (verdict.reason == REACH_ALLOWED)
        verdict.reason = judge_address(allowed, &verdict);
    if ((verdict.reason == REACH_ALLOWED || verdict.reason == REACH_PRIVATE) &&
        allowed->overridden_by && !allowed->door && !call->host->is_address &&
        overrides_deny_address(allowed->overridden_by, call, address, own))
        verdict.reason = REACH_DENIED;
    /* One rule may open the port and another the address, but no rule opens both. */
    if (verdict.reason == REACH_ALLOWED && verdict.class != ADDRESS_PUBLIC &&
        is_control_port(call->port))
        verdict.reason = REACH_CONTROL_PORT;
    return verdict;
}

/* Nobody can edit a provider's rule. */
static const char *place_to_widen(const struct policy_rule *rule)
{
    return str_starts(rule->key, STR(PROVIDER_PREFIX))
               ? "a rule of your own, or to the profile behind"
               : "rule";
}

void gate_connect_why(const struct gate_call *call, const struct connect_verdict *verdict,
                      struct err *why)
{
    const char *host = call->host->name;
    struct str binary =
        call->chain_length && call->chain[0].len ? call->chain[0] : STR("(unknown)");
    switch (verdict->reason) {
    case CONNECT_ALLOWED:
        err_set(why, "allowed by rule '%s'", verdict->rule->key.ptr);
        break;
    case CONNECT_DENIED:
        err_set(why, "%s:%u is denied: %s", host, call->port, overrides_reason(verdict->denial));
        break;
    case CONNECT_NO_HOST:
        err_set(why, "host %s is not in the policy; add an endpoint for it", host);
        break;
    case CONNECT_NO_PORT:
        err_set(why, "port %u is not allowed for %s; add it to %s '%s'", call->port, host,
                place_to_widen(verdict->rule), verdict->rule->key.ptr);
        break;
    case CONNECT_NO_BINARY:
        err_set(why, "binary %.*s is not allowed to reach %s:%u; add it to %s '%s'",
                STR_ARG(str_head(binary, 512)), host, call->port, place_to_widen(verdict->rule),
                verdict->rule->key.ptr);
        break;
    }
}

void gate_reach_why(const struct gate_call *call, const struct reach_verdict *verdict,
                    struct err *why)
{
    const char *host = call->host->name;
    char text[ADDRESS_TEXT_SIZE];
    const char *address = address_format(&verdict->address, text);
    switch (verdict->reason) {
    case REACH_ALLOWED:
        err_set(why, "%s may be reached", host);
        break;
    case REACH_CLOSED:
        err_set(why, "%s resolves to always-blocked address %s (%s)%s", host, address,
                address_class_name(verdict->class),
                verdict->class == ADDRESS_LOOPBACK
                    ? "; for a service on the host, use host.openshell.internal"
                    : "");
        break;
    case REACH_PRIVATE:
        err_set(why,
                "%s resolves to internal address %s; write a rule by hand with its exact name "
                "or allowed_ips, or list its range in the setting trusted_private_ranges",
                host, address);
        break;
    case REACH_NOT_LISTED:
        err_set(why, "%s resolves to %s which is not in allowed_ips; add it there", host, address);
        break;
    case REACH_BAD_RANGE:
        err_set(why,
                "allowed_ips for %s has a malformed or always-blocked range; 'ultari policy "
                "validate' shows which",
                host);
        break;
    case REACH_DENIED:
        err_set(why, "%s resolves to %s, which the policy denies; list that address itself", host,
                address);
        break;
    case REACH_CONTROL_PORT:
        err_set(why, "port %u is a blocked control-plane port", call->port);
        break;
    case REACH_DOOR_SHUT:
        err_set(why,
                "%s is the host's loopback; only a hand-written rule with that exact name "
                "opens it",
                host);
        break;
    }
}
