/* The host's programs as a sandbox would find them. Agents are mostly installed under the user's
 * home, which no sandbox sees, so those that a provider's rule names are brought in by themselves.
 */
#pragma once

#include "policy/policy.h"

struct programs {
    struct arena *arena;
    const struct policy *policy; /* the effective one */
    const char *workdir;         /* a real host path, or NULL */
    const char *search_path;     /* as $PATH */

    /* What programs_find adds: host paths to share read-only. */
    const char **shares;
    size_t share_count;
    const char **warnings; /* each with its remedy */
    size_t warning_count;
};

/* Looks on the search path for `command`, which may be NULL, and for what providers' rules name.
 * One that the sandbox lacks is shared if such a rule lists it: the file, or its npm package and
 * interpreter, and never what lies beside it. */
void programs_find(struct programs *programs, const char *command);

/* Does the sandbox have a file that one of these would match? */
bool programs_has_any(const struct programs *programs, const struct policy_binary *binaries,
                      size_t count);
