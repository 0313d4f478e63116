#include "base/worker.h"
#include "tests/unit/check.h"

#include <sys/eventfd.h>

static struct loop loop;
static struct err err;
static size_t calls;
static uint64_t last_due;

static void fire_in_order(struct timer *timer)
{
    CHECK(timer->due >= last_due);
    last_due = timer->due;
    calls++;
}

TEST(timers_fire_in_order_however_they_were_moved)
{
    CHECK(loop_init(&loop, &err));
    struct timer timers[200] = {{0}};
    for (int step = 0; step < 3000; step++) {
        struct timer *timer = &timers[check_random() % ARRAY_LEN(timers)];
        timer->fire = fire_in_order;
        if (check_random() % 3)
            timer_start(&loop, timer, check_random() % 30);
        else
            timer_stop(&loop, timer);
    }
    size_t running = loop.timer_count;
    while (loop.timer_count)
        loop_step(&loop, -1);
    CHECK(running > 0);
    CHECK_INT(calls, running);
    loop_free(&loop);
}

static struct watch rivals[2];

static void close_both(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
    loop_close(&loop, &rivals[0]);
    loop_close(&loop, &rivals[1]);
    calls++;
}

TEST(a_watch_stopped_in_a_round_is_not_called_in_it)
{
    CHECK(loop_init(&loop, &err));
    for (size_t i = 0; i < ARRAY_LEN(rivals); i++) {
        rivals[i].ready = close_both;
        CHECK(loop_watch(&loop, &rivals[i], eventfd(1, 0), EPOLLIN));
    }
    loop_step(&loop, 0);
    CHECK_INT(calls, 1);
    loop_free(&loop);
}

static void defer_again(struct task *task)
{
    calls++;
    task_defer(&loop, task);
}

TEST(a_task_that_defers_itself_runs_once_a_round)
{
    CHECK(loop_init(&loop, &err));
    struct task task = {.run = defer_again};
    task_defer(&loop, &task);
    task_defer(&loop, &task);
    loop_step(&loop, -1);
    loop_step(&loop, -1);
    CHECK_INT(calls, 2);
    task_cancel(&loop, &task);
    loop_free(&loop);
}

struct errand {
    struct work work;
    pthread_t thread;
    size_t place;
};

static void note_thread(struct work *work)
{
    CONTAINER_OF(work, struct errand, work)->thread = pthread_self();
}

static void note_place(struct work *work)
{
    CONTAINER_OF(work, struct errand, work)->place = calls++;
}

TEST(work_runs_elsewhere_and_finishes_in_order)
{
    struct worker worker;
    CHECK(loop_init(&loop, &err) && worker_init(&worker, &loop, &err));
    struct errand errands[50];
    for (size_t i = 0; i < ARRAY_LEN(errands); i++) {
        errands[i] = (struct errand){.work = {.run = note_thread, .done = note_place}};
        worker_submit(&worker, &errands[i].work);
    }
    loop_step(&loop, -1);
    worker_free(&worker);
    for (size_t i = 0; i < ARRAY_LEN(errands); i++) {
        CHECK_INT(errands[i].place, i);
        CHECK(!pthread_equal(errands[i].thread, pthread_self()));
    }
    loop_free(&loop);
}
