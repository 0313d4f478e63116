/* The warden's jobs: forks a monitor for each, and carries messages between it and the
 * supervisor. */
#pragma once

#include "warden/monitor.h"

/* Ready once the first three are set. */
struct spawner {
    struct loop *loop;
    struct channel *supervisor;
    struct confinement confinement;
    struct list monitors;
};

/* Handles a MSG_FAMILY_PROCESS message from the supervisor. False if it is malformed. */
MUST_USE bool spawner_handle(struct spawner *spawner, uint16_t type, struct wire *w);
