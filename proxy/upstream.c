#include "proxy/upstream.h"

#include "base/mem.h"
#include "net/passage.h"

static void wake(struct upstream *upstream)
{
    upstream->waker.wake(upstream->waker.owner);
}

void upstream_set_waker(struct upstream *upstream, struct waker waker)
{
    upstream->waker = waker;
    if (upstream->stream)
        stream_on_ready(upstream->stream, waker.wake, waker.owner);
}

static void handshake_timed_out(struct timer *timer)
{
    struct upstream *upstream = CONTAINER_OF(timer, struct upstream, timer);
    if (stream_established(upstream->stream) != STREAM_AGAIN)
        return;
    upstream->error = mem_cstr(STR("the TLS handshake timed out"));
    wake(upstream);
}

static void start_tls(struct upstream *upstream)
{
    struct proxy *proxy = upstream->proxy;
    upstream->stream = tls_connect(proxy->tls_client, upstream->stream, host_str(&upstream->host),
                                   upstream->port, upstream->protocols);
    upstream_set_waker(upstream, upstream->waker);
    upstream->timer.fire = handshake_timed_out;
    timer_start(proxy->loop, &upstream->timer, PROXY_HANDSHAKE_MS);
}

static void dialled(void *owner, struct stream *stream, const struct address *address,
                    const char *error)
{
    struct upstream *upstream = owner;
    upstream->passage = NULL;
    if (stream) {
        upstream->stream = stream;
        upstream->address = *address;
        upstream_set_waker(upstream, upstream->waker);
        if (upstream->secure)
            start_tls(upstream);
    } else {
        upstream->error = mem_cstr(str_from(error));
    }
    wake(upstream);
}

struct upstream *upstream_open(const struct route *route)
{
    struct upstream *upstream = NEW(struct upstream);
    upstream->proxy = route->proxy;
    upstream->waker = route->waker;
    upstream->host = route->host;
    upstream->port = route->port;
    struct passage_request request = {
        .loop = route->proxy->loop,
        .resolver = route->proxy->resolver,
        .tls = route->proxy->tls_client,
        .to = route_destination(route),
        .timeout_ms = PROXY_HANDSHAKE_MS,
    };
    request.proxy = company_choose(route->proxy->company, &request.to);
    upstream->passage = passage_start(&request, dialled, upstream);
    return upstream;
}

void upstream_secure(struct upstream *upstream, struct str protocols)
{
    upstream->secure = true;
    upstream->established = false;
    upstream->protocols = protocols.len > 0 ? mem_cstr(protocols) : NULL;
    if (upstream->stream)
        start_tls(upstream);
}

enum stream_status upstream_status(struct upstream *upstream)
{
    if (upstream->established)
        return STREAM_OK;
    if (upstream->error)
        return STREAM_FAILED;
    if (!upstream->stream)
        return STREAM_AGAIN;
    enum stream_status status = stream_established(upstream->stream);
    if (status != STREAM_AGAIN)
        timer_stop(upstream->proxy->loop, &upstream->timer);
    upstream->established = status == STREAM_OK;
    return status;
}

void upstream_blame(const struct upstream *upstream, struct route *route)
{
    struct err *why = &route->proxy->err;
    err_set(why, "upstream %s:%u is unreachable: %s", upstream->host.name, upstream->port,
            upstream->error ? upstream->error : stream_error(upstream->stream));
    route_refuse(route, REFUSAL_UPSTREAM, why->text);
}

bool upstream_has_destination(const struct upstream *upstream, const struct route *route)
{
    return upstream->port == route->port && host_equal(&upstream->host, &route->host);
}

bool upstream_serves(const struct upstream *upstream, const struct route *route)
{
    return upstream_has_destination(upstream, route) && upstream->secure == route->secure &&
           (!upstream->stream || route_has_address(route, &upstream->address));
}

bool upstream_is_quiet(struct upstream *upstream)
{
    struct str unexpected;
    return !upstream->used || stream_read(upstream->stream, &unexpected) == STREAM_AGAIN;
}

struct upstream *upstream_reuse(const struct route *route, uint64_t max_idle_ms, bool prefers_http2)
{
    struct proxy *proxy = route->proxy;
    for (struct list_link *link = proxy->idle_upstreams.last; link; link = link->previous) {
        struct upstream *upstream = CONTAINER_OF(link, struct upstream, link);
        if (proxy->loop->now - upstream->pooled_at > max_idle_ms)
            break;
        bool declined_http2 = str_starts(str_from(upstream->protocols), STR("h2"));
        if (!upstream_serves(upstream, route) || (prefers_http2 && !declined_http2))
            continue;
        list_remove(&proxy->idle_upstreams, link);
        timer_stop(proxy->loop, &upstream->timer);
        upstream_set_waker(upstream, route->waker);
        return upstream;
    }
    return NULL;
}

bool upstream_is_pooled(const struct route *route)
{
    LIST_EACH(upstream, &route->proxy->idle_upstreams, struct upstream, link)
        if (upstream_has_destination(upstream, route))
            return true;
    return upstream_has_http2(route);
}

static void stirred_in_pool(void *owner)
{
    if (!upstream_is_quiet(owner))
        upstream_close(owner);
}

static void idled_out(struct timer *timer)
{
    upstream_close(CONTAINER_OF(timer, struct upstream, timer));
}

void upstream_release(struct upstream *upstream)
{
    if (!upstream->used || upstream->personal || upstream->is_stream ||
        !upstream_is_quiet(upstream)) {
        upstream_close(upstream);
        return;
    }
    struct proxy *proxy = upstream->proxy;
    if (proxy->idle_upstreams.count == UPSTREAM_POOL_MAX)
        upstream_close(LIST_ITEM(proxy->idle_upstreams.first, struct upstream, link));
    list_append(&proxy->idle_upstreams, &upstream->link);
    upstream_set_waker(upstream, (struct waker){stirred_in_pool, upstream});
    upstream->pooled_at = proxy->loop->now;
    upstream->timer.fire = idled_out;
    timer_start(proxy->loop, &upstream->timer, UPSTREAM_IDLE_MS);
}

struct stream *upstream_detach(struct upstream *upstream)
{
    struct stream *stream = upstream->stream;
    list_remove(&upstream->proxy->idle_upstreams, &upstream->link);
    timer_stop(upstream->proxy->loop, &upstream->timer);
    passage_cancel(upstream->passage);
    free(upstream->protocols);
    free(upstream->error);
    free(upstream);
    return stream;
}

void upstream_close(struct upstream *upstream)
{
    stream_close(upstream_detach(upstream));
}

void upstream_abort(struct upstream *upstream)
{
    stream_abort(upstream_detach(upstream));
}

void upstream_empty_pool(struct proxy *proxy)
{
    LIST_EACH(upstream, &proxy->idle_upstreams, struct upstream, link)
        upstream_abort(upstream);
    upstream_close_http2(proxy);
}
