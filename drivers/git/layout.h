/* What each name in a git folder is for (gitrepository-layout(5)), and which contents of it a
 * sandbox may hand to the host. A name that is not known here never crosses. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/mem.h"

enum git_role {
    GIT_UNKNOWN,

    /* Folders. */
    GIT_REPOSITORY,
    GIT_WORKTREES,
    GIT_WORKTREE, /* what a repository keeps about a linked one */
    GIT_MODULES,  /* on the way to a submodule's repository */
    GIT_STORE,    /* objects: bulky, and written before the refs that name them */
    GIT_REFS,     /* refs and their logs */
    GIT_PLAIN,    /* any other that holds only data */
    GIT_PROGRESS, /* an unfinished rebase, cherry-pick or am */
    GIT_HOOKS,

    /* Files. */
    GIT_DATA,
    GIT_HEAD,
    GIT_CONFIG,
    GIT_PACKED_REFS,
    GIT_COMMONDIR,
    GIT_TODO,
    GIT_STRATEGY,
    GIT_PICK_OPTIONS,
    GIT_APPLY_OPTIONS,
    GIT_CONFLICTS,  /* the paths that rerere reads and writes, unchecked and through links */
    GIT_ALTERNATES, /* a fetch runs git in each repository that is named here */
    GIT_ROLE_COUNT,
};

/* The role of a name in a folder. In GIT_MODULES a folder that has a HEAD is a GIT_REPOSITORY. */
enum git_role git_role_of(enum git_role folder, struct str name, bool is_folder);

/* Is that file the index? */
bool git_is_index(enum git_role folder, struct str name);
/* Or the shared part of a split one? */
bool git_holds_entries(enum git_role folder, struct str name);

/* Is it a folder in which any name is data? */
static inline bool git_role_holds_data(enum git_role role)
{
    return role == GIT_STORE || role == GIT_REFS || role == GIT_PLAIN;
}

/* Must a file's text pass git_make_harmless? */
static inline bool git_role_is_checked(enum git_role role)
{
    return role == GIT_HEAD || role >= GIT_COMMONDIR;
}

enum git_outcome { GIT_KEPT, GIT_CHANGED, GIT_REFUSED };

/* Appends what the host may have of `text`, unless that is nothing. `trusted` is what it has. */
enum git_outcome git_make_harmless(enum git_role role, struct str text, struct str trusted,
                                   struct buf *out);

/* The path in a .git, commondir or gitdir file, after `prefix`; NULL if it has none. */
const char *git_named_folder(struct arena *arena, struct str text, struct str prefix);
