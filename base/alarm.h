/* A timer on the wall clock. Unlike a struct timer it counts time suspended, and follows the clock
 * when that is set. Zeroed but for the callback means ready. */
#pragma once

#include "base/loop.h"

struct alarm {
    void (*ring)(struct alarm *alarm);
    struct watch watch;
};

/* Rings once, at that many seconds since the epoch, or soon if they have passed. 0 stops it. */
MUST_USE bool alarm_set(struct loop *loop, struct alarm *alarm, uint64_t seconds, struct err *err);
