/* A connection with one destination, from its admission until it is known to be HTTP or is
 * relayed. */
#include "proxy/client.h"

#include <time.h>

enum {
    /* How long bytes that could begin an HTTP request are held back for the rest of their line. */
    UNDECIDED_MS = 250,
    /* How long a refused connection is kept, in case it speaks HTTP and can be told why. */
    EXPLANATION_MS = 1000,
};

/* What the server is offered, given what the client agreed to. */
static struct str offer_for(struct str protocol)
{
    return str_eq(protocol, STR("h2")) ? STR("h2,http/1.1") : protocol;
}

static bool agreed_on_http2(const struct client *client)
{
    return str_eq(stream_protocol(client->stream), STR("h2"));
}

/* Starts to connect if need be. A failure refuses the route. */
static enum outcome await_upstream(struct client *client)
{
    struct route *route = &client->route;
    if (!client->upstream) {
        client->upstream = upstream_open(route);
        if (route->secure)
            upstream_secure(client->upstream, offer_for(stream_protocol(client->stream)));
    }
    enum stream_status status = upstream_status(client->upstream);
    if (status != STREAM_FAILED)
        return status == STREAM_OK ? OUTCOME_READY : OUTCOME_WAIT;
    upstream_blame(client->upstream, route);
    client_drop_upstream(client, upstream_abort);
    return OUTCOME_REFUSED;
}

static bool start_sniffing(struct client *client)
{
    client_enter(client, CLIENT_SNIFFING);
    if (client->route.secure || route_inspects(&client->route))
        client_limit(client, PROXY_HANDSHAKE_MS);
    else if (client->route.stage == ROUTE_REFUSED)
        client_limit(client, EXPLANATION_MS);
    return true;
}

/* Unless only HTTP can follow, the server may be the first to speak. */
static bool needs_early_upstream(const struct client *client)
{
    const struct route *route = &client->route;
    return route->verdict.mode == GATE_RAW ||
           (!route_inspects(route) && (client->upstream || !upstream_is_pooled(route)));
}

static bool is_raw(const struct route *route)
{
    return route_rule(route).len > 0 && route->verdict.mode == GATE_RAW;
}

bool tunnel_open(struct client *client, const struct host *host, uint16_t port)
{
    client_drop_upstream(client, upstream_release);
    route_aim(&client->route, host, port);
    client->route.tunnel = true;
    client->route.secure = false;
    client->owes_answer = true;
    return client_enter(client, CLIENT_ADMITTING);
}

bool tunnel_admit(struct client *client)
{
    struct route *route = &client->route;
    enum outcome outcome = route_advance(route);
    if (outcome != OUTCOME_WAIT)
        route_end_call(route);
    if (outcome == OUTCOME_READY && needs_early_upstream(client))
        outcome = await_upstream(client);
    if (outcome == OUTCOME_WAIT)
        return false;
    if (outcome == OUTCOME_REFUSED && client->owes_answer)
        return client_refuse(client, &route->refusal);
    if (client->socks)
        socks_answer(client, NULL);
    else if (client->owes_answer)
        stream_write(client->stream, STR("HTTP/1.1 200 Connection established\r\n\r\n"));
    return is_raw(route) ? client_enter(client, CLIENT_JOINING) : start_sniffing(client);
}

static void check_server_name(struct route *route, const struct tls_hello *hello)
{
    struct err *why = &route->proxy->err;
    struct host named;
    if (!hello->server_name[0] ||
        (host_parse(str_from(hello->server_name), &named, why) && host_equal(&named, &route->host)))
        return;
    err_set(why, "the TLS server name (SNI) is %s but the connection is to %s; make them match",
            hello->server_name, route->host.name);
    route_refuse(route, REFUSAL_AUTHORITY, why->text);
}

/* Over HTTP/2, git hangs for good if a stream's window runs out just before the end of a large
 * request: libcurl then asks for the body's end twice, and git answers only once. No size of window
 * rules that out, as we cannot know where a body will end. In HTTP/1.1 it is asked once. */
static bool is_git(const struct origin *origin)
{
    return origin->depth > 0 && (str_ends(origin->paths[0], STR("/git-remote-http")) ||
                                 str_ends(origin->paths[0], STR("/git-remote-https")));
}

/* HTTP if the client can speak it, else what it asks for. */
static const char *choose_protocol(struct route *route, const struct tls_hello *hello)
{
    if ((hello->protocols & TLS_ALPN_HTTP1) && is_git(route->origin))
        return tls_hello_choose(hello, TLS_ALPN_HTTP1);
    if (hello->protocols)
        return tls_hello_choose(hello, TLS_ALPN_HTTP1 | TLS_ALPN_HTTP2);
    const char *other = hello->other_protocol[0] ? hello->other_protocol : NULL;
    if (!other || !route_inspects(route))
        return other;
    if (strcmp(other, "http/1.0") != 0) {
        err_set(&route->proxy->err,
                "the client speaks only '%s', and only HTTP is inspected; "
                "list this endpoint without protocol, access and rules",
                other);
        route_refuse(route, REFUSAL_PROTOCOL, route->proxy->err.text);
    }
    return NULL;
}

