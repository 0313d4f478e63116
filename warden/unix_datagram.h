/* Unix datagrams on a kernel whose Landlock cannot guard sockets. sendmsg() keeps its address in
 * memory, out of a filter's sight, and mediating every sendmsg() would slow all streams. So the
 * workload never holds a Unix datagram socket that can send:
 *
 *  - socket() gives one that is shut for writing. It binds and receives as ever.
 *  - sendto() is sent by the warden, from an abstract name that spells the sender's own.
 *  - connect() swaps it for one end of a SOCK_SEQPACKET pair, and the warden relays the other.
 *  - socketpair() gives a SOCK_SEQPACKET pair, which ignores addresses.
 *  - sendmsg() with an address fails with EPIPE.
 *
 * Each function sees the call answered. */
#pragma once

#include "warden/unix_guard.h"

/* Zeroed but for the first two means ready. */
struct unix_datagrams {
    struct loop *loop;
    struct unix_guard *guard;
    struct list relays;
};

void unix_datagram_socket(const struct call *call);
void unix_datagram_socketpair(const struct call *call);
void unix_datagram_connect(struct unix_datagrams *datagrams, struct errand *errand);
/* For a Unix socket of any type. */
void unix_datagram_sendto(struct unix_datagrams *datagrams, struct errand *errand);
