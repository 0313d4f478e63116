/* Gives the fence a git folder of its own in the place of the host's, and keeps the two alike.
 *
 * The host's folder is never writable in the fence, so there is nothing to race for: what crosses
 * is copied by the keeper, under git's locks, if layout.h and keys.h allow it. Objects, refs and
 * their logs are not copied but mounted, so a commit is on the host when git returns. */
#pragma once

#include "drivers/git/scope.h"

/* The fence's own, in each repository; and in that, the host's folder, read-only and live. */
#define MIRROR_OWN ".ultari"
#define MIRROR_VIEW "host-git"

struct mirror;

/* Mounts it. Call it before any workload runs, with SIGIO blocked. It lasts as long as the
 * process. NULL on failure. */
struct mirror *mirror_start(struct git_scope *scope, const char *path, struct err *err);

enum {
    MIRROR_SETTLED = 1, /* the start is over: there is time for the work that it put off */
    MIRROR_PATROL = 2,  /* look for links and alternates in the live folders */
    MIRROR_FINAL = 4,   /* the workload is dead */
    MIRROR_GIVE_UP = 8, /* set aside on the host what still cannot be saved */
    MIRROR_SWEPT = 16,  /* and the repositories that it made are harmless */
    MIRROR_IN_USE = 32, /* a git command is about to run in the fence */
};

enum mirror_state {
    MIRROR_ALIKE,
    MIRROR_BLOCKED,     /* a lock was in the way: call again soon */
    MIRROR_REFS_BEHIND, /* likewise, and until then the fence may read old packed refs */
};

/* Carries the changes of each side to the other; call it on SIGIO. */
enum mirror_state mirror_sync(struct mirror *mirror, unsigned flags);

/* False once the host has removed or replaced its folder. */
bool mirror_is_in_place(const struct mirror *mirror);
/* True once the live folders have been too many, or too deep, to patrol. */
bool mirror_is_overrun(const struct mirror *mirror);
/* The host's folder. */
const char *mirror_path(const struct mirror *mirror);
int mirror_host_folder(const struct mirror *mirror);
/* Is the path a repository, or a worktree's part of one, whose contents the mirror has checked? */
bool mirror_vouches_for(const struct mirror *mirror, const char *path);
