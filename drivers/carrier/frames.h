/* What mux.c, which has the transport, shares with streams.c. A frame is a head and `len` bytes. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "drivers/carrier/mux.h"

enum frame_kind {
    FRAME_MESSAGE,
    FRAME_DATA,
    FRAME_CREDIT, /* `value` more bytes have been delivered */
    FRAME_END,    /* no more data follows; `value` is 1 if it was cut short */
    FRAME_STOP,   /* no more data can be delivered; `value` is errno, or 0 if the reader left */
    FRAME_KINDS,
};

/* Little-endian, like every machine that Ultari runs on. */
struct frame {
    uint32_t kind, stream, value, len;
};

struct mux {
    struct loop *loop;
    const struct mux_handler *handler;
    void *owner;
    struct watch transport;
    uint32_t events;
    struct task sending;
    struct buf in, out;
    bool lost;

    struct map streams;
    uint32_t last_id;
    size_t undelivered;  /* in all streams together */
    struct list starved; /* streams that wait for `out` to shrink */
    struct list loans;   /* writing ends */
    struct watch reads;  /* SIGIO, for those */
    int scratch[2];      /* a pipe, to look into another */
};

/* Is there so much to send that streams should wait? */
bool frames_crowded(const struct mux *mux);
void frames_send(struct mux *mux, struct frame frame);
/* Room for a payload; then frames_commit, with how much of it was filled. */
char *frames_reserve(struct mux *mux, size_t len);
void frames_commit(struct mux *mux, struct frame frame);

/* False if the frame breaks the rules. */
bool carried_receive(struct mux *mux, const struct frame *frame, struct str payload);
void carried_feed_starved(struct mux *mux);
void carried_free(struct mux *mux);
