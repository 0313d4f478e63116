/* What the keeper's parts that protect git share: where paths lie, which settings may reach the
 * host, and how the user is told. Paths are the fence's, and so the host's too. */
#pragma once

#include "base/map.h"
#include "drivers/fence/tree.h"
#include "drivers/git/config.h"

#include <time.h>

struct git_scope {
    struct tree *tree;
    void (*notify)(void *context, const char *text);
    void *context;
    struct timespec since; /* when the run began, on the clock of files' times */
    unsigned told;
    bool awaits_sweep; /* an index is marked or held back until MIRROR_SWEPT */
};

static inline bool git_is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec < b.tv_nsec);
}

/* The first hundred are passed on, so that a workload cannot flood the log. */
PRINTF(2, 3) void git_tell(struct git_scope *scope, const char *format, ...);

/* The writable share that holds the path, unless it is protected or hidden there; or NULL. */
const struct spec_entry *git_writable_share(const struct git_scope *scope, const char *path);
/* Opens a path in such a share, following no link. */
int git_open_path(const struct git_scope *scope, const char *path, int flags);
/* `path` as seen from `folder`, without looking at the disk. NULL if ".." follows a name, since
 * that name could be a link. */
const char *git_join(struct arena *arena, const char *folder, struct str path);

/* Can the workload put no hook or setting in the repository at this path? */
bool git_is_out_of_reach(const struct git_scope *scope, const char *path);

enum { GIT_ALTERNATES_MAX = 64 << 10 };
/* Does each folder of objects pass that is named by `alternates`, the text of that file in `info`?
 */
bool git_all_lenders(const char *info, struct str alternates,
                     bool (*passes)(const void *context, const char *objects), const void *context);

/* One configuration file, being judged. */
struct git_review {
    struct git_scope *scope;
    const char *folder; /* the git folder that holds it */
    bool allows_paths;  /* as remotes */
    bool only_links;    /* the rest has been judged, but a link can be made later */
    struct buf refused; /* the keys, as a list for a message */
    struct buf remote;  /* the path of the last remote among them, if there is one */

    struct map paths; /* private: by key */
    struct arena arena;
};

void git_review_free(struct git_review *review);
struct git_config_judge git_review_judge(struct git_review *review);
