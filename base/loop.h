/* One thread's event loop: descriptors, timers and deferred tasks. Each is a struct that its
 * owner embeds, zeroed but for the callback, and finds again with CONTAINER_OF. Any of them
 * may be stopped and freed from inside any callback; stopping one twice is harmless. */
#pragma once

#include "base/err.h"
#include "base/list.h"

#include <sys/epoll.h>

struct watch {
    void (*ready)(struct watch *watch, uint32_t events);
    int fd;
    bool active;
};

struct timer {
    void (*fire)(struct timer *timer);
    uint64_t due;
    size_t slot; /* 1-based place in the heap; 0 when stopped */
};

struct task {
    void (*run)(struct task *task);
    struct list_link link;
};

enum { LOOP_BATCH = 64 };

struct loop {
    uint64_t now; /* clock_monotonic_ms() at the last wake-up; the rest is private */
    int epoll;
    bool stopped;
    struct epoll_event batch[LOOP_BATCH];
    size_t batch_next, batch_count;
    struct timer **timers;
    size_t timer_count, timer_capacity;
    struct list tasks;
};

MUST_USE bool loop_init(struct loop *loop, struct err *err);
void loop_free(struct loop *loop);
/* Runs until loop_stop; it can then be run again. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* Runs the tasks that remain, such as the freeing of closed streams, before loop_free. */
void loop_drain(struct loop *loop);
/* One round, waiting at most timeout_ms (-1 for no limit). */
void loop_step(struct loop *loop, int timeout_ms);

/* Starts watching fd for EPOLL* events, or changes the events. Sets errno on failure. */
MUST_USE bool loop_watch(struct loop *loop, struct watch *watch, int fd, uint32_t events);
/* Call it before closing the descriptor, which stays the caller's. */
void loop_unwatch(struct loop *loop, struct watch *watch);
/* Stops watching and closes the descriptor, if the watch is active. */
void loop_close(struct loop *loop, struct watch *watch);

/* Fires once. Starting a running timer moves it. */
void timer_start(struct loop *loop, struct timer *timer, uint64_t delay_ms);
void timer_stop(struct loop *loop, struct timer *timer);

/* Runs the task once, after this round's events. A task deferred by a task runs in the next
 * round, so work that yields this way starves nothing. */
void task_defer(struct loop *loop, struct task *task);
void task_cancel(struct loop *loop, struct task *task);

/* Does not count time suspended. */
uint64_t clock_monotonic_ms(void);
/* Since the epoch. */
uint64_t clock_wall_ms(void);
