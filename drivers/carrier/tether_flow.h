/* What tether.c, which has the carriers, shares with tether_flow.c, which moves the bytes. Offsets
 * count from the start of the stream, and its end counts as one more byte. */
#pragma once

#include "drivers/carrier/tether.h"

#define TETHER_MAGIC "tether\0\1"

/* The first bytes on a carrier, from the outer end and then, as its answer, from the inner. Numbers
 * are little-endian, like every machine that Ultari runs on. */
struct tether_greeting {
    char magic[sizeof TETHER_MAGIC - 1];
    uint64_t carrier;          /* the outer end numbers them from 1 */
    uint64_t received;         /* where the peer is to go on */
    struct tether_token token; /* zero in the answer */
};

enum tether_frame_kind {
    TETHER_DATA, /* `len` bytes follow; with none it is a heartbeat */
    TETHER_END,
    TETHER_BYE, /* both ends have been delivered */
};

struct tether_frame {
    uint32_t kind, len;
    uint64_t delivered; /* to the sender's descriptor */
};

/* Holds the bytes from offset `start` to `end`, at most TETHER_WINDOW. */
struct flow_ring {
    char *block;
    uint64_t origin; /* an offset that lies at the block's start */
    uint64_t start, end;
    bool ended;
};

/* Ready once `loop`, `changed` and flow_open have been seen to. */
struct flow {
    struct loop *loop;
    struct task *changed; /* deferred when there may be something to send */
    struct watch local;
    int fd;
    uint32_t events;
    struct flow_ring out; /* read, and not known to be delivered */
    struct flow_ring in;  /* received, and not yet delivered */
    uint64_t sent, confirmed;
    uint64_t told;      /* the last `delivered` that we sent */
    uint32_t data_left; /* of the frame that is arriving */
    bool beat_due, said_bye, heard_bye, shut;
};

/* Takes fd, also on failure; flow_free must follow either way. */
MUST_USE bool flow_open(struct flow *flow, int fd, struct err *err);
void flow_free(struct flow *flow);

uint64_t flow_received(const struct flow *flow);
/* Starts on a new carrier. False if the peer cannot have received that much, or that little. */
MUST_USE bool flow_resume(struct flow *flow, uint64_t peer_received);
/* Advances *input, leaving only part of a frame's head. False if it breaks the rules. */
MUST_USE bool flow_receive(struct flow *flow, struct str *input);
/* Writes what is due until the carrier is congested. */
void flow_send(struct flow *flow, struct stream *carrier);
/* Have both directions ended, with everything delivered? */
bool flow_is_complete(const struct flow *flow);
