/* An HTTP/1 exchange under way: the request's body goes up while the response comes down. */
#include "proxy/client.h"
#include "proxy/strip.h"

#include "net/websocket.h"

enum { MAX_STREAMS_LOST = 3 };
enum { CROWD = 512, REST_MS = 1000 };

static void blame_upstream(struct route *route, const char *what, const char *cause)
{
    struct err why;
    err_set(&why, "upstream %s:%u %s: %s", route->host.name, route->port, what,
            cause ? cause : "it closed the connection");
    route_refuse(route, REFUSAL_UPSTREAM, why.text);
}

static bool upstream_failed(struct client *client, const char *what, const char *cause)
{
    blame_upstream(&client->route, what, cause);
    return exchange_refuse(client, &client->route.refusal);
}

/* The server decides whether that means "I have gone", as it would without a proxy. */
static void pass_half_close(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    stream_shutdown(client->upstream->stream);
    exchange->half_closed = true;
    exchange->upload.done = true;
    exchange->last_for_client = true;
    exchange->last_for_upstream = true;
}

/* After its request, a client is only watched for leaving. What it sends waits its turn. */
static enum flow_status watch_client(struct client *client)
{
    struct str later;
    enum stream_status status = stream_read(client->stream, &later);
    if (stream_error(client->stream))
        return FLOW_LOST;
    return status == STREAM_OK || status == STREAM_AGAIN ? FLOW_DONE : FLOW_ENDED;
}

/* These steps return true once they have changed the client's state. */
static bool upload(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    if (exchange->half_closed)
        return stream_error(client->stream) && client_abort(client);
    enum flow_status status =
        flow_pump(&exchange->upload, client->proxy, client->stream, client->upstream->stream);
    if (status == FLOW_DONE)
        status = watch_client(client);
    if (status == FLOW_ENDED)
        pass_half_close(client);
    bool cancelled = client->is_lane && http2_fate(client->stream) != HTTP2_NOT_RESET;
    /* What a client sent before it broke off is still delivered, if anyone is there to take it. */
    if (status == FLOW_LOST || cancelled ||
        (stream_error(client->stream) && stream_error(client->upstream->stream)))
        return client_abort(client);
    if (status != FLOW_INVALID)
        return false;
    route_refuse(&client->route, REFUSAL_MALFORMED, client->proxy->err.text);
    return exchange_refuse(client, &client->route.refusal);
}

/* An HTTP/2 server's reset is its answer, and a client that can be given it knows what to do. */
static bool no_response_on_stream(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    const struct stream *server = client->upstream->stream;
    enum http2_fate fate = http2_fate(server);
    bool unserved = fate == HTTP2_REFUSED || (fate == HTTP2_NOT_RESET && client->upstream->used);
    if (unserved && !exchange->heard && exchange->replayable &&
        exchange->streams_lost++ < MAX_STREAMS_LOST) {
        client_drop_upstream(client, upstream_abort);
        return client_enter(client, CLIENT_CONNECTING);
    }
    if (fate != HTTP2_REFUSED || !client->is_lane)
        blame_upstream(&client->route, "gave no response", stream_error(server));
    if (client->is_lane && fate != HTTP2_NOT_RESET)
        return client_abort(client);
    return client_refuse(client, &client->route.refusal);
}

static bool no_response(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    if (client->upstream->is_stream)
        return no_response_on_stream(client);
    if (client->upstream->used && !exchange->heard && exchange->replayable) {
        client_drop_upstream(client, upstream_abort);
        exchange->retried = true;
        exchange->half_closed = false;
        return client_enter(client, CLIENT_CONNECTING);
    }
    if (exchange->half_closed && !exchange->heard)
        return client_close(client);
    blame_upstream(&client->route, "gave no response", stream_error(client->upstream->stream));
    /* Clients know what to do when a connection that they have used before closes on them. */
    if (client->served && client->upstream->used && !exchange->heard)
        return client_close(client);
    return client_refuse(client, &client->route.refusal);
}

/* Takes the keys out of the head, and has the body searched if it may hold any. */
static bool scrub_final_head(struct client *client, struct http_head *head, struct str arrived)
{
    struct scrub *scrub = &client->request.swap.scrub;
    client->exchange.download = flow_of(head, false);
    if (!scrub_is_needed(scrub))
        return true;
    enum scrub_plan plan = scrub_response(scrub, head, arrived, &client->proxy->err);
    if (plan == SCRUB_BODY)
        client->exchange.download.scrub = scrub;
    return plan != SCRUB_REFUSED;
}

/* Scrubbing aside, a response's head is changed only here. */
static void edit_final_head(struct exchange *exchange, struct http_head *head)
{
    bool chunked = head->framing == HTTP_BODY_STREAMED;
    exchange->download.chunked = chunked && !exchange->legacy;
    if (chunked && exchange->legacy)
        head->framing = HTTP_BODY_UNTIL_CLOSE;
    exchange->last_for_upstream |= head->close || !exchange->upload.done;
    /* A client that is turned away early may never send the rest of its body. */
    exchange->last_for_client |= !exchange->upload.done && (head->close || head->status >= 300);
    exchange->last_for_client |= head->framing == HTTP_BODY_UNTIL_CLOSE;
    head->close = exchange->last_for_client;
    head->legacy = exchange->legacy;
}

