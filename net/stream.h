/* A non-blocking stream of bytes in both directions: a socket, or TLS stacked on another stream.
 *
 * The owner gives one callback, meaning "something may have changed", and in it does all the work
 * it can:
 *
 *     while (!stream_congested(to) && stream_read(from, &data) == STREAM_OK) {
 *         stream_write(to, data);
 *         stream_consume(from, data.len);
 *     }
 *
 * The callback comes when a call that gave STREAM_AGAIN may give more, when a congested stream has
 * room, and when the stream fails. It does not come for input that the owner never asked for, so
 * to stop reading is to push back. It never comes from inside a stream_ function, and any stream
 * may be closed inside it.
 *
 * Buffers are pooled and held only while they hold bytes. Streams belong to the loop's thread. */
#pragma once

#include "base/err.h"
#include "base/str.h"

struct stream;

enum stream_status {
    STREAM_OK,
    STREAM_AGAIN,  /* wait for the callback */
    STREAM_END,    /* the peer finished sending; writing may go on */
    STREAM_CUT,    /* TLS only: the peer's transport ended in order, but with no close_notify */
    STREAM_FAILED, /* reset or broken; stream_error says how */
};

/* Names the owner, replacing the one before. No callback follows from this alone: try to read. */
void stream_on_ready(struct stream *stream, void (*ready)(void *owner), void *owner);

/* STREAM_OK once connected and past any handshake, STREAM_AGAIN until then, or STREAM_FAILED.
 * There is no need to wait for it: early reads give STREAM_AGAIN and early writes are queued. */
enum stream_status stream_established(const struct stream *stream);

/* Points *data at all the input not yet consumed, which on STREAM_OK is at least one byte. All
 * that was received comes before the end or failure, which then repeats. The bytes stay valid,
 * consumed or not, until the next read of this stream or the return to the loop.
 *
 * A stream that has had its share of this turn of the loop gives STREAM_AGAIN, and calls back in
 * the next. */
MUST_USE enum stream_status stream_read(struct stream *stream, struct str *data);

/* The same, but STREAM_OK only with more than `seen` bytes: for a parser that needs its input in
 * one piece. *data is set whatever the status. The caller bounds `seen`. */
MUST_USE enum stream_status stream_read_more(struct stream *stream, size_t seen, struct str *data);

/* Drops the first `count` bytes of the input. Without it, reading only peeks. */
void stream_consume(struct stream *stream, size_t count);

/* Takes all of `data`. Small writes are gathered, and leave together before the loop next waits.
 * After a failure or a shutdown the bytes are dropped. */
void stream_write(struct stream *stream, struct str data);

/* The same for data that holds a key: the stream's copy is wiped once it has been sent. */
void stream_write_secret(struct stream *stream, struct str data);
/* The input that was last read holds one. */
void stream_wipe_input(struct stream *stream);

/* True when enough output is waiting that the writer should pause until the callback. A failed
 * stream stays congested, so a writer that stops here checks stream_error too. */
bool stream_congested(struct stream *stream);

/* The bytes of output that the kernel has not taken, of all streams, also those that were closed.
 */
size_t streams_unsent(void);
/* How many were closed and still wait for their peer to take their output. */
size_t streams_undelivered(void);

/* Half-close: sends what is queued, then close_notify and the end of the stream. */
void stream_shutdown(struct stream *stream);

/* The same without close_notify, to pass on a STREAM_CUT as it came. */
void stream_cut(struct stream *stream);

/* Why the stream failed, in words for a person; NULL if it has not. Valid until it is closed. */
const char *stream_error(const struct stream *stream);

/* The protocol agreed by ALPN, once established; empty if there is none. */
struct str stream_protocol(const struct stream *stream);

/* Both give up the stream and those beneath it: no callback follows. NULL is ignored.
 *
 * stream_close ends cleanly, in the background: what is queued is still delivered, even to a peer
 * that keeps sending. stream_abort makes the peer see an error (a reset, and no close_notify)
 * after whatever can be sent at once. */
void stream_close(struct stream *stream);
void stream_abort(struct stream *stream);
