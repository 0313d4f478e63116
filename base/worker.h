/* A thread for work that would block the loop. Items run one at a time, in order. The thread
 * starts with the first item, so it inherits the confinement in force by then. */
#pragma once

#include "base/loop.h"

#include <pthread.h>

/* Embedded by its owner, and alive until `done` has been called. */
struct work {
    void (*run)(struct work *work);  /* on the worker's thread */
    void (*done)(struct work *work); /* then on the loop's; may submit again or free */
    struct list_link link;
};

struct worker {
    struct loop *loop;
    struct watch wakeup;
    pthread_t thread;
    bool started;
    size_t unfinished;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct list queued, finished;
    bool closing;
};

MUST_USE bool worker_init(struct worker *worker, struct loop *loop, struct err *err);
void worker_submit(struct worker *worker, struct work *work);
/* Blocks until every item, also those submitted meanwhile, is done. */
void worker_drain(struct worker *worker);
/* Drains, then ends the thread. */
void worker_free(struct worker *worker);
