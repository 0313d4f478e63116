#include "supervisor/logqueue.h"

#include <errno.h>

enum { DELAY_MS = 20, URGENT_DELAY_MS = 1, MOST_WAITING = 6 << 20, KEPT_BUFFER = 256 << 10 };

static void write_batch(struct work *work)
{
    struct logqueue *queue = CONTAINER_OF(work, struct logqueue, work);
    for (enum log_format format = 0; format < LOG_FORMATS; format++) {
        struct buf *batch = &queue->batch[format];
        struct log_id log = {LOG_SANDBOX, format};
        if (batch->len && !logfile_append(queue->folder, log, buf_str(batch)) && !queue->error)
            queue->error = errno;
        batch->len = 0;
        if (batch->capacity > KEPT_BUFFER)
            buf_free(batch);
    }
}

static void take_waiting(struct logqueue *queue)
{
    for (enum log_format format = 0; format < LOG_FORMATS; format++) {
        struct buf spare = queue->batch[format];
        queue->batch[format] = queue->waiting[format];
        queue->waiting[format] = spare;
    }
    queue->pending = queue->urgent = false;
}

static void on_delay(struct timer *timer)
{
    struct logqueue *queue = CONTAINER_OF(timer, struct logqueue, delay);
    take_waiting(queue);
    queue->writing = true;
    worker_submit(&queue->writer, &queue->work);
}

static void schedule(struct logqueue *queue)
{
    if (queue->pending && !queue->writing)
        timer_start(queue->loop, &queue->delay, queue->urgent ? URGENT_DELAY_MS : DELAY_MS);
}

static void on_written(struct work *work)
{
    struct logqueue *queue = CONTAINER_OF(work, struct logqueue, work);
    queue->writing = false;
    schedule(queue);
}

bool logqueue_open(struct logqueue *queue, struct loop *loop, int folder, struct err *err)
{
    *queue = (struct logqueue){.loop = loop,
                               .work = {.run = write_batch, .done = on_written},
                               .delay.fire = on_delay,
                               .folder = folder};
    if (!logfile_append(folder, (struct log_id){LOG_SANDBOX, LOG_TEXT}, STR("")))
        return fail_errno(err, "cannot open the log");
    return worker_init(&queue->writer, loop, err);
}

bool logqueue_has_room(const struct logqueue *queue, bool urgent)
{
    size_t waiting = queue->waiting[LOG_TEXT].len + queue->waiting[LOG_JSON].len;
    return waiting < (urgent ? 2 * MOST_WAITING : MOST_WAITING);
}

struct buf *logqueue_lines(struct logqueue *queue, bool urgent)
{
    if (!queue->pending || (urgent && !queue->urgent)) {
        queue->pending = true;
        queue->urgent = urgent;
        schedule(queue);
    }
    return queue->waiting;
}

bool logqueue_close(struct logqueue *queue, struct err *err)
{
    worker_free(&queue->writer);
    timer_stop(queue->loop, &queue->delay);
    take_waiting(queue);
    write_batch(&queue->work);
    for (enum log_format format = 0; format < LOG_FORMATS; format++) {
        buf_free(&queue->batch[format]);
        buf_free(&queue->waiting[format]);
    }
    errno = queue->error;
    return !queue->error || fail_errno(err, "part of the log could not be written");
}
