/* A file or a tree as a stream, for uploads and downloads. Memory does not grow with the data.
 *
 * Each name in the stream is one part of a path, within the folder that was entered last. The
 * reader trusts none of it: it follows no link and writes nothing outside its destination. Files
 * keep their permissions, but no set-id or sticky bit, and their time of modification. */
#pragma once

#include "base/err.h"
#include "base/str.h"

#include <sys/stat.h>

enum { ARCHIVE_MAX_DEPTH = 256, ARCHIVE_MAX_HOLES_GIB = 16 };

enum archive_kind {
    ARCHIVE_FILE = 1, /* `size` bytes follow the name */
    ARCHIVE_LINK,     /* the target does */
    ARCHIVE_FOLDER,   /* its entries do, up to a LEAVE */
    ARCHIVE_LEAVE,
};

struct archive_head {
    uint16_t kind, mode;
    uint32_t name_len;
    uint64_t size;
    int64_t seconds, nanoseconds;
};

/* Embedded by its owner. Paths start below the top, which has "", and folders end with a slash. */
struct archive_filter {
    bool (*takes)(struct archive_filter *filter, struct str path);
    void (*enter)(struct archive_filter *filter, int folder, struct str path);
    void (*leave)(struct archive_filter *filter);
};

struct archive_source {
    int folder;
    const char *name;              /* of the top, in that folder */
    const char *shown;             /* what messages call it */
    struct archive_filter *filter; /* may be NULL */
    struct stat state;             /* of Ultari's state folder, which is never sent; or zeroed */
    size_t unreadable;             /* result */
};

/* Links stay links. What is left out is reported on stderr: sockets, pipes and devices, what
 * cannot be read, and a sparse file that takes the holes of all past their limit. */
MUST_USE bool archive_write(int out, struct archive_source *source, struct err *err);

struct archive_destination {
    const char *path; /* absolute, and free of links and dot parts; made if it is missing */
    bool is_folder;   /* even if it does not exist yet */
    /* What the top is called within `path`. A file takes the name `path` itself unless that is a
     * folder, and with `merge` a folder's entries go straight into it. */
    const char *name;
    bool merge;
    /* The user may have meant a file, and so not have offered the names in `path`. Unless that is
     * empty, a folder then only adds names to it, none hidden, and none if `name` has a dot. */
    bool may_mean_file;
};

/* Folders merge with those that exist. Any other entry replaces its namesake once it is whole.
 * Long runs of zeros become holes. */
MUST_USE bool archive_read(int in, const struct archive_destination *destination, struct err *err);