static bool terminate_tls(struct client *client, const struct tls_hello *hello)
{
    struct proxy *proxy = client->proxy;
    struct route *route = &client->route;
    check_server_name(route, hello);
    const char *protocol = choose_protocol(route, hello);
    const struct tls_identity *identity =
        ca_identity(proxy->ca, host_str(&route->host), time(NULL), &proxy->err);
    if (!identity) {
        route_refuse(route, REFUSAL_CERTIFICATE, proxy->err.text);
        return client_abort(client);
    }
    client->stream = tls_accept(proxy->tls_server, client->stream, hello, identity, protocol);
    stream_on_ready(client->stream, client_wake, client);
    route->secure = true;
    if (client->upstream && route->stage != ROUTE_REFUSED)
        upstream_secure(client->upstream, offer_for(str_from(protocol)));
    return start_sniffing(client);
}

static bool give_up(struct client *client, enum refusal_kind kind, const char *reason)
{
    route_refuse(&client->route, kind, reason);
    return client_abort(client);
}

static bool handshake_failed(struct client *client)
{
    struct err *why = &client->proxy->err;
    const char *cause = stream_error(client->stream);
    err_set(why, "TLS with the client failed: %s", cause ? cause : "the handshake timed out");
    /* Logged as a failure: nothing was denied. */
    return give_up(client, REFUSAL_UPSTREAM, why->text);
}

void tunnel_refuse_other_protocol(struct route *route)
{
    route_refuse(route, REFUSAL_PROTOCOL,
                 "the client does not speak HTTP, which this endpoint's rules need; "
                 "list it with 'protocol: tcp' or 'tls: skip' to carry anything else");
}

static bool not_http(struct client *client)
{
    struct route *route = &client->route;
    if (route->stage == ROUTE_REFUSED || !route_inspects(route))
        return client_enter(client, CLIENT_JOINING);
    tunnel_refuse_other_protocol(route);
    return client_refuse(client, &route->refusal);
}

static bool await_more(struct client *client, struct str input, unsigned delay_ms)
{
    if (client->seen == 0 || delay_ms == UNDECIDED_MS)
        client_limit(client, delay_ms);
    client->seen = input.len;
    return true;
}

static enum tls_hello_status read_hello(const struct client *client, struct str input,
                                        struct tls_hello *hello)
{
    return client->route.secure ? TLS_HELLO_NOT_TLS : tls_hello_read(input, hello);
}

/* `final` says that no more input is to be waited for. */
static bool classify(struct client *client, struct str input, bool final)
{
    struct tls_hello hello;
    enum tls_hello_status tls = read_hello(client, input, &hello);
    if (tls == TLS_HELLO_OK)
        return terminate_tls(client, &hello);
    if (tls == TLS_HELLO_PARTIAL && !final)
        return await_more(client, input, PROXY_HANDSHAKE_MS);
    if (tls != TLS_HELLO_NOT_TLS)
        return give_up(client, REFUSAL_PROTOCOL,
                       "the client's TLS greeting is malformed or unfinished; "
                       "list the endpoint with 'tls: skip' if it does not speak TLS");

    /* On the web's ports, a pause in its first line does not get a request past the checks. */
    bool web = client->route.port == 80 || client->route.port == 443 || agreed_on_http2(client);
    bool inspects = route_inspects(&client->route);
    if (str_starts(input, HTTP2_PREFACE))
        return multiplex_begin(client);
    if (str_starts(HTTP2_PREFACE, input) && !final)
        return await_more(client, input, web || inspects ? PROXY_HANDSHAKE_MS : UNDECIDED_MS);
    if (str_starts(HTTP2_PREFACE, input) && agreed_on_http2(client))
        return client_abort(client);
    /* It was offered a version that the client does not speak after all. */
    if (agreed_on_http2(client))
        client_drop_upstream(client, upstream_close);

    enum http1_status http = http1_recognize(input);
    if (http == HTTP1_DONE || (http == HTTP1_PARTIAL && inspects))
        return client_enter(client, CLIENT_REQUEST);
    if (http == HTTP1_PARTIAL && !final)
        return await_more(client, input, web ? PROXY_HANDSHAKE_MS : UNDECIDED_MS);
    if (http == HTTP1_PARTIAL && web)
        return client_enter(client, CLIENT_REQUEST);
    return not_http(client);
}

