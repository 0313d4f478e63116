/* Stands in for every server that Ultari calls. The fuzzer is linked so that lookups, connections
 * and TLS toward servers end here (dist/fuzz.mk): no input can make it send a packet. */
#pragma once

#include "tests/fuzz/peer.h"

enum { SERVERS_MAX = 8 };

/* Ends a connection. Without it, the last one stays open and silent. */
#define NEXT_CONNECTION "\f"

struct servers {
    size_t count, encrypted; /* of connections */
    struct buf heard[SERVERS_MAX];
    bool spent; /* one more was asked for than there are answers */
};

/* Each connection gets its part of the script, `step` bytes at a time. The result lasts until the
 * next call. */
const struct servers *servers_play(struct str script, size_t step, bool pauses);
/* Runs test_loop(), passing over the time in which nothing happens. */
void servers_run_until(const bool *done);
/* Checks that every connection has been closed, and that nothing still waits. */
void servers_finish(void);
