#include "proxy/route.h"

#include "net/passage.h"

enum { ADDRESS_LIFETIME_MS = 30 * 1000 };

static void stop_waiting(struct route *route)
{
    pin_wait_cancel(&route->pin_wait);
    lookup_cancel(route->lookup);
    route->lookup = NULL;
}

static void forget_addresses(struct route *route)
{
    free(route->unresolved);
    route->unresolved = NULL;
    route->address_count = 0;
}

static void start_over(struct route *route)
{
    stop_waiting(route);
    route->stage = ROUTE_UNJUDGED;
    route->verdict = (struct connect_verdict){0};
}

void route_init(struct route *route, struct proxy *proxy, const struct origin *origin,
                struct waker waker)
{
    route->proxy = proxy;
    route->origin = origin;
    route->waker = waker;
    route->pin_wait.waker = waker;
    route->appeal.waker = waker;
}

static void set_addresses(struct route *route, const struct address *addresses, size_t count)
{
    route->address_count = size_min(count, ARRAY_LEN(route->addresses));
    memcpy(route->addresses, addresses, route->address_count * sizeof *addresses);
    route->resolved_at = route->proxy->loop->now;
}

void route_branch(struct route *route, const struct route *from, struct waker waker)
{
    route_init(route, from->proxy, from->origin, waker);
    route->host = from->host;
    route->port = from->port;
    route->tunnel = from->tunnel;
    route->secure = from->secure;
    route->local = from->local;
    route->announced = from->announced;
    route->asking = from->asking;

    set_addresses(route, from->addresses, from->address_count);
    route->unresolved = from->unresolved ? mem_cstr(str_from(from->unresolved)) : NULL;
    route->resolved_at = from->resolved_at;

    /* Steps that are under way are the other's own: this one starts them anew. */
    if (from->stage != ROUTE_OPEN && from->stage != ROUTE_REFUSED)
        return;
    route->stage = from->stage;
    route->verdict = from->verdict;
    if (from->stage == ROUTE_REFUSED)
        refusal_copy(&route->refusal, &from->refusal);
}

void route_free(struct route *route)
{
    stop_waiting(route);
    route_end_call(route);
    forget_addresses(route);
    refusal_free(&route->refusal);
}

void route_aim(struct route *route, const struct host *host, uint16_t port)
{
    route->asking = true;
    if (route->port == port && host_equal(&route->host, host))
        return;
    start_over(route);
    route->host = *host;
    route->port = port;
    route->announced = false;
    route->local = route->proxy->advisor && str_eq(host_str(host), STR(ADVISOR_HOST));
    forget_addresses(route);
}

void route_reconsider(struct route *route)
{
    bool refused = route->stage == ROUTE_REFUSED;
    start_over(route);
    if (refused)
        route->stage = ROUTE_REFUSED;
}

void route_freshen(struct route *route)
{
    if (route->stage != ROUTE_OPEN ||
        route->proxy->loop->now - route->resolved_at < ADDRESS_LIFETIME_MS)
        return;
    forget_addresses(route);
    route->stage = ROUTE_RESOLVING;
}

void route_refuse(struct route *route, enum refusal_kind kind, const char *reason)
{
    if (route->stage == ROUTE_REFUSED)
        return;
    struct decision decision = {.refusal = kind, .reason = reason};
    if (kind != REFUSAL_POLICY && kind != REFUSAL_ADDRESS && kind != REFUSAL_UPSTREAM)
        decision.rule = route_rule(route);
    stop_waiting(route);
    route->stage = ROUTE_REFUSED;
    decision_refuse(route, &decision, &route->refusal);
}

static bool is_reachable(struct route *route, const struct reach_verdict *verdict)
{
    if (verdict->reason == REACH_ALLOWED)
        return true;
    struct gate_call call = route_call(route);
    gate_reach_why(&call, verdict, &route->proxy->err);
    struct msg_denial denial = {.kind = DENIAL_ADDRESS, .address = verdict->address};
    if (verdict->reason != REACH_PRIVATE || !route_appeal(route, denial))
        route_refuse(route, REFUSAL_ADDRESS, route->proxy->err.text);
    return false;
}

static void judge(struct route *route)
{
    struct proxy *proxy = route->proxy;
    if (route->local) {
        route->verdict = (struct connect_verdict){.reason = CONNECT_ALLOWED, .mode = GATE_INSPECT};
        route->stage = ROUTE_OPEN;
        return;
    }
    struct gate_call call = route_call(route);
    route->verdict = gate_connect(proxy->gates, &call);
    if (route->verdict.reason != CONNECT_ALLOWED) {
        if (proxy->advisor && proxy->advisor->blocked)
            err_set(&proxy->err, "%s", proxy->advisor->blocked);
        else
            gate_connect_why(&call, &route->verdict, &proxy->err);
        if (route->verdict.denial ||
            !route_appeal(route, (struct msg_denial){.kind = DENIAL_CONNECTION}))
            route_refuse(route, REFUSAL_POLICY, proxy->err.text);
        return;
    }
    struct reach_verdict reach = gate_destination(&call, &route->verdict);
    if (is_reachable(route, &reach))
        route->stage = ROUTE_PINNING;
}

