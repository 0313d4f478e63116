/* An HTTP/1 request, from its first byte until its head has gone upstream. */
#include "proxy/client.h"
#include "proxy/grpc.h"

#include "net/socks.h"

/* A request that cannot be sent twice takes a pooled connection only while no server would be
 * about to close it for idleness. */
enum { SAFE_IDLE_MS = 750 };

/* How long a request on a new connection counts as undelivered, if the server says nothing. */
enum { SETTLING_MS = 500 };

bool exchange_refuse(struct client *client, const struct refusal *refusal)
{
    bool too_late = client->exchange.responding || client->exchange.switched;
    return too_late ? client_abort(client) : client_refuse(client, refusal);
}

bool exchange_refuse_keys(struct client *client)
{
    request_refuse_keys(&client->request, &client->route);
    return exchange_refuse(client, client->request.refusal);
}

static bool refuse_connection(struct client *client, enum refusal_kind kind, const char *reason)
{
    route_refuse(&client->route, kind, reason);
    return client_refuse(client, &client->route.refusal);
}

static bool open_tunnel(struct client *client, const struct http_head *head)
{
    struct err *why = &client->proxy->err;
    struct host host;
    uint16_t port;
    if (head->framing != HTTP_BODY_NONE)
        return refuse_connection(client, REFUSAL_MALFORMED, "CONNECT cannot have a body");
    if (!host_parse_authority(head->target, 0, &host, &port, why))
        return refuse_connection(client, REFUSAL_TARGET, why->text);
    return tunnel_open(client, &host, port);
}

/* These schemes sign in the connection, not the request. */
static bool authenticates_connection(const struct http_head *head)
{
    const struct http_field *field = http_find(&head->fields, STR("authorization"));
    if (!field)
        return false;
    struct str scheme = str_head(field->value, http_token_length(field->value));
    return str_eq_nocase(scheme, STR("NTLM")) || str_eq_nocase(scheme, STR("Negotiate"));
}

enum outcome exchange_admit(struct client *client, struct http_head *head)
{
    struct exchange *exchange = &client->exchange;
    exchange->to_head = str_eq(head->method, STR("HEAD"));
    exchange->is_grpc = client->is_lane && grpc_is_framed(head);
    exchange->legacy = head->legacy;
    /* An HTTP/1.0 proxy passes keep-alive on without knowing it (RFC 9112, 9.3). */
    exchange->last_for_client = head->close || (head->legacy && !client->route.tunnel);
    client->route.asking = true;
    enum outcome outcome = request_admit(&client->request, &client->route, head);
    if (outcome != OUTCOME_WAIT)
        route_end_call(&client->route);
    if (outcome != OUTCOME_READY)
        return outcome;

    if (client->state != CLIENT_INSPECTING)
        exchange->upload = flow_of(head, false);
    exchange->upload.chunked = head->framing == HTTP_BODY_STREAMED;
    exchange->replayable = head->framing == HTTP_BODY_NONE && http_is_idempotent(head->method);
    exchange->upgrading = head->upgrade.len > 0;
    exchange->personal = authenticates_connection(head);
    exchange->last_for_upstream = head->close;
    return OUTCOME_READY;
}

bool exchange_send(struct client *client, const struct http_head *head)
{
    buf_clear(&client->upstream_head);
    http1_write_request(&client->upstream_head, head);
    return client_enter(client, CLIENT_CONNECTING);
}

bool exchange_proceed(struct client *client, struct http_head *head)
{
    return swap_is_pending(&client->request.swap) ? exchange_begin_hold(client, head)
                                                  : exchange_send(client, head);
}

static bool take_request(struct client *client, size_t length)
{
    struct http_head *head = &client->proxy->head;
    if (!client->route.tunnel && str_eq(head->method, STR("CONNECT"))) {
        stream_consume(client->stream, length);
        return open_tunnel(client, head);
    }
    enum outcome outcome = exchange_admit(client, head);
    if (outcome == OUTCOME_REFUSED)
        return client_refuse(client, client->request.refusal);
    if (outcome == OUTCOME_WAIT && !client->request.inspection.head) {
        /* The head stays in the stream, to be read again. */
        client_enter(client, CLIENT_REQUEST);
        return false;
    }
    stream_consume(client->stream, length);
    if (outcome == OUTCOME_WAIT)
        return exchange_begin_inspection(client);
    return client->route.local ? local_begin(client, head) : exchange_proceed(client, head);
}

static void drop_spent_upstream(struct client *client)
{
    if (client->upstream && !upstream_is_quiet(client->upstream))
        client_drop_upstream(client, upstream_close);
}

static bool timed_out(struct client *client)
{
    if (client->served && client->seen == 0) { /* it has rested: see start_resting in forward.c */
        client_drop_upstream(client, upstream_release);
        client->overdue = false;
        return false;
    }
    if (client->seen <= strlen("\r\n"))
        return client_close(client);
    return refuse_connection(client, REFUSAL_TOO_SLOW, "the request's headers came too slowly");
}

