/* Stands in for a connected Unix datagram socket (see unix_datagram.h). The workload holds one end
 * of a SOCK_SEQPACKET pair. What it writes there goes out through `sender`, and what arrives at its
 * `original` socket comes back in, descriptors included. The relay ends with either side. */
#pragma once

#include "base/loop.h"

enum { UNIX_DATAGRAM_MAX = 256 << 10, UNIX_RELAYS_MAX = 1024 };

/* Borrows both sockets. Returns the workload's end, or -errno. */
MUST_USE int unix_relay_open(struct loop *loop, struct list *relays, int original, int sender);

/* If `end` is the workload's end of a relay, lends the socket that it replaced; else -1. */
int unix_relay_original(const struct list *relays, int end);
