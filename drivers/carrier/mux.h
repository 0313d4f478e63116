/* Carries messages, and any number of byte streams, over one byte stream. Each carried stream joins
 * a descriptor here to one at the peer, and has its own window: one whose reader has stalled holds
 * up no other, and no message. The peer is not trusted: a frame that breaks the rules loses the
 * mux, and what it can make us hold is bounded. SIGPIPE must be ignored. */
#pragma once

#include "base/loop.h"
#include "base/str.h"

enum {
    MUX_WINDOW = 256 << 10, /* of one stream: bytes sent and not yet delivered */
    MUX_MAX_STREAMS = 8192,
    MUX_MAX_MESSAGE = 17 << 20,
};

/* How a stream uses its descriptor. The two ends mirror each other. */
enum {
    MUX_READS = 1 << 0,
    MUX_WRITES = 1 << 1,
    MUX_BOTH = MUX_READS | MUX_WRITES,
    /* At both ends of a one-way stream into a pipe: bytes leave their source, a pipe or a file,
     * only once they have been read from that pipe. The writing end blocks SIGIO. */
    MUX_LENDS = 1 << 2,
    /* The end of the peer's input closes the descriptor at once. */
    MUX_HANGS_UP = 1 << 3,
};

struct mux;

/* None may free the mux. */
struct mux_handler {
    bool (*message)(void *owner, struct str bytes); /* false loses the mux */
    void (*lost)(void *owner);                      /* once; later calls do nothing */
    /* Optional: a flush has ended; or the peer failed to write the stream, with this errno. */
    void (*flushed)(void *owner, uint32_t id, int error);
};

/* Takes fd, also on failure, which gives NULL. Exactly one of the two ends is `first`. */
MUST_USE struct mux *mux_open(struct loop *loop, int fd, bool first,
                              const struct mux_handler *handler, void *owner, struct err *err);
/* Streams that have not ended are cut. Takes NULL. */
void mux_free(struct mux *mux);

void mux_send(struct mux *mux, struct str message);
/* Blocks until what is queued is written, for at most timeout_ms: for use before exiting. */
void mux_drain(struct mux *mux, int timeout_ms);

/* Takes fd and returns the new stream's id, which a message must tell the peer before the loop
 * runs again. 0 if fd is -1 or cannot be carried. */
uint32_t mux_offer(struct mux *mux, int fd, unsigned use);
/* Takes fd as this end of a stream that the peer offered. False, and the peer is told, if fd is -1
 * or cannot be carried. */
bool mux_accept(struct mux *mux, uint32_t id, int fd, unsigned use);

/* Marks what the descriptor has to be read now; mux_is_flushed holds once the peer has delivered
 * that, or never will. At the writing end of a loan, settles it ahead of later messages. */
void mux_flush(struct mux *mux, uint32_t id);
bool mux_is_flushed(const struct mux *mux, uint32_t id);
