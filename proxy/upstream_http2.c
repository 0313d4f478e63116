/* HTTP/2 connections to servers, each shared by as many requests as it will take. */
#include "proxy/upstream.h"

struct carrier {
    struct http2_owner owner;
    struct http2 *session;
    struct upstream *upstream; /* says where it leads; its stream is the session's */
    struct timer idle;
    struct list_link link;
};

static void forget(struct http2_owner *owner)
{
    struct carrier *carrier = CONTAINER_OF(owner, struct carrier, owner);
    struct proxy *proxy = carrier->upstream->proxy;
    list_remove(&proxy->carriers, &carrier->link);
    timer_stop(proxy->loop, &carrier->idle);
    (void)upstream_detach(carrier->upstream);
    free(carrier);
}

static void close_carrier(struct carrier *carrier)
{
    http2_close(carrier->session);
    forget(&carrier->owner);
}

static void check_idleness(struct timer *timer)
{
    struct carrier *carrier = CONTAINER_OF(timer, struct carrier, idle);
    if (http2_is_idle(carrier->session))
        close_carrier(carrier);
    else
        timer_start(carrier->upstream->proxy->loop, timer, UPSTREAM_IDLE_MS);
}

static struct upstream *open_stream(struct carrier *carrier, const struct route *route)
{
    struct upstream *upstream = NEW(struct upstream);
    upstream->proxy = route->proxy;
    upstream->host = route->host;
    upstream->port = route->port;
    upstream->address = carrier->upstream->address;
    upstream->secure = route->secure;
    upstream->is_stream = upstream->established = true;
    upstream->stream = http2_open(carrier->session);
    upstream_set_waker(upstream, route->waker);
    timer_start(route->proxy->loop, &carrier->idle, UPSTREAM_IDLE_MS);
    return upstream;
}

static void close_an_idle_one(struct proxy *proxy)
{
    LIST_EACH(carrier, &proxy->carriers, struct carrier, link)
        if (http2_is_idle(carrier->session)) {
            close_carrier(carrier);
            return;
        }
}

struct upstream *upstream_start_http2(struct upstream *upstream, const struct route *route)
{
    struct proxy *proxy = route->proxy;
    if (proxy->carriers.count >= UPSTREAM_POOL_MAX)
        close_an_idle_one(proxy);
    struct carrier *carrier = NEW(struct carrier);
    carrier->owner.ended = forget;
    carrier->idle.fire = check_idleness;
    carrier->upstream = upstream;
    carrier->session = http2_connect(upstream->stream, upstream->secure, &carrier->owner);
    list_append(&proxy->carriers, &carrier->link);
    return open_stream(carrier, route);
}

struct upstream *upstream_share_http2(const struct route *route, bool if_no_other)
{
    LIST_EACH(carrier, &route->proxy->carriers, struct carrier, link)
        if ((!if_no_other || carrier->upstream->only_http2) &&
            upstream_serves(carrier->upstream, route) && http2_has_room(carrier->session)) {
            struct upstream *upstream = open_stream(carrier, route);
            upstream->used = true;
            return upstream;
        }
    return NULL;
}

bool upstream_has_http2(const struct route *route)
{
    LIST_EACH(carrier, &route->proxy->carriers, struct carrier, link)
        if (upstream_has_destination(carrier->upstream, route))
            return true;
    return false;
}

bool upstream_http2_is_sending(const struct proxy *proxy)
{
    LIST_EACH(carrier, &proxy->carriers, struct carrier, link)
        if (http2_is_sending(carrier->session))
            return true;
    return false;
}

void upstream_close_http2(struct proxy *proxy)
{
    LIST_EACH(carrier, &proxy->carriers, struct carrier, link)
        close_carrier(carrier);
}
