/* Keeps the entries that lie in shared folders in force while the host changes those folders. A
 * mount comes off when the host replaces the file beneath it, and a name that does not exist
 * cannot carry one.
 *
 * It watches with dnotify, which raises SIGIO: inotify allows a user only 128 watchers, and takes
 * milliseconds to close one. */
#pragma once

#include "drivers/git/watch.h"

struct guard {
    struct tree *tree;
    void (*notify)(void *context, const char *text);
    void *context;

    /* The rest starts zeroed. */
    struct guarded *names;
    size_t name_count;
    struct guard_folder *folders;
    size_t folder_count;
    struct git_watch git;
    bool blind; /* something can change with no event */
};

/* Call it before any workload runs, with SIGIO blocked. */
MUST_USE bool guard_start(struct guard *guard, struct err *err);

/* Call it on SIGIO, and when guard_timeout() has passed. If it fails, end the sandbox. */
MUST_USE bool guard_review(struct guard *guard, struct err *err);

/* In milliseconds; -1 for none. */
int guard_timeout(const struct guard *guard);

/* Once the workload is dead: sets aside the new names that are still there. */
MUST_USE bool guard_finish(struct guard *guard, struct err *err);

/* After that and the last report, just before exiting: it may leave work to a child. */
void guard_linger(struct guard *guard);
