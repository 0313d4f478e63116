#include "base/channel.h"

#include "base/file.h"
#include "base/passed_fds.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_SIZE = 8 << 10, KEPT_BUFFER = 64 << 10 };

/* A frame's descriptors travel with its first byte. */
struct frame_head {
    uint32_t len;
    uint16_t type;
    uint16_t has_fds;
};

struct fd_group {
    int fds[WIRE_MAX_FDS];
    size_t count;
};

struct outgoing {
    struct list_link link;
    struct buf bytes;
    size_t sent;
    struct fd_group group;
};

struct channel {
    struct loop *loop;
    struct watch watch;
    const struct channel_handler *handler;
    void *owner;
    struct buf in;
    /* A read ends at a frame with descriptors, so at most an unfinished frame's and the next
     * one's are waiting. */
    struct fd_group groups[2];
    size_t group_count;
    struct list queue;
    size_t queued;
    bool send_failed, dispatching, freed;
};

static void close_fds(int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fd_close(&fds[i]);
}

static void dequeue(struct channel *channel, struct outgoing *frame)
{
    list_remove(&channel->queue, &frame->link);
    channel->queued -= frame->bytes.len;
    close_fds(frame->group.fds, frame->group.count);
    buf_free(&frame->bytes);
    free(frame);
}

/* The read side then delivers what has arrived, sees the end and reports the loss. */
static void stop_sending(struct channel *channel)
{
    channel->send_failed = true;
    LIST_EACH(frame, &channel->queue, struct outgoing, link)
        dequeue(channel, frame);
    if (channel->watch.active)
        shutdown(channel->watch.fd, SHUT_RDWR);
}

/* Returns how much went out. */
static size_t send_some(struct channel *channel, struct str bytes, const int *fds, size_t fd_count)
{
    ssize_t sent = passed_fds_send(channel->watch.fd, bytes, fds, fd_count);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        channel->send_failed = true;
    return sent > 0 ? (size_t)sent : 0;
}

static void watch_for_room(struct channel *channel)
{
    uint32_t events = channel->queue.count ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (!loop_watch(channel->loop, &channel->watch, channel->watch.fd, events))
        stop_sending(channel);
}

static void send_queue(struct channel *channel)
{
    LIST_EACH(frame, &channel->queue, struct outgoing, link) {
        frame->sent += send_some(channel, str_skip(buf_str(&frame->bytes), frame->sent),
                                 frame->group.fds, frame->sent ? 0 : frame->group.count);
        if (frame->sent < frame->bytes.len)
            break;
        dequeue(channel, frame);
    }
    if (channel->send_failed)
        stop_sending(channel);
    if (!channel->queue.count)
        watch_for_room(channel);
}

static void enqueue(struct channel *channel, const struct wire *w, size_t sent)
{
    struct outgoing *frame = NEW(struct outgoing);
    frame->bytes = *w->out;
    *w->out = (struct buf){0};
    frame->sent = sent;
    list_append(&channel->queue, &frame->link);
    channel->queued += frame->bytes.len;
    channel->send_failed |= channel->queued > CHANNEL_MAX_QUEUED;
    for (size_t i = 0; !sent && i < w->fd_count; i++) {
        frame->group.fds[frame->group.count++] = fcntl(w->fds[i], F_DUPFD_CLOEXEC, 0);
        channel->send_failed |= frame->group.fds[i] < 0;
    }
    if (channel->queue.count == 1)
        watch_for_room(channel);
}

void channel_send(struct channel *channel, uint16_t type, wire_layout *layout, const void *message)
{
    if (channel->send_failed)
        return;
    AUTO_BUF struct buf bytes = {.secret = true};
    struct wire w = {.out = &bytes};
    struct frame_head head = {.type = type};
    wire_bytes(&w, &head, sizeof head);
    if (layout)
        layout(&w, (void *)message);
    channel->send_failed = w.failed || bytes.len - sizeof head > CHANNEL_MAX_MESSAGE;
    head.len = (uint32_t)(bytes.len - sizeof head);
    head.has_fds = w.fd_count > 0;
    memcpy(bytes.ptr, &head, sizeof head);

    size_t sent = 0;
    if (!channel->send_failed && !channel->queue.count)
        sent = send_some(channel, buf_str(&bytes), w.fds, w.fd_count);
    if (!channel->send_failed && sent < bytes.len)
        enqueue(channel, &w, sent);
    if (channel->send_failed)
        stop_sending(channel);
}

