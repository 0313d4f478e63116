/* What the two ends of a bridge share. */
#pragma once

#include "base/msg_process.h"
#include "drivers/carrier/bridge.h"
#include "drivers/carrier/mux.h"

enum { SLOT_SOCKET = 0, SLOT_PTY = STDIO_COUNT, SLOT_COUNT };

/* Goes before each message, whose descriptors all travel as -1. */
struct envelope {
    uint32_t streams[SLOT_COUNT]; /* by standard stream, or SLOT_*; 0 for none */
    uint64_t memory_kills;        /* with a report */
    uint64_t type;
};

struct bridge_end {
    /* These see every message, and return false for one that is malformed. */
    bool (*from_channel)(void *bridge, uint16_t type, struct wire *w);
    bool (*from_peer)(struct bridge *bridge, const struct envelope *envelope, struct wire *w);
    void (*flushed)(void *bridge, uint32_t id, int error); /* optional */
    void (*release)(struct bridge *bridge);
    bool outer;
};

/* The first member of each end's own state. */
struct bridge {
    const struct bridge_end *end;
    struct loop *loop;
    struct channel_handler channel_handler;
    struct mux_handler mux_handler;
    struct channel *channel;
    struct mux *mux;
    int memory_events;
    bool ended, lost_peer;
};

/* Closes the bridge and returns NULL on failure. */
struct bridge *bridge_start(struct bridge *bridge, const struct bridge_end *end,
                            const struct bridge_config *config, struct err *err);

void bridge_send(struct bridge *bridge, struct envelope envelope, wire_layout *layout,
                 const void *message);
/* Pass on a message that has no descriptors, as it is. */
bool bridge_pass_to_peer(struct bridge *bridge, uint16_t type, struct str body);
bool bridge_pass_to_channel(struct bridge *bridge, uint16_t type, struct str body);

/* Accepts a stream into or out of a new pipe. Returns its other end, or -1. */
int bridge_stand_in_pipe(struct bridge *bridge, uint32_t id, unsigned use);
