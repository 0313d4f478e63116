/* Takes the connections of a listener from unix_listen(). While the process is out of descriptors
 * they wait in the listener's queue, and the loop does not spin. */
#pragma once

#include "base/loop.h"

struct acceptor {
    void (*arrived)(struct acceptor *acceptor, int fd); /* takes fd */
    struct loop *loop;
    int listener; /* borrowed */

    /* The rest is private. */
    struct watch arrivals;
    struct timer pause;
};

/* Set the first three beforehand. Sets errno. */
MUST_USE bool acceptor_start(struct acceptor *acceptor);
/* Safe to repeat. */
void acceptor_stop(struct acceptor *acceptor);
