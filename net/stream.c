#include "net/stream_kind.h"

#include "base/buf.h"

#include <stdlib.h>

enum {
    /* Output is gathered up to here, so more than this is waiting only if the peer is slow. */
    GATHER_LIMIT = 64 * 1024,
    /* A transport gathers too, so from this size on a second queue would only add a copy. */
    STACKED_WRITE_MIN = 4 * 1024,
    /* How long a closed stream waits for the peer to take its output, and then to end its own. */
    DELIVERY_MS = 10 * 60 * 1000,
    LINGER_MS = 5000,
};

/* One event sets off a chain of streams: socket, TLS, owner, TLS, socket. Following it to its end
 * at once keeps the bytes in the processor's cache and returns the buffers for the next event. */
static struct list chain;
static bool following_chain;

static size_t unsent_total, undelivered_total; /* of those members, over every stream */

static void schedule(struct stream *stream)
{
    if (stream->due)
        return;
    stream->due = true;
    if (following_chain)
        list_append(&chain, &stream->link);
    else
        task_defer(stream->loop, &stream->task);
}

static void unschedule(struct stream *stream)
{
    list_remove(&chain, &stream->link);
    task_cancel(stream->loop, &stream->task);
    stream->due = false;
}

/* Output */

static void count_unsent(struct stream *stream)
{
    unsent_total -= stream->unsent;
    stream->unsent = queue_len(&stream->out);
    unsent_total += stream->unsent;
}

size_t streams_unsent(void)
{
    return unsent_total;
}

static void flush(struct stream *stream)
{
    if (stream->established && !stream->error && queue_len(&stream->out) > 0)
        queue_drop(&stream->out, stream->ops->send(stream, queue_str(&stream->out)));
    if (stream->error)
        queue_drop(&stream->out, SIZE_MAX);
    queue_trim(&stream->out);
    count_unsent(stream);
}

static void finish_if_flushed(struct stream *stream)
{
    bool cut = stream->output == STREAM_CUTTING;
    if (!cut && stream->output != STREAM_ENDING)
        return;
    if (!stream->established || stream->error || queue_len(&stream->out) > 0)
        return;
    stream->output = STREAM_FINISHED;
    stream->ops->finish(stream, cut);
}

void stream_queued(struct stream *stream)
{
    if (stream->output == STREAM_FINISHED)
        queue_free(&stream->out);
    if (queue_len(&stream->out) >= GATHER_LIMIT)
        flush(stream);
    count_unsent(stream);
    schedule(stream);
}

static void write_out(struct stream *stream, struct str data, bool secret)
{
    if (stream->error || stream->output != STREAM_WRITING || data.len == 0)
        return;
    size_t worth_sending = stream->transport ? STACKED_WRITE_MIN : GATHER_LIMIT;
    bool direct = stream->established && data.len >= worth_sending;
    if (direct)
        flush(stream);
    stream->out.secret |= secret; /* before sending, as some kinds of stream look at it */
    if (direct && !stream->error && queue_len(&stream->out) == 0)
        data = str_skip(data, stream->ops->send(stream, data));
    queue_add(&stream->out, data);
    stream_queued(stream);
}

void stream_write(struct stream *stream, struct str data)
{
    write_out(stream, data, false);
}

void stream_write_secret(struct stream *stream, struct str data)
{
    write_out(stream, data, true);
}

bool stream_congested(struct stream *stream)
{
    stream->wants_room = stream->error || queue_len(&stream->out) >= GATHER_LIMIT ||
                         (stream->transport && stream_congested(stream->transport));
    return stream->wants_room;
}

static void end_output(struct stream *stream, enum stream_output how)
{
    if (stream->output == STREAM_WRITING)
        stream->output = how;
    schedule(stream);
}

void stream_shutdown(struct stream *stream)
{
    end_output(stream, STREAM_ENDING);
}

void stream_cut(struct stream *stream)
{
    end_output(stream, STREAM_CUTTING);
}

/* Input */

static enum stream_status fill_past(struct stream *stream, size_t seen)
{
    enum stream_status status = stream_established(stream);
    if (status != STREAM_OK)
        return status;
    while (queue_len(&stream->in) <= seen && stream->input == STREAM_OK) {
        status = stream->ops->fill(stream);
        if (status == STREAM_AGAIN)
            break;
        stream->input = status;
    }
    if (queue_len(&stream->in) > seen)
        return STREAM_OK;
    return stream->input == STREAM_OK ? STREAM_AGAIN : stream->input;
}

enum stream_status stream_read_more(struct stream *stream, size_t seen, struct str *data)
{
    enum stream_status status = fill_past(stream, seen);
    stream->wants_input = status == STREAM_AGAIN;
    queue_trim(&stream->in);
    *data = queue_str(&stream->in);
    return status;
}

enum stream_status stream_read(struct stream *stream, struct str *data)
{
    return stream_read_more(stream, 0, data);
}

void stream_consume(struct stream *stream, size_t count)
{
    queue_drop(&stream->in, count);
    if (stream->in.block && queue_len(&stream->in) == 0)
        schedule(stream); /* to give the buffer back */
}

void stream_wipe_input(struct stream *stream)
{
    stream->in.secret = stream->in.block != NULL;
}

/* State */

void stream_on_ready(struct stream *stream, void (*ready)(void *owner), void *owner)
{
    stream->ready = ready;
    stream->owner = owner;
}

