/* For those who implement a kind of stream; users need only net/stream.h. A kind embeds
 * `struct stream` and moves bytes. Queues, callbacks, back-pressure and closing are done for it. */
#pragma once

#include "base/loop.h"
#include "net/queue.h"
#include "net/stream.h"

struct stream_ops {
    /* Optional. Advances the handshake; called at first, and whenever the transport is ready, until
     * it returns true or the stream has failed. */
    bool (*establish)(struct stream *stream);
    /* Adds what input there is to `in`. STREAM_OK asks to be called again if more is wanted;
     * STREAM_AGAIN promises a stream_wake; the others are final. */
    enum stream_status (*fill)(struct stream *stream);
    /* Returns how many bytes it took. Fewer than all promises a stream_wake or a failure. */
    size_t (*send)(struct stream *stream, struct str data);
    /* Ends the output, all of which has been sent. Called at most once. */
    void (*finish)(struct stream *stream, bool cut);
    /* Frees the stream; its transport has been seen to. */
    void (*destroy)(struct stream *stream, bool aborted);
};

enum stream_life { STREAM_OWNED, STREAM_CLOSING, STREAM_ABORTING };
enum stream_output { STREAM_WRITING, STREAM_ENDING, STREAM_CUTTING, STREAM_FINISHED };

struct stream {
    const struct stream_ops *ops;
    struct loop *loop;
    struct stream *transport; /* beneath this one, and owned by it; NULL if there is none */
    struct queue in, out;
    char *protocol; /* owned */
    char *error;    /* owned; once set, nothing more is sent */
    bool established;
    uint8_t alert; /* the TLS alert, from either end, that failed it, if one did */

    /* The rest is net/stream.c's. */
    bool established_told, error_told, wants_input, wants_room, woken, due, undelivered;
    size_t unsent;
    enum stream_status input; /* STREAM_OK until fill gives a final status */
    enum stream_output output;
    enum stream_life life;
    void (*ready)(void *owner);
    void *owner;
    struct task task;
    struct list_link link;
    struct timer closing;
};

/* Both set up a zeroed stream. */
void stream_init(struct stream *stream, const struct stream_ops *ops, struct loop *loop);
void stream_stack(struct stream *stream, const struct stream_ops *ops, struct stream *transport);

/* There may be input, or room to send. stream_wake_now is for the last line of a callback from
 * the loop: it does all that follows before it returns, and may free the stream. */
void stream_wake(struct stream *stream);
void stream_wake_now(struct stream *stream);

/* Has the owner called back before the loop next waits, whatever it last asked for. */
void stream_recall(struct stream *stream);

/* Keeps the first failure. Returns STREAM_FAILED. */
PRINTF(2, 3) enum stream_status stream_fail(struct stream *stream, const char *format, ...);

/* To be called after adding to a transport's `out` directly, which spares a copy. */
void stream_queued(struct stream *stream);
