/* Finds the repositories that no mirror protects, and makes harmless what changed in them during
 * the run. Nothing is deleted: what is taken out is set aside, and reported. */
#pragma once

#include "drivers/git/mirror.h"

#include <time.h>

struct sweep {
    struct git_scope *scope;
    struct mirror **mirrors;
    size_t mirror_count;
    struct timespec since, until; /* of the run; `until` is zero while it lasts */
};

/* Looks at the .git in one folder. True if there is one. */
bool sweep_checkout(const struct sweep *sweep, int folder, const char *path);

enum sweep_reach {
    SWEEP_CHANGED, /* enters only folders whose own entries have changed */
    SWEEP_ALL,
};

/* Walks the writable shares. False if it stopped at the deadline, on the monotonic clock. */
bool sweep_shares(const struct sweep *sweep, enum sweep_reach reach, uint64_t deadline_ms);
