#include "proxy/client.h"

#include "base/mem.h"
#include "proxy/grpc.h"

/* How much input is buffered in the search for its end. */
enum { LOOK_AHEAD_BYTES = 128 << 10 };

static void timer_fired(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, timer);
    client->overdue = true;
    client_wake(client);
}

static void stalled(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, stall);
    client_drop_upstream(client, upstream_abort);
    client_abort(client);
    client_wake(client);
}

static struct client *enlist(struct proxy *proxy, struct stream *stream, struct origin *origin)
{
    struct client *client = NEW(struct client);
    client->proxy = proxy;
    client->origin = origin;
    client->stream = stream;
    client->upstream_head.secret = true;
    client->timer.fire = timer_fired;
    client->stall.fire = stalled;
    stream_on_ready(stream, client_wake, client);
    list_append(&proxy->clients, &client->link);
    return client;
}

struct client *client_new(struct proxy *proxy, struct stream *stream, struct origin *origin)
{
    struct client *client = enlist(proxy, stream, origin);
    route_init(&client->route, proxy, client->origin, (struct waker){client_wake, client});
    return client;
}

struct client *client_branch(struct client *client, struct stream *stream)
{
    struct client *branch = enlist(client->proxy, stream, origin_retain(client->origin));
    route_branch(&branch->route, &client->route, (struct waker){client_wake, branch});
    return branch;
}

bool client_has_room(struct route *route, size_t connections)
{
    if (connections + streams_undelivered() <= PROXY_MAX_CONNECTIONS)
        return true;
    struct err *why = &route->proxy->err;
    err_set(why, "the sandbox has %d connections open; close some", PROXY_MAX_CONNECTIONS);
    route_refuse(route, REFUSAL_BUSY, why->text);
    return false;
}

static void client_free(struct client *client)
{
    list_remove(&client->proxy->clients, &client->link);
    multiplex_free(client);
    local_free(client);
    websocket_free(client);
    route_free(&client->route);
    origin_free(client->origin);
    request_free(&client->request);
    buf_free(&client->upstream_head);
    free(client);
}

static bool step(struct client *client)
{
    switch (client->state) {
    case CLIENT_SOCKS:
        return socks_negotiate(client);
    case CLIENT_ADMITTING:
        return tunnel_admit(client);
    case CLIENT_SNIFFING:
        return tunnel_sniff(client);
    case CLIENT_JOINING:
        return tunnel_join(client);
    case CLIENT_RELAYING:
        return tunnel_watch_relay(client);
    case CLIENT_REQUEST:
        return client->is_lane && client->served ? lane_park(client)
                                                 : exchange_read_request(client);
    case CLIENT_INSPECTING:
        return exchange_inspect(client);
    case CLIENT_DRAINING:
        return exchange_drain(client);
    case CLIENT_HOLDING:
        return exchange_hold(client);
    case CLIENT_CONNECTING:
        return exchange_connect(client);
    case CLIENT_FORWARDING:
        return exchange_forward(client);
    case CLIENT_WEBSOCKET:
        return websocket_carry(client);
    case CLIENT_LOCAL:
        return local_serve(client);
    case CLIENT_MULTIPLEXING:
        return multiplex_watch(client);
    case CLIENT_PARKED:
        return client->overdue && client_close(client);
    case CLIENT_GONE:
        break;
    }
    return false;
}

bool client_has_left(struct client *client)
{
    struct str input = {0};
    enum stream_status status = STREAM_OK;
    while (status == STREAM_OK && input.len < LOOK_AHEAD_BYTES)
        status = stream_read_more(client->stream, input.len, &input);
    return status != STREAM_OK && status != STREAM_AGAIN;
}

/* An approval must not send what the client gave up on minutes before. */
static bool abandon_hold(struct client *client)
{
    struct route *route = &client->route;
    if (client->state == CLIENT_GONE || route->appeal.state != APPEAL_HELD ||
        !client_has_left(client))
        return false;
    route_give_up(route);
    return true;
}