static void check_pins(struct route *route, struct pin_wait *wait)
{
    struct proxy *proxy = route->proxy;
    uint64_t links = route->origin->witness ? 0 : route->verdict.matched;
    enum outcome outcome;
    while ((outcome = pins_check(proxy->pins, route->origin, links, wait, &proxy->err)) ==
           OUTCOME_REFUSED) {
        struct msg_denial denial = {.kind = DENIAL_EXECUTABLE};
        bool changed =
            pins_take_changed(proxy->pins, route->origin, &links, &denial.binary, &denial.digest);
        struct proxy_advisor *advisor = proxy->advisor;
        if (changed && advisor && advisor->approves(advisor, denial.binary, &denial.digest))
            continue;
        if (!changed || !route_appeal(route, denial))
            route_refuse(route, REFUSAL_POLICY, proxy->err.text);
        return;
    }
    if (outcome == OUTCOME_READY)
        route->stage = ROUTE_RESOLVING;
}

static void take_evident_addresses(struct route *route)
{
    if (route->verdict.door) {
        struct address loopback[] = {address_from_v4(INADDR_LOOPBACK), {.bytes[15] = 1}};
        set_addresses(route, loopback, ARRAY_LEN(loopback));
    } else if (route->host.is_address) {
        set_addresses(route, &route->host.address, 1);
    }
}

static bool check_addresses(struct route *route)
{
    struct gate_call call = route_call(route);
    for (size_t i = 0; i < route->address_count; i++) {
        const struct address *address = &route->addresses[i];
        bool own = resolver_is_own_address(route->proxy->resolver, address);
        struct reach_verdict reach = gate_address(&call, &route->verdict, address, own);
        if (!is_reachable(route, &reach))
            return false;
    }
    return true;
}

static void resolved(void *owner, const struct address *addresses, size_t count, const char *error)
{
    struct route *route = owner;
    route->lookup = NULL;
    if (count > 0)
        set_addresses(route, addresses, count);
    else
        route->unresolved = mem_cstr(str_from(error));
    route->resolved_at = route->proxy->loop->now;
    route->waker.wake(route->waker.owner);
}

/* Behind some company proxies, no outside name resolves. */
static bool may_go_by_name(struct route *route)
{
    struct destination to = route_destination(route);
    const struct company_proxy *company = company_choose(route->proxy->company, &to);
    const char *remedy = company ? "; " PASSAGE_NAME_REMEDY : "";
    if (company && company->by_name) {
        if (!route->verdict.endpoint->allowed_ips.count)
            return true;
        remedy = "; allowed_ips cannot be checked without an address, so remove it";
    }
    struct err *why = &route->proxy->err;
    err_set(why, "DNS resolution failed for %s:%u: %s%s", route->host.name, route->port,
            route->unresolved, remedy);
    route_refuse(route, REFUSAL_UPSTREAM, why->text);
    return false;
}

static void resolve(struct route *route)
{
    take_evident_addresses(route);
    if (route->address_count == 0 && !route->unresolved) {
        if (!route->lookup)
            route->lookup =
                resolver_lookup(route->proxy->resolver, host_str(&route->host), resolved, route);
        return;
    }
    if (route->unresolved ? !may_go_by_name(route) : !check_addresses(route))
        return;
    route->stage = ROUTE_OPEN;
    if (!route->announced)
        decision_log(route, &(struct decision){.rule = route_rule(route)});
    route->announced = true;
}

enum outcome route_advance(struct route *route)
{
    route->waiting = false;
    if (route->stage == ROUTE_UNJUDGED)
        judge(route);
    if (route->stage == ROUTE_PINNING)
        check_pins(route, &route->pin_wait);
    if (route->stage == ROUTE_RESOLVING)
        resolve(route);
    if (route->stage == ROUTE_OPEN)
        return OUTCOME_READY;
    return route->stage == ROUTE_REFUSED ? OUTCOME_REFUSED : OUTCOME_WAIT;
}

bool route_is_possible(struct route *route)
{
    if (route->stage == ROUTE_UNJUDGED)
        judge(route);
    if (route->stage == ROUTE_PINNING)
        check_pins(route, NULL);
    if (route->stage == ROUTE_REFUSED || route->waiting)
        return route->waiting;
    take_evident_addresses(route);
    return check_addresses(route) || route->waiting;
}

bool route_has_address(const struct route *route, const struct address *address)
{
    for (size_t i = 0; i < route->address_count; i++)
        if (address_eq(&route->addresses[i], address))
            return true;
    return route->unresolved && address_eq(address, &(struct address){0});
}

struct destination route_destination(const struct route *route)
{
    return (struct destination){
        .host = host_str(&route->host),
        .port = route->port,
        .plain = !route->secure && (!route->tunnel || route->port == 80),
        .addresses = route->addresses,
        .address_count = route->address_count,
    };
}

struct gate_call route_call(const struct route *route)
{
    return (struct gate_call){
        .chain = route->origin->paths,
        .chain_length = route->origin->depth,
        .host = &route->host,
        .port = route->port,
    };
}

struct str route_rule(const struct route *route)
{
    const struct connect_verdict *verdict = &route->verdict;
    return verdict->reason == CONNECT_ALLOWED && verdict->rule ? verdict->rule->key : STR("");
}

void route_authority(const struct route *route, struct buf *out)
{
    struct event target = {.class = EVENT_NET, .host = host_str(&route->host), .port = route->port};
    event_format_target(&target, out);
}
