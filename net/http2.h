/* HTTP/2 (RFC 9113) on nghttp2, as a server or a client.
 *
 * Each stream of a session is a `struct stream` that reads and writes one exchange as HTTP/1.1, so
 * whatever handles HTTP/1.1 handles it too, and the strict parser has the last word on its framing.
 * A body without a length is chunked. Not reading a stream holds up that stream alone. One that is
 * reset, or cut short, fails; closing one before its message is whole resets it.
 *
 * There is no server push and no extended CONNECT. */
#pragma once

#include "net/stream.h"

#define HTTP2_PREFACE STR("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")

enum {
    HTTP2_MAX_STREAMS = 256, /* that a client may have open */
    /* While this many closed streams, of all sessions, hold a response that their clients have not
     * taken, new ones are refused. */
    HTTP2_MAX_UNTAKEN = 2048,
};

struct http2;

/* Both are called from the loop. */
struct http2_owner {
    /* A server takes over a stream that has a request to read. */
    void (*accept)(struct http2_owner *owner, struct stream *stream);
    /* The session is over, and has been freed. */
    void (*ended)(struct http2_owner *owner);
};

/* Both take over an established transport, along with its unconsumed input. */
struct http2 *http2_serve(struct stream *transport, struct http2_owner *owner);
struct http2 *http2_connect(struct stream *transport, bool secure, struct http2_owner *owner);

/* Would the server take another request now? */
bool http2_has_room(const struct http2 *session);
/* A stream to write a request to. */
struct stream *http2_open(struct http2 *session);

bool http2_is_idle(const struct http2 *session);
/* Does it hold a body, even of a stream that was closed, that has yet to be sent? */
bool http2_is_sending(const struct http2 *session);

/* Takes no more streams, and ends after those that it has. */
void http2_drain(struct http2 *session);
/* Ends it now, without calling `ended`; its streams fail. Not from inside `accept`. */
void http2_close(struct http2 *session);

/* Do a server's first bytes begin its SETTINGS? */
bool http2_is_greeting(struct str input);

/* ---- For streams of a session ---- */

enum http2_fate {
    HTTP2_NOT_RESET,
    HTTP2_RESET,
    HTTP2_REFUSED, /* by a reset or a GOAWAY which says that the request was not acted on */
};

enum http2_fate http2_fate(const struct stream *stream);

/* If `from` was reset, aborting `to` gives its peer the same error code. */
void http2_pass_reset(const struct stream *from, struct stream *to);