bool exchange_read_request(struct client *client)
{
    struct proxy *proxy = client->proxy;
    drop_spent_upstream(client);
    if (stream_congested(client->stream) && !stream_error(client->stream))
        return false;
    struct str input;
    enum stream_status read = stream_read_more(client->stream, client->seen, &input);
    if (read == STREAM_AGAIN)
        return client->overdue && timed_out(client);
    if (read != STREAM_OK)
        return client_close(client);
    if (input.ptr[0] == SOCKS_VERSION && !client->route.tunnel && !client->served)
        return socks_begin(client);

    struct str rest = input;
    enum http1_status status = http1_read_request(&rest, client->seen, &proxy->head, &proxy->err);
    if (status == HTTP1_DONE)
        return take_request(client, input.len - rest.len);
    if (status != HTTP1_PARTIAL)
        return refuse_connection(client,
                                 status == HTTP1_INVALID ? REFUSAL_MALFORMED : REFUSAL_TOO_LARGE,
                                 proxy->err.text);
    if (client->seen == 0)
        client_limit(client, PROXY_HANDSHAKE_MS);
    client->seen = input.len;
    return true;
}

/* Upgrades and signing in a connection belong to HTTP/1.1. */
static bool may_use_http2(const struct client *client)
{
    const struct exchange *exchange = &client->exchange;
    return !exchange->upgrading && !(exchange->personal && client->route.secure);
}

/* The server is offered the client's version, so an HTTP/1.1 client pays for no translation. */
static struct upstream *dial(struct client *client)
{
    struct upstream *upstream = upstream_open(&client->route);
    upstream->only_http2 = client->exchange.needs_http2;
    bool both = client->is_lane && may_use_http2(client);
    if (client->route.secure)
        upstream_secure(upstream, upstream->only_http2 ? STR("h2")
                                  : both               ? STR("h2,http/1.1")
                                                       : STR("http/1.1"));
    return upstream;
}

static struct upstream *reuse(struct client *client)
{
    const struct exchange *exchange = &client->exchange;
    if (exchange->retried)
        return NULL;
    return upstream_reuse(&client->route, exchange->replayable ? UPSTREAM_IDLE_MS : SAFE_IDLE_MS,
                          client->is_lane);
}

/* The one from the last request if it will do, else one to share or from the pool, else a new
 * one. */
static enum outcome find_upstream(struct client *client)
{
    struct route *route = &client->route;
    drop_spent_upstream(client); /* the request may have been held for minutes */
    if (client->upstream && !upstream_serves(client->upstream, route))
        client_drop_upstream(client, upstream_release);
    if (!client->upstream && route->stage == ROUTE_OPEN && may_use_http2(client))
        client->upstream = upstream_share_http2(route, !client->is_lane);
    if (!client->upstream)
        route_freshen(route);
    enum outcome outcome = route_advance(route);
    if (outcome != OUTCOME_READY || client->upstream)
        return outcome;
    if (may_use_http2(client))
        client->upstream = upstream_share_http2(route, !client->is_lane);
    if (!client->upstream)
        client->upstream = reuse(client);
    if (client->upstream)
        return OUTCOME_READY;
    if (client->is_lane && lane_must_follow(client))
        return OUTCOME_WAIT;
    client->upstream = dial(client);
    return OUTCOME_READY;
}

static bool connection_failed(struct client *client)
{
    struct exchange *exchange = &client->exchange;
    const struct stream *server = client->upstream->stream;
    if (!client->is_lane && !exchange->needs_http2 && may_use_http2(client) && server &&
        tls_declined_protocols(server)) {
        exchange->needs_http2 = true;
        client_drop_upstream(client, upstream_abort);
        return true;
    }
    upstream_blame(client->upstream, &client->route);
    return client_refuse(client, &client->route.refusal);
}

/* In the clear, a client that knows the server to speak HTTP/2 is taken at its word. */
static bool awaits_preface(const struct client *client)
{
    const struct upstream *upstream = client->upstream;
    if (upstream->is_stream || upstream->used)
        return false;
    return client->route.secure ? str_eq(stream_protocol(upstream->stream), STR("h2"))
                                : client->is_lane;
}

static void write_request(struct client *client)
{
    struct swap *swap = &client->request.swap;
    struct stream *server = client->upstream->stream;
    const struct str parts[] = {buf_str(&client->upstream_head), buf_str(&swap->body)};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        (swap_has_keys(swap) ? stream_write_secret : stream_write)(server, parts[i]);
    buf_free(&swap->body);
    flow_write(&client->exchange.upload, server, buf_str(&client->request.inspection.raw));
    inspection_drop_body(&client->request.inspection);
}

bool exchange_connect(struct client *client)
{
    if (client->is_lane && http2_fate(client->stream) != HTTP2_NOT_RESET)
        return client_abort(client);
    enum outcome outcome = find_upstream(client);
    if (outcome != OUTCOME_READY)
        return outcome == OUTCOME_REFUSED && client_refuse(client, &client->route.refusal);
    enum stream_status status = upstream_status(client->upstream);
    if (status == STREAM_AGAIN)
        return false;
    if (status == STREAM_FAILED)
        return connection_failed(client);
    if (awaits_preface(client))
        client->upstream = upstream_start_http2(client->upstream, &client->route);
    /* The name may have been looked up again since the request was admitted. */
    if (!swap_is_still_allowed(&client->request.swap))
        return exchange_refuse_keys(client);
    client->upstream->personal |= client->exchange.personal;
    client->exchange.last_for_upstream |= client->upstream->is_stream;
    write_request(client);
    client_enter(client, CLIENT_FORWARDING);
    if (!client->upstream->used)
        client_limit(client, SETTLING_MS);
    return true;
}
