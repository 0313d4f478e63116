/* A connection to a server, and the pool where idle HTTP ones wait for the next client. */
#pragma once

#include "net/http2.h"
#include "proxy/route.h"

enum { UPSTREAM_POOL_MAX = 128, UPSTREAM_IDLE_MS = 30 * 1000 };

struct upstream {
    struct stream *stream; /* use it once upstream_status gives STREAM_OK */
    bool used;             /* it has carried a response, so the server may have closed it since */
    bool personal;         /* signed in or upgraded for one client, so it is never pooled */
    bool is_stream;        /* of an HTTP/2 connection: it is good for one request */
    bool only_http2;       /* the server has turned down HTTP/1.1 */

    /* Private. */
    struct proxy *proxy;
    struct waker waker;
    struct host host;
    uint16_t port;
    struct address address;
    bool secure, established;
    char *protocols;
    struct passage *passage;
    char *error;
    struct timer timer; /* for the TLS handshake, then for its time in the pool */
    uint64_t pooled_at;
    struct list_link link;
};

/* Dials the addresses of an open route, whose owner is woken by all that happens. */
struct upstream *upstream_open(const struct route *route);

/* Adds TLS, now or once connected. `protocols` is the ALPN offer, or empty. */
void upstream_secure(struct upstream *upstream, struct str protocols);

/* Names whom to wake, in place of the one before. */
void upstream_set_waker(struct upstream *upstream, struct waker waker);

/* STREAM_OK once connected and verified, STREAM_AGAIN until then, or STREAM_FAILED. */
MUST_USE enum stream_status upstream_status(struct upstream *upstream);

/* Refuses the route, with the cause of the failure. */
void upstream_blame(const struct upstream *upstream, struct route *route);

bool upstream_has_destination(const struct upstream *upstream, const struct route *route);
/* Does it lead where the route does, by an address that the route has checked? */
bool upstream_serves(const struct upstream *upstream, const struct route *route);

/* Between requests, a server that closes or speaks has given the connection up. */
bool upstream_is_quiet(struct upstream *upstream);

/* Takes from the pool one that serves the route and has waited at most max_idle_ms, or NULL.
 * With `prefers_http2`, only one whose server was offered that and chose otherwise. */
struct upstream *upstream_reuse(const struct route *route, uint64_t max_idle_ms,
                                bool prefers_http2);

/* Is there one to spare for this host and port? Then the server speaks HTTP. */
bool upstream_is_pooled(const struct route *route);

/* Each gives it up. upstream_release is for one that has no
 * request under way, and pools it if it can. */
void upstream_release(struct upstream *upstream);
void upstream_close(struct upstream *upstream);
void upstream_abort(struct upstream *upstream);
struct stream *upstream_detach(struct upstream *upstream);

void upstream_empty_pool(struct proxy *proxy);

/* ---- upstream_http2.c ---- */

/* Takes over an established connection and speaks HTTP/2 on it. Returns its first stream. */
struct upstream *upstream_start_http2(struct upstream *upstream, const struct route *route);

/* A new stream on a connection that serves the route and has room, or NULL. With `if_no_other`,
 * only of a server that is known not to speak HTTP/1.1. */
struct upstream *upstream_share_http2(const struct route *route, bool if_no_other);

bool upstream_has_http2(const struct route *route);
bool upstream_http2_is_sending(const struct proxy *proxy);
void upstream_close_http2(struct proxy *proxy);
