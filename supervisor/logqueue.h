/* Writes a log without ever blocking the loop: a thread of its own appends the lines in batches. */
#pragma once

#include "base/logfile.h"
#include "base/worker.h"

struct logqueue {
    struct loop *loop;
    struct worker writer;
    struct work work;
    struct timer delay;
    struct buf waiting[LOG_FORMATS];
    bool pending, urgent, writing;
    /* The writer's, while `writing`. */
    struct buf batch[LOG_FORMATS];
    int folder;
    int error; /* the first errno that lost a batch */
};

/* Borrows the folder until logqueue_close. */
MUST_USE bool logqueue_open(struct logqueue *queue, struct loop *loop, int folder, struct err *err);
/* False while the disk is too far behind. Urgent lines have room of their own. */
bool logqueue_has_room(const struct logqueue *queue, bool urgent);
/* Buffers, by format, to append whole lines to. Urgent ones do not wait for a batch to fill. */
struct buf *logqueue_lines(struct logqueue *queue, bool urgent);
/* Writes what is left. Fails if any batch was lost. */
MUST_USE bool logqueue_close(struct logqueue *queue, struct err *err);
