/* The second carrier: the channel over one byte stream, where descriptors cannot pass.
 *
 *     supervisor -channel- outer bridge ==mux== inner bridge -channel- warden
 *
 * Each descriptor in a message stays with the bridge that received it, and the other bridge stands
 * a pipe or socket of its own in for it, so supervisor, warden and clients work as on one host.
 * An executable is hashed at the inner end, and a job's report follows its output.
 *
 * When either link is lost the bridge stops its loop; the caller must then end the fence. SIGPIPE
 * must be ignored, and loopback must be up. */
#pragma once

#include "base/loop.h"

struct bridge;

/* A bridge takes `transport` and `channel`, also on failure. */
struct bridge_config {
    struct loop *loop;
    int transport, channel;
    /* -1, or a file for cgroup_memory_kills(): the inner end reads it, the outer keeps a copy. */
    int memory_events;
    /* Optional, at the inner end: carries out a MSG_SETUP_LATE_FILES before it returns. */
    void (*add_late_files)(void *owner);
    void *owner;
};

/* NULL on failure. The outer end trusts nothing that arrives on the transport. */
MUST_USE struct bridge *bridge_open_outer(const struct bridge_config *config, struct err *err);
MUST_USE struct bridge *bridge_open_inner(const struct bridge_config *config, struct err *err);

/* At the inner end: has the warden hold the workload still, or let it go on (warden/freeze.h). A
 * warden that cannot tells the supervisor why, and ends. */
void bridge_freeze(struct bridge *bridge, bool frozen);

/* Did the transport go first, rather than the channel? */
bool bridge_lost_peer(const struct bridge *bridge);
/* Passes on the messages that it still holds, waiting a moment for that. Takes NULL. */
void bridge_close(struct bridge *bridge);
