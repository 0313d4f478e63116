/* One layer's changes to a tree, by name: what layer.c needs of the file system. No call leaves
 * the tree, whatever links it holds. Calls fail with errno set. */
#pragma once

#include "base/map.h"
#include "base/mem.h"

#include <sys/types.h>
#include <time.h>

/* Starts zeroed but for `root` and a `folder` of -1. */
struct changes {
    int root;
    uint64_t implied; /* folders made because they lead to an entry */

    /* The rest is private. */
    struct arena arena;
    struct map own; /* what this layer has made, which its whiteouts leave alone */
    char *path;     /* of the current folder, or NULL */
    int folder;
    ino_t inode;
    struct timespec modified;
};

void changes_free(struct changes *changes);

/* Makes this the current folder, creating what is missing. "" is the root. */
MUST_USE bool changes_enter(struct changes *changes, const char *path);

/* These take one name in the current folder, and replace what has it. Folders merge. */
MUST_USE bool changes_add_folder(struct changes *changes, const char *name, mode_t mode);
MUST_USE bool changes_add_link(struct changes *changes, const char *name, const char *target);
MUST_USE bool changes_add_hard_link(struct changes *changes, const char *name,
                                    const char *target_folder, const char *target_name);
/* Returns the new file, open for writing, or -1. */
MUST_USE int changes_add_file(struct changes *changes, const char *name);
/* For an entry of a kind that is not made. */
MUST_USE bool changes_add_nothing(struct changes *changes, const char *name);

/* Of a folder or link that was just added. */
MUST_USE bool changes_set_time(struct changes *changes, const char *name, struct timespec when);

/* Removes what lower layers have under the name, or with NULL in the whole current folder. */
MUST_USE bool changes_white_out(struct changes *changes, const char *name);
