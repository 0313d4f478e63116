/* A route's side of reporting a denial and waiting for its verdict. */
#include "proxy/route.h"

static bool is_curable(const struct route *route, const struct msg_denial *denial)
{
    const struct host *host = &route->host;
    if (denial->binary.len == 0 || route->origin->witness)
        return false;
    return denial->kind == DENIAL_EXECUTABLE ||
           !(host_is_door(host) ||
             (host->is_address && address_classify(&host->address) > ADDRESS_PRIVATE));
}

bool route_appeal(struct route *route, struct msg_denial denial)
{
    struct proxy_advisor *advisor = route->proxy->advisor;
    if (denial.binary.len == 0 && route->origin->depth > 0)
        denial.binary = route->origin->paths[0];
    denial.host = host_str(&route->host);
    denial.port = route->port;
    if (!advisor || advisor->blocked || !route->asking || !is_curable(route, &denial))
        return false;

    bool has_stream = route->waker.wake != NULL;
    /* A connect() is never held: it succeeds, and its stream makes the appeal. */
    route->waiting = (!has_stream && advisor->would_hold(advisor)) ||
                     advisor->denied(advisor, &denial, has_stream ? &route->appeal : NULL);
    struct err *why = &route->proxy->err;
    if (!route->waiting && route->appeal.remark.len > 0)
        err_set(why, "%s; %.*s", why->text, STR_ARG(buf_str(&route->appeal.remark)));
    return route->waiting;
}

void route_end_call(struct route *route)
{
    struct appeal *appeal = &route->appeal;
    route->asking = false;
    if (appeal->state == APPEAL_NONE)
        return;
    route->proxy->advisor->withdraw(route->proxy->advisor, appeal);
    buf_free(&appeal->remark);
    *appeal = (struct appeal){.waker = route->waker};
}

void route_give_up(struct route *route)
{
    route->proxy->advisor->withdraw(route->proxy->advisor, &route->appeal);
    route->appeal.state = APPEAL_OVER;
    buf_add(&route->appeal.remark, STR("the client left before its draft was decided"));
}
