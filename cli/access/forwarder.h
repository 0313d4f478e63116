/* The process that listens on the host for one forward, and carries each connection to the
 * sandbox's loopback. While it runs it has a socket in the sandbox's folder, named after its port
 * and address; a byte sent there stops it. */
#pragma once

#include "base/address.h"
#include "base/err.h"
#include "base/mem.h"

#define FORWARD_SOCKET_PREFIX "forward-"

struct forward {
    const char *sandbox;
    struct address bind, target;
    uint16_t port; /* 0 for any, until it is listened on */
    uint16_t target_port;
};

/* "[BIND:]PORT", where BIND is an address, in brackets if it is IPv6, or localhost. */
MUST_USE bool forward_parse(const char *text, bool any_port, struct forward *forward,
                            struct err *err);
/* Gives a listening socket, or -1 with the reason. */
MUST_USE int forward_listen(struct forward *forward, struct err *err);
/* Serves until it is stopped or the sandbox ends. With `background` a new process does, and this
 * returns once it is listening. */
MUST_USE bool forward_run(struct arena *arena, struct forward *forward, bool background,
                          struct err *err);