static bool server_has_spoken(struct client *client)
{
    struct str greeting;
    if (!client->upstream || client->route.stage != ROUTE_OPEN || route_inspects(&client->route))
        return false;
    /* If the client goes on with a request, that is tried again over HTTP/2. */
    if (upstream_status(client->upstream) == STREAM_FAILED && client->upstream->stream &&
        tls_declined_protocols(client->upstream->stream))
        return false;
    enum outcome outcome = await_upstream(client);
    if (outcome == OUTCOME_REFUSED)
        client_limit(client, EXPLANATION_MS);
    return outcome == OUTCOME_READY && !agreed_on_http2(client) &&
           stream_read(client->upstream->stream, &greeting) != STREAM_AGAIN &&
           !http2_is_greeting(greeting);
}

static bool client_is_silent(struct client *client, bool has_ended)
{
    struct route *route = &client->route;
    bool only_http = route->stage == ROUTE_REFUSED || route_inspects(route);
    if (has_ended && client->upstream && !only_http)
        return client_enter(client, CLIENT_JOINING);
    if (has_ended || (client->overdue && only_http))
        return route->stage == ROUTE_REFUSED ? client_abort(client) : client_close(client);
    return server_has_spoken(client) && client_enter(client, CLIENT_JOINING);
}

static bool agreed_on_other_protocol(const struct client *client)
{
    struct str protocol = stream_protocol(client->stream);
    return protocol.len > 0 && !str_starts(protocol, STR("http/1.")) && !agreed_on_http2(client);
}

bool tunnel_sniff(struct client *client)
{
    enum outcome outcome = route_advance(&client->route);
    if (outcome == OUTCOME_WAIT)
        return false;
    if (outcome == OUTCOME_REFUSED && client->upstream) {
        client_drop_upstream(client, upstream_abort);
        client_limit(client, EXPLANATION_MS);
    }
    if (client->route.secure) {
        enum stream_status handshake = stream_established(client->stream);
        if (handshake == STREAM_AGAIN && !client->overdue)
            return false;
        if (handshake != STREAM_OK)
            return handshake_failed(client);
        if (agreed_on_other_protocol(client))
            return client_enter(client, CLIENT_JOINING);
    }
    struct str input;
    enum stream_status status = stream_read_more(client->stream, client->seen, &input);
    if (input.len == 0 && status == STREAM_FAILED)
        return client_abort(client);
    if (input.len == 0)
        return client_is_silent(client, status != STREAM_AGAIN);
    if (status == STREAM_AGAIN && !client->overdue)
        return false;
    return classify(client, input, status != STREAM_OK);
}

/* A server that has been given a key could echo it where nobody looks. */
static enum outcome check_keys(struct route *route)
{
    const struct policy_endpoint *endpoint = route->verdict.endpoint;
    if (endpoint->allow_uninspected_credentials ||
        !keyring_covers(route->proxy->keyring, &route->host, route->port))
        return OUTCOME_READY;
    route_refuse(route, REFUSAL_KEY_UNINSPECTED,
                 "a credential is bound to this endpoint, so only HTTP that can be read may pass; "
                 "set 'allow_uninspected_credentials' on it to carry anything else");
    return OUTCOME_REFUSED;
}

/* Whatever led here, bytes never pass unread to an endpoint that has request rules. */
enum outcome tunnel_may_relay(struct route *route)
{
    enum outcome outcome = route_advance(route);
    if (outcome == OUTCOME_REFUSED)
        return outcome;
    if (middleware_is_required(route)) {
        route_refuse(route, REFUSAL_MIDDLEWARE_REQUIRED,
                     "middleware that fails closed covers this host, so only HTTP that can be read "
                     "may pass; exclude the host from it");
        return OUTCOME_REFUSED;
    }
    if (!route_inspects(route))
        return check_keys(route) == OUTCOME_READY ? outcome : OUTCOME_REFUSED;
    route_refuse(route, REFUSAL_POLICY,
                 "the endpoint now has request rules, which this connection is past; reconnect");
    return OUTCOME_REFUSED;
}

static void relay_ended(void *owner, const char *error)
{
    struct client *client = owner;
    (void)error; /* both peers have seen it, and a reset is how many protocols end */
    client->relay = NULL;
    client_close(client);
    client_wake(client);
}

bool tunnel_join(struct client *client)
{
    enum outcome outcome = tunnel_may_relay(&client->route);
    if (outcome == OUTCOME_READY)
        outcome = await_upstream(client);
    if (outcome == OUTCOME_WAIT)
        return false;
    if (outcome != OUTCOME_READY)
        return client_abort(client);
    client->relay =
        relay_start(client->stream, upstream_detach(client->upstream), relay_ended, client);
    client->stream = NULL;
    client->upstream = NULL;
    return client_enter(client, CLIENT_RELAYING);
}

bool tunnel_watch_relay(struct client *client)
{
    return tunnel_may_relay(&client->route) == OUTCOME_REFUSED && client_abort(client);
}
