#include "net/relay.h"

#include "base/mem.h"
#include "net/socket.h"
#include "net/stream_kind.h"

struct direction {
    struct stream *from, *to;
    enum stream_status status; /* STREAM_AGAIN until it is over */
};

struct relay {
    struct direction forth, back;
    struct task start;
    struct timer stall;
    relay_done *done;
    void *owner;
};

static enum stream_status carry(struct stream *from, struct stream *to)
{
    while (!stream_congested(to)) {
        if (socket_splice(from, to))
            continue;
        struct str data;
        enum stream_status status = stream_read(from, &data);
        if (status == STREAM_END)
            stream_shutdown(to);
        if (status == STREAM_CUT)
            stream_cut(to);
        if (status != STREAM_OK)
            return status;
        stream_write(to, data);
        stream_consume(from, data.len);
    }
    return stream_error(to) ? STREAM_FAILED : STREAM_AGAIN;
}

static bool ended_in_order(const struct direction *direction)
{
    return direction->status == STREAM_END || direction->status == STREAM_CUT;
}

/* A stream that failed may still hold input, which is carried before the relay ends. */
static bool is_spent(const struct direction *direction)
{
    return direction->status != STREAM_AGAIN && stream_error(direction->from);
}

static void release(struct direction *direction)
{
    if (ended_in_order(direction))
        stream_close(direction->to);
    else
        stream_abort(direction->to);
}

static void stop(struct relay *relay)
{
    task_cancel(relay->forth.from->loop, &relay->start);
    timer_stop(relay->forth.from->loop, &relay->stall);
}

static void conclude(struct relay *relay, const char *error)
{
    stop(relay);
    release(&relay->forth);
    release(&relay->back);
    relay->done(relay->owner, error);
    free(relay);
}

bool relay_writes_to_the_dead(struct stream *from, const struct stream *to)
{
    struct str data;
    return stream_error(to) && stream_read(from, &data) == STREAM_OK;
}

static void stalled(struct timer *timer)
{
    conclude(CONTAINER_OF(timer, struct relay, stall),
             "one side is lost, and the other only writes");
}

static void pump(void *owner)
{
    struct relay *relay = owner;
    struct direction *forth = &relay->forth, *back = &relay->back;
    if (forth->status == STREAM_AGAIN)
        forth->status = carry(forth->from, forth->to);
    if (back->status == STREAM_AGAIN)
        back->status = carry(back->from, back->to);

    if (ended_in_order(forth) && ended_in_order(back))
        conclude(relay, NULL);
    else if (is_spent(forth) || is_spent(back))
        conclude(relay, stream_error(is_spent(forth) ? forth->from : back->from));
    else if (relay_writes_to_the_dead(forth->from, forth->to) ||
             relay_writes_to_the_dead(back->from, back->to))
        timer_start(forth->from->loop, &relay->stall, RELAY_STALL_MS);
}

static void start(struct task *task)
{
    pump(CONTAINER_OF(task, struct relay, start));
}

struct relay *relay_start(struct stream *a, struct stream *b, relay_done *done, void *owner)
{
    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){
        .forth = {a, b, STREAM_AGAIN},
        .back = {b, a, STREAM_AGAIN},
        .start.run = start,
        .stall.fire = stalled,
        .done = done,
        .owner = owner,
    };
    stream_on_ready(a, pump, relay);
    stream_on_ready(b, pump, relay);
    task_defer(a->loop, &relay->start);
    return relay;
}

bool relay_is_carrying(const struct relay *relay)
{
    return relay->forth.status == STREAM_AGAIN;
}

void relay_abort(struct relay *relay)
{
    if (!relay)
        return;
    stop(relay);
    stream_abort(relay->forth.from);
    stream_abort(relay->back.from);
    free(relay);
}
