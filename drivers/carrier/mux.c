#include "drivers/carrier/frames.h"

#include "base/file.h"
#include "base/mem.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    READ_SIZE = 128 << 10,
    CROWDED = 128 << 10, /* also the most that a message waits behind */
    MAX_QUEUED = 64 << 20,
    KEPT_BUFFER = 1 << 20,
};

static void lose(struct mux *mux)
{
    if (mux->lost)
        return;
    mux->lost = true;
    loop_close(mux->loop, &mux->transport);
    mux->handler->lost(mux->owner);
}

bool frames_crowded(const struct mux *mux)
{
    return mux->out.len >= CROWDED;
}

char *frames_reserve(struct mux *mux, size_t len)
{
    return buf_reserve(&mux->out, sizeof(struct frame) + len) + sizeof(struct frame);
}

void frames_commit(struct mux *mux, struct frame frame)
{
    if (mux->lost)
        return;
    memcpy(mux->out.ptr + mux->out.len, &frame, sizeof frame);
    mux->out.len += sizeof frame + frame.len;
    task_defer(mux->loop, &mux->sending);
}

void frames_send(struct mux *mux, struct frame frame)
{
    frames_reserve(mux, 0);
    frames_commit(mux, frame);
}

void mux_send(struct mux *mux, struct str message)
{
    memcpy(frames_reserve(mux, message.len), message.ptr, message.len);
    frames_commit(mux, (struct frame){.kind = FRAME_MESSAGE, .len = (uint32_t)message.len});
}

static void shrink(struct buf *buf)
{
    if (!buf->len && buf->capacity > KEPT_BUFFER)
        buf_free(buf);
}

/* If the peer has gone, the reading side delivers what it sent and then reports the loss. */
static void write_queue(struct mux *mux)
{
    struct str rest = buf_str(&mux->out);
    for (ssize_t sent = 1; rest.len && sent > 0;) {
        sent = write(mux->transport.fd, rest.ptr, rest.len);
        if (sent > 0 || errno != EAGAIN)
            rest = str_skip(rest, sent > 0 ? (size_t)sent : rest.len);
    }
    buf_consume(&mux->out, mux->out.len - rest.len);
    shrink(&mux->out);
}

static void send_queue(struct task *task)
{
    struct mux *mux = CONTAINER_OF(task, struct mux, sending);
    if (mux->lost)
        return;
    write_queue(mux);
    uint32_t events = mux->out.len ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (mux->out.len > MAX_QUEUED ||
        (events != mux->events &&
         !loop_watch(mux->loop, &mux->transport, mux->transport.fd, events)))
        lose(mux);
    mux->events = events;
    if (!frames_crowded(mux))
        carried_feed_starved(mux);
}

void mux_drain(struct mux *mux, int timeout_ms)
{
    uint64_t deadline = clock_monotonic_ms() + (uint64_t)timeout_ms;
    for (uint64_t now; !mux->lost && mux->out.len && (now = clock_monotonic_ms()) < deadline;) {
        poll(&(struct pollfd){mux->transport.fd, POLLOUT, 0}, 1, (int)(deadline - now));
        write_queue(mux);
    }
}

static bool is_plausible(const struct frame *frame)
{
    if (frame->kind == FRAME_MESSAGE)
        return frame->len <= MUX_MAX_MESSAGE;
    return frame->kind < FRAME_KINDS && frame->len <= (frame->kind == FRAME_DATA ? MUX_WINDOW : 0);
}

static bool deliver_all(struct mux *mux)
{
    struct str rest = buf_str(&mux->in);
    for (struct frame frame; rest.len >= sizeof frame;) {
        memcpy(&frame, rest.ptr, sizeof frame);
        if (!is_plausible(&frame))
            return false;
        if (rest.len - sizeof frame < frame.len)
            break;
        struct str payload = str_head(str_skip(rest, sizeof frame), frame.len);
        if (frame.kind == FRAME_MESSAGE ? !mux->handler->message(mux->owner, payload)
                                        : !carried_receive(mux, &frame, payload))
            return false;
        rest = str_skip(rest, sizeof frame + frame.len);
    }
    buf_consume(&mux->in, mux->in.len - rest.len);
    shrink(&mux->in);
    return true;
}

/* A virtio port gives a page at a time, so one read is not a fair turn. */
static bool receive(struct mux *mux)
{
    char *room = buf_reserve(&mux->in, READ_SIZE);
    size_t total = 0;
    ssize_t got = 1;
    while (total < READ_SIZE &&
           (got = read(mux->transport.fd, room + total, READ_SIZE - total)) > 0)
        total += (size_t)got;
    bool open = got > 0 || (got < 0 && errno == EAGAIN);
    mux->in.len += total;
    return deliver_all(mux) && open;
}

static void on_transport(struct watch *watch, uint32_t events)
{
    struct mux *mux = CONTAINER_OF(watch, struct mux, transport);
    if (events & EPOLLOUT)
        task_defer(mux->loop, &mux->sending);
    if (events != EPOLLOUT && !receive(mux))
        lose(mux);
}

struct mux *mux_open(struct loop *loop, int fd, bool first, const struct mux_handler *handler,
                     void *owner, struct err *err)
{
    struct mux *mux = NEW(struct mux);
    *mux = (struct mux){.loop = loop,
                        .handler = handler,
                        .owner = owner,
                        .transport.ready = on_transport,
                        .events = EPOLLIN,
                        .sending.run = send_queue,
                        .last_id = first,
                        .scratch = {-1, -1}};
    if (fd_set_nonblocking(fd) && loop_watch(loop, &mux->transport, fd, mux->events))
        return mux;
    err_set_errno(err, "cannot open the sandbox's channel");
    fd_close(&fd);
    free(mux);
    return NULL;
}

void mux_free(struct mux *mux)
{
    if (!mux)
        return;
    carried_free(mux);
    task_cancel(mux->loop, &mux->sending);
    loop_close(mux->loop, &mux->transport);
    buf_free(&mux->in);
    buf_free(&mux->out);
    free(mux);
}
