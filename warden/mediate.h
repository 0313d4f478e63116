/* Decides where each held call goes: out through the supervisor, to the warden's own hands, or
 * back to the kernel. */
#pragma once

#include "warden/outbound.h"
#include "warden/unix_datagram.h"

struct mediator {
    struct loop *loop;
    struct notices notices;
    struct outbound outbound;
    struct unix_guard guard;
    struct unix_datagrams datagrams;
};

/* A call_handler, whose owner is a struct mediator. */
void mediate(void *owner, const struct call *call);
