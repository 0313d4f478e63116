/* The allow list of git's settings: those that cannot make it run a program, read another
 * configuration or work in another folder (docs/git.md). No I/O. */
#pragma once

#include "drivers/git/config.h"

enum git_verdict {
    GIT_KEY_HARMLESS,
    GIT_KEY_REFUSED,
    GIT_KEY_LOCAL_REMOTE, /* names a repository by path; a push would run its hooks */
    GIT_KEY_WORK_TREE,    /* core.worktree */
};

/* With `removed`, the value does not matter. */
enum git_verdict git_key_judge(const struct git_setting *setting, bool removed);

/* Does it choose a remote by its name, not by a URL or path? */
bool git_key_names_remote(const struct git_setting *setting);

/* Is it one of git's own merge strategies? Any other names a program. */
bool git_is_own_strategy(struct str name);