enum stream_status stream_established(const struct stream *stream)
{
    if (stream->established)
        return STREAM_OK;
    return stream->error ? STREAM_FAILED : STREAM_AGAIN;
}

const char *stream_error(const struct stream *stream)
{
    return stream->error;
}

struct str stream_protocol(const struct stream *stream)
{
    return str_from(stream->protocol);
}

enum stream_status stream_fail(struct stream *stream, const char *format, ...)
{
    if (stream->error)
        return STREAM_FAILED;
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    stream->error = buf_cstr(&text);
    schedule(stream);
    return STREAM_FAILED;
}

/* Closing */

static void give_up(struct stream *stream, enum stream_life how)
{
    if (!stream)
        return;
    stream->life = how;
    stream->ready = NULL;
    if (how == STREAM_CLOSING)
        stream_shutdown(stream);
    schedule(stream);
}

void stream_close(struct stream *stream)
{
    give_up(stream, STREAM_CLOSING);
}

void stream_abort(struct stream *stream)
{
    give_up(stream, STREAM_ABORTING);
}

static void count_undelivered(struct stream *stream, bool undelivered)
{
    undelivered_total -= stream->undelivered;
    stream->undelivered = undelivered;
    undelivered_total += stream->undelivered;
}

size_t streams_undelivered(void)
{
    return undelivered_total;
}

static void destroy(struct stream *stream, bool aborted)
{
    give_up(stream->transport, aborted ? STREAM_ABORTING : STREAM_CLOSING);
    unschedule(stream);
    timer_stop(stream->loop, &stream->closing);
    queue_free(&stream->in);
    queue_free(&stream->out);
    count_unsent(stream);
    count_undelivered(stream, false);
    free(stream->protocol);
    free(stream->error);
    stream->ops->destroy(stream, aborted);
}

static void closing_timed_out(struct timer *timer)
{
    struct stream *stream = CONTAINER_OF(timer, struct stream, closing);
    destroy(stream, stream->output != STREAM_FINISHED);
}

/* Closing a socket with input unread resets it, and the peer may lose our last bytes. */
static bool discard_input(struct stream *stream)
{
    struct str data;
    enum stream_status status;
    while ((status = stream_read(stream, &data)) == STREAM_OK)
        queue_drop(&stream->in, data.len);
    return status != STREAM_AGAIN;
}

static void wind_down(struct stream *stream)
{
    bool was_finished = stream->output == STREAM_FINISHED;
    bool pointless = !stream->established && queue_len(&stream->out) == 0;
    if (stream->life == STREAM_ABORTING || stream->error || pointless) {
        destroy(stream, true);
        return;
    }
    finish_if_flushed(stream);
    bool finished = stream->output == STREAM_FINISHED;
    bool input_over = stream->transport || discard_input(stream);
    count_undelivered(stream, !finished);
    if (finished && input_over)
        destroy(stream, false);
    else if (!stream->closing.slot || finished != was_finished)
        timer_start(stream->loop, &stream->closing, finished ? LINGER_MS : DELIVERY_MS);
}

/* Events */

static bool take_news(struct stream *stream)
{
    bool news = stream->woken && stream->wants_input;
    news |= stream->established != stream->established_told;
    news |= stream->error && !stream->error_told;
    news |= stream->wants_room && !stream_congested(stream);
    stream->woken = false;
    stream->established_told = stream->established;
    stream->error_told = stream->error != NULL;
    return news;
}

/* The only place where owners are called and streams freed, so neither happens under a caller. */
static void settle(struct stream *stream)
{
    bool shaking_hands = stream_established(stream) == STREAM_AGAIN && stream->ops->establish;
    if (shaking_hands && stream->life != STREAM_ABORTING)
        stream->established = stream->ops->establish(stream);
    if (stream->established && stream->transport && stream->transport->error)
        stream_fail(stream, "%s", stream->transport->error);
    flush(stream);
    if (stream->life != STREAM_OWNED) {
        wind_down(stream);
        return;
    }
    finish_if_flushed(stream);
    if (take_news(stream) && stream->ready)
        stream->ready(stream->owner);
    queue_trim(&stream->in);
}

static void follow_chain(struct task *task)
{
    struct stream *stream = CONTAINER_OF(task, struct stream, task);
    following_chain = true;
    for (; stream; stream = LIST_ITEM(chain.first, struct stream, link)) {
        unschedule(stream);
        settle(stream);
    }
    following_chain = false;
}

void stream_wake(struct stream *stream)
{
    stream->woken = true;
    schedule(stream);
}

void stream_recall(struct stream *stream)
{
    stream->wants_input = true;
    stream_wake(stream);
}

void stream_wake_now(struct stream *stream)
{
    stream->woken = true;
    follow_chain(&stream->task);
}

static void transport_ready(void *stream)
{
    stream_wake(stream);
}

void stream_init(struct stream *stream, const struct stream_ops *ops, struct loop *loop)
{
    stream->ops = ops;
    stream->loop = loop;
    stream->established_told = stream->established;
    stream->task.run = follow_chain;
    stream->closing.fire = closing_timed_out;
}

void stream_stack(struct stream *stream, const struct stream_ops *ops, struct stream *transport)
{
    stream_init(stream, ops, transport->loop);
    stream->transport = transport;
    stream_on_ready(transport, transport_ready, stream);
    schedule(stream);
}
