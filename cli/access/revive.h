/* A sandbox that is starting needs a gateway, and cannot start one. Should the gateway and its
 * keeper both go meanwhile, the command that waits for the sandbox starts the next. */
#pragma once

#include "base/loop.h"

/* Zeroed means stopped. Stop its timer once the sandbox has started. */
struct reviver {
    struct timer timer;
    struct loop *loop;
};

void reviver_start(struct reviver *reviver, struct loop *loop);
