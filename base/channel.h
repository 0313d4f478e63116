/* Typed messages, with descriptors, between two Ultari processes over a Unix stream socket.
 * Sending never blocks and never calls back. The peer is not trusted: a malformed or oversized
 * frame loses the channel. Messages may hold keys, so the buffers that they pass are wiped. */
#pragma once

#include "base/loop.h"
#include "base/wire.h"

/* Each family of messages (base/msg_*.h) numbers its types from its own base. */
enum {
    MSG_FAMILY_SETUP = 0x100,
    MSG_FAMILY_PROCESS = 0x200,
    MSG_FAMILY_NETWORK = 0x300,
    MSG_FAMILY_LINK = 0x400,
    MSG_FAMILY_QUEUE = 0x800,
    MSG_FAMILY_PROBE = 0x1900,
    MSG_FAMILY_MASK = 0xff00,
};

enum { CHANNEL_MAX_MESSAGE = 16 << 20, CHANNEL_MAX_QUEUED = 64 << 20 };

struct channel;

struct channel_handler {
    /* Returning false (an unknown type, a failed wire_decode) loses the channel. */
    bool (*message)(void *owner, uint16_t type, struct wire *w);
    /* The peer has gone or misbehaved; all it sent before has been delivered. Called once.
     * Later sends are dropped, and the owner must still call channel_free. */
    void (*lost)(void *owner);
};

/* Takes fd, also on failure, which gives NULL. */
MUST_USE struct channel *channel_open(struct loop *loop, int fd,
                                      const struct channel_handler *handler, void *owner,
                                      struct err *err);
/* Gives the channel to another owner, from the next message on. */
void channel_hand_over(struct channel *channel, const struct channel_handler *handler, void *owner);
/* Allowed inside a handler. Drops what is still queued. Takes NULL. */
void channel_free(struct channel *channel);

/* layout is NULL for a message with no fields. A failure shows later, as `lost`. */
void channel_send(struct channel *channel, uint16_t type, wire_layout *layout, const void *message);
/* Bytes that the peer has not yet made room for. */
size_t channel_queued(const struct channel *channel);
/* Blocks until the queue is written, for at most timeout_ms: for use before exiting. */
void channel_flush(struct channel *channel, int timeout_ms);