size_t channel_queued(const struct channel *channel)
{
    return channel->queued;
}

void channel_flush(struct channel *channel, int timeout_ms)
{
    uint64_t deadline = clock_monotonic_ms() + (uint64_t)timeout_ms;
    for (uint64_t now; channel->queue.count && (now = clock_monotonic_ms()) < deadline;) {
        struct pollfd room = {.fd = channel->watch.fd, .events = POLLOUT};
        poll(&room, 1, (int)(deadline - now));
        send_queue(channel);
    }
}

/* False at the end of the stream, or if the peer broke the rules. */
static bool receive(struct channel *channel)
{
    struct passed_fds passed;
    char *room = buf_reserve(&channel->in, READ_SIZE);
    ssize_t got = passed_fds_receive(channel->watch.fd, room,
                                     channel->in.capacity - channel->in.len, &passed);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR);
    channel->in.len += (size_t)got;

    if (!passed.count && !passed.lost)
        return true;
    if (passed.count > WIRE_MAX_FDS || channel->group_count == ARRAY_LEN(channel->groups)) {
        passed_fds_close(&passed);
        return false;
    }
    struct fd_group *group = &channel->groups[channel->group_count++];
    group->count = passed.count;
    memcpy(group->fds, passed.fds, passed.count * sizeof *passed.fds);
    return true;
}

static bool deliver(struct channel *channel, const struct frame_head *head, struct str body)
{
    struct wire w = {.in = body};
    if (head->has_fds) {
        if (!channel->group_count)
            return false;
        w.fd_count = channel->groups[0].count;
        memcpy(w.fds, channel->groups[0].fds, sizeof w.fds);
        channel->groups[0] = channel->groups[1];
        channel->group_count--;
    }
    bool understood = channel->handler->message(channel->owner, head->type, &w);
    close_fds(w.fds, w.fd_count);
    arena_free(&w.arena);
    return understood;
}

static bool deliver_all(struct channel *channel)
{
    struct str rest = buf_str(&channel->in);
    struct frame_head head;
    while (!channel->freed && rest.len >= sizeof head) {
        memcpy(&head, rest.ptr, sizeof head);
        if (head.len > CHANNEL_MAX_MESSAGE)
            return false;
        if (rest.len - sizeof head < head.len)
            break;
        if (!deliver(channel, &head, str_head(str_skip(rest, sizeof head), head.len)))
            return false;
        rest = str_skip(rest, sizeof head + head.len);
    }
    buf_consume(&channel->in, channel->in.len - rest.len);
    if (!channel->in.len && channel->in.capacity > KEPT_BUFFER)
        buf_free(&channel->in);
    return true;
}

static void disconnect(struct channel *channel)
{
    loop_close(channel->loop, &channel->watch);
    stop_sending(channel);
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct channel *channel = CONTAINER_OF(watch, struct channel, watch);
    if (events & EPOLLOUT)
        send_queue(channel);
    if (events == EPOLLOUT)
        return;

    channel->dispatching = true;
    bool healthy = receive(channel) && deliver_all(channel);
    channel->dispatching = false;
    if (channel->freed) {
        channel_free(channel);
    } else if (!healthy) {
        disconnect(channel);
        channel->handler->lost(channel->owner);
    }
}

struct channel *channel_open(struct loop *loop, int fd, const struct channel_handler *handler,
                             void *owner, struct err *err)
{
    struct channel *channel = NEW(struct channel);
    channel->loop = loop;
    channel->in.secret = true;
    channel->watch.ready = on_ready;
    channel_hand_over(channel, handler, owner);
    if (loop_watch(loop, &channel->watch, fd, EPOLLIN))
        return channel;
    err_set_errno(err, "cannot open a channel");
    fd_close(&fd);
    free(channel);
    return NULL;
}

void channel_hand_over(struct channel *channel, const struct channel_handler *handler, void *owner)
{
    channel->handler = handler;
    channel->owner = owner;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    disconnect(channel);
    channel->freed = true;
    if (channel->dispatching)
        return;
    for (size_t i = 0; i < channel->group_count; i++)
        close_fds(channel->groups[i].fds, channel->groups[i].count);
    buf_free(&channel->in);
    free(channel);
}