static bool pass_head(struct client *client, struct http_head *head, struct str arrived)
{
    struct exchange *exchange = &client->exchange;
    struct buf *text = &client->proxy->text;
    if (head->status == 101 && !exchange->upgrading)
        return upstream_failed(client, "sent an invalid response", "no upgrade was asked for");
    /* Or what follows would be relayed unread, though the rules allowed only a WebSocket. */
    if (head->status == 101 && client->request.socket.offered &&
        !str_eq_nocase(head->upgrade, STR("websocket")))
        return upstream_failed(client, "sent an invalid response",
                               "it switched to a protocol that was not offered");
    bool framed = head->status == 101 && client->request.socket.read;
    enum ws_extensions extensions = framed ? ws_extensions_of(&head->fields) : WS_PLAIN;
    if (extensions == WS_UNKNOWN)
        return upstream_failed(client, "sent an invalid response",
                               "it chose a WebSocket extension that was not offered");
    strip_fields(client->proxy->gates, &head->fields);
    if (head->status < 200)
        scrub_head(&client->request.swap.scrub, head);
    else if (!scrub_final_head(client, head, arrived))
        return upstream_failed(client, "sent an invalid response", client->proxy->err.text);
    if (client->request.swap.scrub.found)
        stream_wipe_input(client->upstream->stream);
    buf_clear(&client->upstream_head);
    exchange->responding = head->status >= 200;
    if (exchange->responding)
        edit_final_head(exchange, head);
    else if (exchange->legacy)
        return false;
    else
        head->close = head->legacy = false;
    text->len = 0;
    http1_write_response(text, head);
    stream_write(client->stream, buf_str(text));
    if (head->status != 101)
        return false;
    client->upstream->personal = exchange->switched = true;
    return framed ? websocket_begin(client, extensions == WS_DEFLATE)
                  : client_enter(client, CLIENT_JOINING);
}

/* Leaves the head in the stream, to be read again once a small body has followed it. */
static bool await_body(struct client *client, size_t head_length, size_t arrived)
{
    const struct http_head *head = &client->proxy->head;
    struct exchange *exchange = &client->exchange;
    if (exchange->awaited || !exchange->upload.done || arrived >= head->length ||
        !scrub_is_needed(&client->request.swap.scrub) || !scrub_wants_whole(head))
        return false;
    exchange->awaited = head_length + head->length;
    return true;
}

static enum stream_status read_head(struct client *client, struct str *input)
{
    size_t awaited = client->exchange.awaited;
    enum stream_status status =
        stream_read_more(client->upstream->stream, awaited ? awaited - 1 : client->seen, input);
    return awaited && status != STREAM_AGAIN ? STREAM_OK : status;
}

static bool pass_heads(struct client *client)
{
    struct proxy *proxy = client->proxy;
    struct exchange *exchange = &client->exchange;
    struct stream *server = client->upstream->stream;
    while (!exchange->responding && !stream_congested(client->stream)) {
        struct str input;
        enum stream_status read = read_head(client, &input);
        if (read != STREAM_OK)
            return read != STREAM_AGAIN && no_response(client);
        exchange->heard = true;
        struct str rest = input;
        enum http1_status status =
            http1_read_response(&rest, client->seen, exchange->to_head, &proxy->head, &proxy->err);
        if (status != HTTP1_DONE && status != HTTP1_PARTIAL)
            return upstream_failed(client, "sent an invalid response", proxy->err.text);
        client->seen = status == HTTP1_PARTIAL ? input.len : 0;
        if (status == HTTP1_DONE && await_body(client, input.len - rest.len, rest.len))
            continue;
        stream_consume(server, input.len - rest.len);
        if (status == HTTP1_DONE && pass_head(client, &proxy->head, rest))
            return true;
    }
    return false;
}

static bool download(struct client *client)
{
    struct stream *server = client->upstream->stream;
    enum flow_status status =
        flow_pump(&client->exchange.download, client->proxy, server, client->stream);
    if (status == FLOW_DONE || status == FLOW_WAIT)
        return false;
    if (status == FLOW_INVALID)
        return upstream_failed(client, "sent an invalid response", client->proxy->err.text);
    if (client->exchange.half_closed)
        return client_abort(client);
    return upstream_failed(client, "was lost in the middle of a response", stream_error(server));
}

/* The response is complete and the request is not: the upload goes on while the server listens. */
static bool outlast_response(struct client *client)
{
    struct str unexpected;
    if (stream_read(client->upstream->stream, &unexpected) != STREAM_AGAIN)
        return client_close(client);
    if (client->exchange.last_for_client)
        stream_shutdown(client->stream);
    return false;
}

/* A connection to a server takes a descriptor, and most of an idle client's memory. So in a crowd,
 * a client that asks nothing for a while gives it up to the pool. */
static void start_resting(struct client *client)
{
    if (client->proxy->clients.count > CROWD && client->upstream && !client->upstream->personal)
        client_limit(client, REST_MS);
}

static bool finish(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    bool last = exchange->last_for_client;
    client->upstream->used = true;
    if (exchange->last_for_upstream)
        client_drop_upstream(client, upstream_close);
    *exchange = (struct exchange){0};
    swap_end(&client->request.swap);
    inspection_end(&client->request.inspection);
    client->served = true;
    client_enter(client, CLIENT_REQUEST);
    start_resting(client);
    return !last || client_close(client);
}

bool exchange_forward(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    /* A new policy may have needed a hash that has only now arrived. */
    if (route_advance(&client->route) == OUTCOME_REFUSED)
        return exchange_refuse(client, &client->route.refusal);
    if (upload(client) || pass_heads(client) || (exchange->responding && download(client)))
        return true;
    if (!exchange->responding || !exchange->download.done)
        return false;
    return exchange->upload.done ? finish(client) : outlast_response(client);
}
