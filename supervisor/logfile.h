/* An append-only file of lines that never blocks the loop: a thread of its own writes them in
 * batches. Past LOGFILE_SIZE it becomes NAME.1, and LOGFILE_OLDER such files are kept. */
#pragma once

#include "base/buf.h"
#include "base/worker.h"

enum { LOGFILE_SIZE = 16 << 20, LOGFILE_OLDER = 2 };

struct logfile {
    struct loop *loop;
    struct worker writer;
    struct work work;
    struct timer delay;
    struct buf waiting;
    bool writing;
    /* The writer's, while `writing`. */
    struct buf batch;
    const char *name;
    int folder, fd;
    uint64_t size;
    int error; /* the first errno that lost a batch */
};

/* Borrows folder and name until logfile_close. */
MUST_USE bool logfile_open(struct logfile *file, struct loop *loop, int folder, const char *name,
                           struct err *err);
/* The buffer to append one whole line to, or NULL while the disk is too far behind. */
struct buf *logfile_line(struct logfile *file);
/* Writes what is left. Fails if any batch was lost. */
MUST_USE bool logfile_close(struct logfile *file, struct err *err);
