/* The far end of a connection, played from memory, for streams to be stacked on. */
#pragma once

#include "net/stream_kind.h"
#include "tests/fuzz/fuzz.h"

struct peer {
    struct stream stream;
    struct str unsent;
    size_t step;       /* the most that arrives at once */
    struct buf *heard; /* may be NULL */
    bool pauses;       /* after each step, for a round of the loop */
    bool paused, hung_up, destroyed;
};

struct stream *peer_start(struct peer *peer);
/* Borrows the bytes, which may be none, and runs the loop until nothing more happens. */
void peer_send(struct peer *peer, struct str bytes);
/* Call it last, once the stream has been closed. */
void peer_hang_up(struct peer *peer);

/* Appends all that a stream has, and tells why there is no more. */
enum stream_status peer_read_all(struct stream *stream, struct buf *out);
