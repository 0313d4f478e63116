#include "base/loop.h"

#include "base/file.h"
#include "base/mem.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

static uint64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint64_t clock_monotonic_ms(void)
{
    return clock_ms(CLOCK_MONOTONIC);
}

uint64_t clock_wall_ms(void)
{
    return clock_ms(CLOCK_REALTIME);
}

bool loop_init(struct loop *loop, struct err *err)
{
    *loop = (struct loop){.now = clock_monotonic_ms(), .epoll = epoll_create1(EPOLL_CLOEXEC)};
    return loop->epoll >= 0 || fail_errno(err, "cannot create an event loop");
}

void loop_free(struct loop *loop)
{
    fd_close(&loop->epoll);
    free(loop->timers);
    loop->timers = NULL;
}

bool loop_watch(struct loop *loop, struct watch *watch, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(loop->epoll, watch->active ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) < 0)
        return false;
    watch->fd = fd;
    watch->active = true;
    return true;
}

void loop_unwatch(struct loop *loop, struct watch *watch)
{
    if (!watch->active)
        return;
    watch->active = false;
    epoll_ctl(loop->epoll, EPOLL_CTL_DEL, watch->fd, NULL);
    for (size_t i = loop->batch_next; i < loop->batch_count; i++)
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
}

void loop_close(struct loop *loop, struct watch *watch)
{
    if (!watch->active)
        return;
    loop_unwatch(loop, watch);
    fd_close(&watch->fd);
}

static void place(struct loop *loop, struct timer *timer, size_t slot)
{
    loop->timers[slot] = timer;
    timer->slot = slot;
}

/* Puts timer in the heap, moving up or down from the free `slot`. */
static void settle(struct loop *loop, struct timer *timer, size_t slot)
{
    struct timer **heap = loop->timers;
    for (; slot > 1 && heap[slot / 2]->due > timer->due; slot /= 2)
        place(loop, heap[slot / 2], slot);
    for (size_t child; (child = slot * 2) <= loop->timer_count; slot = child) {
        if (child < loop->timer_count && heap[child + 1]->due < heap[child]->due)
            child++;
        if (heap[child]->due >= timer->due)
            break;
        place(loop, heap[child], slot);
    }
    place(loop, timer, slot);
}

void timer_start(struct loop *loop, struct timer *timer, uint64_t delay_ms)
{
    /* Never due in this round, so a timer that restarts itself cannot spin. */
    timer->due = loop->now + (delay_ms ? delay_ms : 1);
    if (!timer->slot && ++loop->timer_count >= loop->timer_capacity) {
        loop->timer_capacity = loop->timer_count * 2;
        loop->timers = mem_resize(loop->timers, loop->timer_capacity, sizeof(struct timer *));
    }
    settle(loop, timer, timer->slot ? timer->slot : loop->timer_count);
}

void timer_stop(struct loop *loop, struct timer *timer)
{
    if (!timer->slot)
        return;
    struct timer *last = loop->timers[loop->timer_count--];
    if (last != timer)
        settle(loop, last, timer->slot);
    timer->slot = 0;
}

void task_defer(struct loop *loop, struct task *task)
{
    if (!list_holds(&loop->tasks, &task->link))
        list_append(&loop->tasks, &task->link);
}

void task_cancel(struct loop *loop, struct task *task)
{
    list_remove(&loop->tasks, &task->link);
}

static int wait_limit(const struct loop *loop, int timeout_ms)
{
    if (loop->tasks.count)
        return 0;
    if (!loop->timer_count)
        return timeout_ms;
    uint64_t due = loop->timers[1]->due;
    size_t left = due > loop->now ? due - loop->now : 0;
    return (int)size_min(left, timeout_ms < 0 ? INT_MAX : (size_t)timeout_ms);
}

void loop_step(struct loop *loop, int timeout_ms)
{
    int count = epoll_wait(loop->epoll, loop->batch, LOOP_BATCH, wait_limit(loop, timeout_ms));
    if (count < 0 && errno != EINTR)
        abort();
    loop->now = clock_monotonic_ms();

    loop->batch_count = count > 0 ? (size_t)count : 0;
    for (loop->batch_next = 0; loop->batch_next < loop->batch_count;) {
        struct epoll_event event = loop->batch[loop->batch_next++];
        struct watch *watch = event.data.ptr;
        if (watch)
            watch->ready(watch, event.events);
    }
    while (loop->timer_count && loop->timers[1]->due <= loop->now) {
        struct timer *timer = loop->timers[1];
        timer_stop(loop, timer);
        timer->fire(timer);
    }
    for (size_t left = loop->tasks.count; left && loop->tasks.first; left--) {
        struct task *task = CONTAINER_OF(loop->tasks.first, struct task, link);
        task_cancel(loop, task);
        task->run(task);
    }
}

void loop_run(struct loop *loop)
{
    while (!loop->stopped)
        loop_step(loop, -1);
    loop->stopped = false;
}

void loop_drain(struct loop *loop)
{
    while (loop->tasks.count)
        loop_step(loop, 0);
}

void loop_stop(struct loop *loop)
{
    loop->stopped = true;
}
