/* What the files behind net/http2.h share. */
#pragma once

#include "net/http1.h"
#include "net/http2.h"
#include "net/stream_kind.h"

#include <nghttp2/nghttp2.h>

/* How much a peer may send on a new stream before anyone reads it. */
enum { HTTP2_WINDOW = QUEUE_BATCH };

/* The header block that is arriving. A connection has one at a time. */
struct http2_block {
    struct buf method, path, authority, status, length, cookies;
    struct buf fields; /* the others, as lines */
    size_t size;
    bool expects_trailers;
};

struct http2 {
    nghttp2_session *library;
    struct stream *transport;
    struct http2_owner *owner;
    bool serves, secure;
    bool secret;   /* it has carried a key, so its buffers are wiped */
    bool greeted;  /* the peer's SETTINGS have come */
    bool in_doubt; /* a request was given up unanswered, and nothing has been heard since */
    struct http2_block block;
    struct list streams;
    struct list arrived; /* for `accept` */
    struct list doomed;  /* to be reset, once what can be sent has been */
};

/* It is freed when both the session and the owner have let go. */
struct http2_stream {
    struct stream stream;
    struct http2 *session; /* NULL once the stream has closed */
    bool serves, handed_over, destroyed, untaken;
    int32_t id; /* 0 until a client's head has been written */
    struct list_link link, arrival, doom;
    struct timer linger;
    bool to_head;
    bool was_reset;
    uint32_t reset_code; /* the peer's if was_reset, else the one to give it */

    struct {
        bool has_head, chunked, ended;
        size_t window;
        size_t unread; /* bytes that have come since the reader last asked for more */
        size_t paced;  /* bytes that the reader has kept up with, at this window */
    } in;

    struct {
        bool has_head, whole, deferred, ended;
        bool has_interim; /* that is unsent. No window limits those, so the next head waits. */
        struct http1_body body;
        struct queue payload;
        struct buf trailers;
    } out;
};

static inline struct http2_stream *http2_stream_of(const struct stream *stream)
{
    return CONTAINER_OF((struct stream *)stream, struct http2_stream, stream);
}

/* http2_session.c. Has the session send what it can, before the loop next waits. */
void http2_stir(struct http2 *session);

/* http2_stream.c */
struct http2_stream *http2_stream_new(struct http2 *session);
bool http2_too_much_is_untaken(void);
void http2_stream_doom(struct http2_stream *stream);
/* Our message has been sent and its owner has gone, but the peer's has not ended. */
void http2_stream_dismiss(struct http2_stream *stream);
/* The reader wants more than it has. */
void http2_stream_open_window(struct http2_stream *stream);
/* The session lets go of it. `why` is its error, unless it was complete. */
void http2_stream_closed(struct http2_stream *stream, const char *why);

/* http2_read.c: frames become the stream's input. */
void http2_block_reset(struct http2_block *block);
void http2_block_free(struct http2_block *block);
/* False if the field could be read as anything but itself in HTTP/1.1. */
MUST_USE bool http2_block_add(struct http2_block *block, struct str name, struct str value);
void http2_read_block(struct http2_stream *stream, struct http2_block *block, bool last);
void http2_read_data(struct http2_stream *stream, struct str data);
void http2_read_end(struct http2_stream *stream, struct str trailers);

/* http2_write.c: the stream's output becomes frames. Returns how many bytes it took. */
size_t http2_write(struct http2_stream *stream, struct str data);
/* The body is all in `payload`. */
void http2_write_end(struct http2_stream *stream);
