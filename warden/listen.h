/* The warden's own sockets on the fence's loopback. */
#pragma once

#include "base/loop.h"

/* Binds a non-blocking IPv4 socket of `type` (host byte order), listens if it is a stream, and
 * watches it for input. */
MUST_USE bool listen_on(struct loop *loop, struct watch *watch, int type, uint32_t address,
                        uint16_t port, struct err *err);

/* The next connection, non-blocking, or -1. With no descriptor left it turns the client away,
 * since a listener that stayed readable would spin the loop. */
int listen_accept(const struct watch *watch);
