/* Files in a folder that git, or a workload, may be changing at the same time. Nothing here follows
 * a link or waits for a pipe or a lease. A folder of -1 is empty. Calls that fail set errno. */
#pragma once

#include "base/file.h"

#include <sys/stat.h>

/* Tells one version of a file from the next. Zeroed means absent. */
struct git_stamp {
    uint64_t inode, size, modified_ns;
    mode_t mode;
};

struct git_stamp git_stamp_at(int folder, const char *name);
struct git_stamp git_stamp_of(int fd);
bool git_stamp_eq(struct git_stamp a, struct git_stamp b);

/* These give a descriptor, or -1. */
int git_open_file(int folder, const char *name);
int git_open_folder(int folder, const char *name);

/* Git writes no holes, and they would let a workload keep us busy at no cost to itself. */
bool git_is_hollow(int fd);
/* These fail at once, with EFBIG, for a file that is hollow or past the limit. */
MUST_USE bool git_read_all(int fd, size_t limit, struct buf *out);
MUST_USE bool git_read_file(int folder, const char *name, size_t limit, struct buf *out);

/* As git_hash_size, for the repository in this folder. */
size_t git_hash_size_in(int folder);
/* Is the file an index that git_index_parse_as takes? */
bool git_is_sound_index(int folder, const char *name, size_t hash_size);
/* Could following the name lead out of the folder? */
bool git_leads_out(int folder, const char *name);

/* Raises SIGIO whenever something in the folder changes, for as long as it is open. */
MUST_USE bool git_watch_folder(int folder);

/* What a file is to hold: `text`, or if that is zeroed a copy of `source`, with its holes. It gets
 * the time of `source`, unless that is -1. */
struct git_content {
    struct str text;
    int source;
    mode_t mode;
};

MUST_USE bool git_fill(int fd, const struct git_content *content);
/* Makes a file that nobody else can be at yet, and gives its descriptor or -1. */
int git_create(int folder, const char *name, const struct git_content *content);

/* Replaces a file as git does, by way of NAME.lock, which is held only for an instant; with no
 * content, removes it. EAGAIN if the lock is taken, or the file is no longer as *stamp says.
 * Afterwards *stamp is the new file's. Its owner can read it, whatever the mode: git passes over a
 * folder whose HEAD it cannot read. */
MUST_USE bool git_replace(int folder, const char *name, const struct git_content *content,
                          struct git_stamp *stamp);

/* A name that nobody can have taken first: NAME.set-aside-XXXXXXXX. */
struct aside_name {
    char text[224];
};
struct aside_name aside_name(const char *name);
/* Renames it so, even where the workload has taken the owner's right to write. */
MUST_USE bool aside_move(int folder, const char *name, const struct aside_name *aside);
