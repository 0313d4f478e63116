/* Builds the fence in a pod's other container, whose first program is drivers/engine/entry.h. */
#pragma once

#include "drivers/driver.h"
#include "drivers/engine/entry.h"
#include "drivers/kubernetes/order.h"

struct pod_fence {
    /* Set by the caller. The loop runs whenever there is something to wait for. */
    struct loop *loop;
    const bool *give_up;

    struct sandbox box; /* its `process` is 0 until there is a keeper */

    /* Private. */
    struct arena arena;
    int entry;
    int fds[ENTRY_FD_COUNT];
    int root;
    struct image image;
    struct spec spec;
};

/* Returns once the warden is ready on box.channel. It borrows from the order, and *answer from the
 * fence. After an order with no policy there is no warden. */
MUST_USE bool pod_fence_build(struct pod_fence *fence, struct order *order,
                              struct order_answer *answer, struct err *err);

/* Call it once box.channel is closed, which ends the warden. It returns when all in that container
 * is dead. */
void pod_fence_end(struct pod_fence *fence);
