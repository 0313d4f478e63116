/* Tells the supervisor what the warden refused, at a rate that a workload cannot turn into a
 * flood. Each kind has its own allowance, so that one cannot drown another. */
#pragma once

#include "base/msg_network.h"
#include "warden/call.h"

/* Zeroed but for the first two means ready. */
struct notices {
    struct loop *loop;
    struct channel *channel;
    struct {
        uint64_t paid_until; /* each notice costs a fixed time */
        uint32_t left_out;
    } kinds[NOTICE_KINDS];
};

/* `call` names the caller, so it must not have been answered yet. It may be NULL. */
void notice_send(struct notices *notices, enum notice_kind kind, const struct call *call,
                 struct msg_target target);
