/* Keeps the host's git safe from one fence, in its keeper (docs/git.md): a mirror for each
 * repository that planning found, and sweeps for the others. */
#pragma once

#include "drivers/git/barrier.h"
#include "drivers/git/sweep.h"

struct git_watch {
    struct git_scope scope;

    /* The rest starts zeroed. */
    struct sweep sweep;
    struct barrier barrier; /* if there are mirrors */
    int *vacancies;         /* the folders of spec_git.vacancies; each may be -1 */
    uint64_t started_ms, due_ms;
    bool swept;
    bool idle; /* the caller sets it, if the workload is known to have written no byte */
};

/* Call it before any workload runs, with SIGIO blocked. */
MUST_USE bool git_watch_start(struct git_watch *watch, struct err *err);

/* Mounts those of spec_git.copies. Call it next, once the protected names are covered. */
void git_watch_make_copies(struct git_watch *watch);

/* Call it on SIGIO, and at `due_ms` if that is not 0. If it fails, end the sandbox. */
MUST_USE bool git_watch_review(struct git_watch *watch, struct err *err);

/* Once the workload is dead and reaped: hands the last changes to the host, and sweeps. */
void git_watch_finish(struct git_watch *watch);

/* Last of all: sweeps what that left out after an idle run, which can still have moved or linked
 * something. In a large tree it returns twice, at once and in an orphan that has done the work;
 * exit then. */
void git_watch_linger(struct git_watch *watch);
