#include "base/worker.h"

#include "base/file.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

enum { STACK_SIZE = 1 << 20 };

static struct work *take_first(struct list *list)
{
    struct work *work = LIST_ITEM(list->first, struct work, link);
    if (work)
        list_remove(list, &work->link);
    return work;
}

static void run_item(struct worker *worker, struct work *work)
{
    work->run(work);
    pthread_mutex_lock(&worker->lock);
    list_append(&worker->finished, &work->link);
    pthread_mutex_unlock(&worker->lock);
    eventfd_write(worker->wakeup.fd, 1);
}

static void *thread_main(void *argument)
{
    struct worker *worker = argument;
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        while (!worker->queued.first && !worker->closing)
            pthread_cond_wait(&worker->changed, &worker->lock);
        struct work *work = take_first(&worker->queued);
        pthread_mutex_unlock(&worker->lock);
        if (!work)
            return NULL;
        run_item(worker, work);
    }
}

static void deliver(struct watch *watch, uint32_t events)
{
    (void)events;
    struct worker *worker = CONTAINER_OF(watch, struct worker, wakeup);
    eventfd_t count;
    eventfd_read(watch->fd, &count);

    pthread_mutex_lock(&worker->lock);
    struct list finished = worker->finished;
    worker->finished = (struct list){0};
    pthread_mutex_unlock(&worker->lock);
    for (struct work *work; (work = take_first(&finished));) {
        worker->unfinished--;
        work->done(work);
    }
}

bool worker_init(struct worker *worker, struct loop *loop, struct err *err)
{
    *worker = (struct worker){.loop = loop,
                              .wakeup.ready = deliver,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    AUTO_CLOSE int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0 || !loop_watch(loop, &worker->wakeup, fd, EPOLLIN))
        return fail_errno(err, "cannot set up a worker thread");
    fd_take(&fd);
    return true;
}

static bool start_thread(struct worker *worker)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    /* Signals belong to the loop's thread. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&worker->thread, &attributes, thread_main, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void worker_submit(struct worker *worker, struct work *work)
{
    worker->unfinished++;
    worker->started = worker->started || start_thread(worker);
    if (!worker->started) {
        /* At the process limit, a slow loop is better than lost work. */
        run_item(worker, work);
        return;
    }
    pthread_mutex_lock(&worker->lock);
    list_append(&worker->queued, &work->link);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void worker_drain(struct worker *worker)
{
    while (worker->unfinished) {
        poll(&(struct pollfd){.fd = worker->wakeup.fd, .events = POLLIN}, 1, -1);
        deliver(&worker->wakeup, EPOLLIN);
    }
}

void worker_free(struct worker *worker)
{
    worker_drain(worker);
    if (worker->started) {
        pthread_mutex_lock(&worker->lock);
        worker->closing = true;
        pthread_mutex_unlock(&worker->lock);
        pthread_cond_signal(&worker->changed);
        pthread_join(worker->thread, NULL);
        worker->started = false;
    }
    loop_close(worker->loop, &worker->wakeup);
}
