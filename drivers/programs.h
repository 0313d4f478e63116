/* The host's programs as a sandbox would find them. Agents and toolchains are mostly installed
 * under the user's home, which no sandbox sees, so they are brought in by themselves. */
#pragma once

#include "policy/policy.h"

struct program_list {
    const char **items;
    size_t count;
};

struct programs {
    struct arena *arena;
    const struct policy *policy; /* the effective one */
    const char *workdir;         /* a real host path, or NULL */
    const char *search_path;     /* as $PATH */
    bool with_toolchains;        /* and with the command, whether or not a provider lists it */

    /* What programs_find adds. */
    struct program_list shares;     /* host paths to share read-only */
    struct program_list toolchains; /* the same, but nobody misses one that cannot be shared */
    struct program_list secrets;    /* files in those that must stay hidden */
    struct program_list variables;  /* KEY=VALUE */
    struct program_list user_sites; /* Python's own packages of the user, from `home` */
    struct program_list warnings;   /* each with its remedy */
    const char *home;               /* the user's, as a real path; NULL without toolchains */

    /* Private to toolchains.c. */
    const char *named_home;
    const char **kit_roots;
};

/* Looks on the search path for `command`, which may be NULL, and for what providers' rules name.
 * One that the sandbox lacks is shared if such a rule lists it: the file, or its npm package and
 * interpreter, and never what lies beside it. */
void programs_find(struct programs *programs, const char *command);

/* Does the policy, or what has been found so far, put this path in the sandbox? */
bool programs_lists(const struct programs *programs, const char *path, bool only_writable);

/* Does the sandbox have a file that one of these would match? */
bool programs_has_any(const struct programs *programs, const struct policy_binary *binaries,
                      size_t count);

static inline void programs_push(struct programs *programs, struct program_list *list,
                                 const char *text)
{
    *ARENA_PUSH(programs->arena, list->items, list->count) = text;
}
