/* TCP connections that leave the fence. The warden connects the caller's socket to its own
 * listener, and passes the accepted end to the supervisor with the caller's identity. A connection
 * that reaches the listener in any other way is closed. */
#pragma once

#include "base/msg_network.h"
#include "warden/errand.h"
#include "warden/names.h"

struct endpoint {
    struct address address;
    uint16_t port;
};

/* Zeroed but for the first three means ready. */
struct outbound {
    struct loop *loop;
    struct channel *channel;
    const struct names *names;
    struct watch listener;
    struct list asking, arriving;
    uint32_t last_id;
    struct endpoint *aliases; /* what each captured connection was aimed at */
};

MUST_USE bool outbound_start(struct outbound *outbound, struct err *err);

/* Is it loopback, which stays inside the fence? */
bool endpoint_is_local(const struct endpoint *endpoint);
/* Is a TCP connection to it ours to make: not local, or the explicit proxy? */
bool outbound_wants(const struct endpoint *endpoint);

/* Takes over a connect() of a TCP socket to such an endpoint. */
void outbound_connect(struct outbound *outbound, struct errand *errand,
                      const struct endpoint *endpoint);
void outbound_verdict(struct outbound *outbound, const struct msg_verdict *verdict);

/* If the socket was captured, gives the peer that its caller asked for. */
bool outbound_peer(const struct outbound *outbound, int socket, struct socket_name *peer);
