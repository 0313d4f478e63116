/* The parts of the proxy are polled: a call that cannot finish says so, and later wakes its owner,
 * who calls again. A wake comes from the loop, and the owner may free the part inside it. */
#pragma once

struct waker {
    void (*wake)(void *owner);
    void *owner;
};

enum outcome { OUTCOME_READY, OUTCOME_WAIT, OUTCOME_REFUSED };
