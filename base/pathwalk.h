/* Follows an absolute path as the kernel would, but shows each symbolic link on the way, so that
 * the caller can ask who might have written it. */
#pragma once

#include "base/file.h"
#include "base/map.h"
#include "base/mem.h"

#include <limits.h>

/* Spares a series of walks from looking at the same folders again. Free `seen` afterwards. */
struct pathwalk_memory {
    struct arena *arena;
    struct map seen;
};

struct pathwalk {
    /* Optional. `link` is the link's own real path; both strings last for the call. */
    void (*on_link)(void *context, const char *link, const char *target);
    void *context;
    const char *root; /* optional: the host folder that stands for /, which no link leaves */
    struct pathwalk_memory *memory; /* optional */

    /* Free of links and dot parts. After ENOENT or EACCES it ends in the parts that could not be
     * looked up; after ENOTDIR it names the file that was in the way. */
    char real[PATH_MAX];
    int error;   /* 0 if the path exists */
    mode_t mode; /* if it does */
};

/* True if the path exists. */
bool pathwalk(struct pathwalk *walk, const char *path);
/* The same for a path that may start from the current directory. */
bool pathwalk_from_here(struct pathwalk *walk, const char *path);

static inline bool path_in(const char *path, const char *folder)
{
    /* Planning asks this of every pair of paths, and most differ within a few bytes. */
    size_t same = 0;
    while (folder[same] && folder[same] == path[same])
        same++;
    bool may_be = !folder[same] || (folder[same] == '/' && !folder[same + 1]);
    return may_be && path_within(str_from(path), str_from(folder));
}

/* Orders paths so that each folder is directly followed by all that lies beneath it. */
int path_compare(const char *a, const char *b);

/* openat() that fails with ELOOP rather than follow a link in any part of the path. With
 * O_PATH | O_NOFOLLOW the last part may be one. The descriptor is close-on-exec. */
int path_open_literal(int folder, const char *path, int flags);
/* The same, but links are followed as if `root` were /. */
int path_open_rooted(int root, const char *path, int flags);