/* A side that reads nothing until it has written all would wait for a lost one for ever. */
static void watch_for_stall(struct client *client)
{
    if (client->state != CLIENT_FORWARDING && client->state != CLIENT_WEBSOCKET)
        return;
    struct stream *server = client->upstream->stream;
    bool uploads = client->state == CLIENT_WEBSOCKET || !client->exchange.upload.done;
    if (relay_writes_to_the_dead(server, client->stream) ||
        (uploads && relay_writes_to_the_dead(client->stream, server)))
        timer_start(client->proxy->loop, &client->stall, RELAY_STALL_MS);
}

void client_wake(void *owner)
{
    struct client *client = owner;
    while (step(client) || abandon_hold(client))
        continue;
    watch_for_stall(client);
    if (client->is_lane)
        lane_settle(client);
    if (client->state == CLIENT_GONE)
        client_free(client);
}

void client_reconsider(struct client *client)
{
    route_reconsider(&client->route);
    bool under_way = client->state == CLIENT_HOLDING || client->state == CLIENT_CONNECTING ||
                     client->state == CLIENT_FORWARDING;
    bool sent = client->state == CLIENT_FORWARDING && client->exchange.upload.done;
    if (under_way && !request_still_passes(&client->request, &client->route, sent))
        exchange_refuse(client, client->request.refusal);
    if (client->state == CLIENT_WEBSOCKET)
        websocket_reconsider(client);
    /* An upgraded connection was opened with the keys of its last request. */
    bool upgraded = client->state == CLIENT_JOINING || client->state == CLIENT_RELAYING;
    if (upgraded && !swap_is_still_allowed(&client->request.swap))
        exchange_refuse_keys(client);
    client_wake(client);
}

bool client_is_delivering(const struct client *client)
{
    if (client->state == CLIENT_RELAYING)
        return relay_is_carrying(client->relay);
    if (client->state == CLIENT_WEBSOCKET)
        return websocket_is_delivering(client);
    if (client->state != CLIENT_FORWARDING || !client->exchange.upload.done)
        return true;
    /* A server that is reset while it sends its TLS session tickets never reads the request. */
    return !client->exchange.heard && !client->upstream->used && !client->overdue;
}

bool client_enter(struct client *client, enum client_state state)
{
    timer_stop(client->proxy->loop, &client->timer);
    timer_stop(client->proxy->loop, &client->stall);
    client->overdue = false;
    client->seen = 0;
    client->state = state;
    return true;
}

void client_limit(struct client *client, unsigned delay_ms)
{
    client->overdue = false;
    timer_start(client->proxy->loop, &client->timer, delay_ms);
}

void client_drop_upstream(struct client *client, void (*how)(struct upstream *upstream))
{
    if (client->upstream)
        how(client->upstream);
    client->upstream = NULL;
}

bool client_close(struct client *client)
{
    stream_close(client->stream);
    client->stream = NULL;
    if (client->state != CLIENT_FORWARDING)
        client_drop_upstream(client, upstream_release);
    else
        client_drop_upstream(client,
                             client->exchange.upload.done ? upstream_close : upstream_abort);
    return client_enter(client, CLIENT_GONE);
}

bool client_abort(struct client *client)
{
    relay_abort(client->relay);
    client->relay = NULL;
    if (client->is_lane && client->stream && client->upstream && client->upstream->is_stream)
        http2_pass_reset(client->upstream->stream, client->stream);
    stream_abort(client->stream);
    client->stream = NULL;
    return client_close(client);
}

bool client_refuse(struct client *client, const struct refusal *refusal)
{
    struct proxy *proxy = client->proxy;
    if (client->socks) {
        socks_answer(client, refusal);
        return client_close(client);
    }
    AUTO_BUF struct buf space = {0};
    refusal_head(refusal, &proxy->head);
    if (client->exchange.is_grpc)
        grpc_refuse(&proxy->head, buf_str(&refusal->body), &space);
    proxy->text.len = 0;
    http1_write_response(&proxy->text, &proxy->head);
    if (!client->exchange.to_head && !client->exchange.is_grpc)
        buf_add(&proxy->text, buf_str(&refusal->body));
    stream_write(client->stream, buf_str(&proxy->text));
    return client_close(client);
}
