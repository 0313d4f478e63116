#include "drivers/carrier/tether_flow.h"

#include "base/file.h"
#include "base/mem.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    HEAD = sizeof(struct tether_frame),
    FRAME_SIZE = 128 << 10,
    READ_SIZE = 256 << 10,
    /* Every frame confirms. One that does nothing else is costly on its way, so it is rare. */
    CONFIRM_AFTER = TETHER_WINDOW / 4,
};

/* Rings */

static char *ring_at(const struct flow_ring *ring, uint64_t offset)
{
    return ring->block + HEAD + (offset - ring->origin) % TETHER_WINDOW;
}

/* How many of the bytes from `offset` up to `limit` lie in one piece. */
static size_t ring_piece(const struct flow_ring *ring, uint64_t offset, uint64_t limit)
{
    return size_min(limit - offset, TETHER_WINDOW - (offset - ring->origin) % TETHER_WINDOW);
}

static size_t ring_room(const struct flow_ring *ring)
{
    return ring_piece(ring, ring->end, ring->start + TETHER_WINDOW);
}

/* Starting over keeps a quiet stream on few pages. */
static void ring_drop_to(struct flow_ring *ring, uint64_t offset)
{
    ring->start = offset;
    if (ring->start == ring->end)
        ring->origin = offset;
}

static void ring_add(struct flow_ring *ring, struct str bytes)
{
    for (size_t len; bytes.len; bytes = str_skip(bytes, len)) {
        len = size_min(bytes.len, ring_room(ring));
        memcpy(ring_at(ring, ring->end), bytes.ptr, len);
        ring->end += len;
    }
}

static uint64_t ring_total(const struct flow_ring *ring)
{
    return ring->end + ring->ended;
}

/* The local descriptor */

/* If the reader has left, its bytes count as delivered: its end is on the way to the peer. */
static size_t write_local(const struct flow *flow, struct str bytes)
{
    ssize_t count = send(flow->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
    if (count >= 0)
        return (size_t)count;
    return errno == EPIPE || errno == ECONNRESET ? bytes.len : 0;
}

static void deliver(struct flow *flow)
{
    struct flow_ring *in = &flow->in;
    for (size_t count = 1; count && in->start < in->end;) {
        struct str piece = {ring_at(in, in->start), ring_piece(in, in->start, in->end)};
        count = write_local(flow, piece);
        ring_drop_to(in, in->start + count);
    }
    if (in->ended && in->start == in->end && !flow->shut) {
        shutdown(flow->fd, SHUT_WR);
        flow->shut = true;
    }
}

static void read_local(struct flow *flow)
{
    struct flow_ring *out = &flow->out;
    ssize_t count = read(flow->fd, ring_at(out, out->end), size_min(ring_room(out), READ_SIZE));
    if (count > 0)
        out->end += (size_t)count;
    else
        out->ended = count == 0 || errno != EAGAIN;
}

/* One that is not watched at all cannot report a hang-up over and over. */
static bool watch_local(struct flow *flow)
{
    uint32_t events = (!flow->out.ended && ring_room(&flow->out) ? EPOLLIN : 0) |
                      (flow->in.start < flow->in.end ? EPOLLOUT : 0);
    if (events == flow->events)
        return true;
    if (!events)
        loop_unwatch(flow->loop, &flow->local);
    else if (!loop_watch(flow->loop, &flow->local, flow->fd, events))
        return false;
    flow->events = events;
    return true;
}

/* Should the kernel lack the memory, the next heartbeat tries again. */
static void rewatch_local(struct flow *flow)
{
    (void)watch_local(flow);
}

static void on_local(struct watch *watch, uint32_t events)
{
    struct flow *flow = CONTAINER_OF(watch, struct flow, local);
    if (events != EPOLLIN)
        deliver(flow);
    if (events != EPOLLOUT && !flow->out.ended && ring_room(&flow->out))
        read_local(flow);
    rewatch_local(flow);
    task_defer(flow->loop, flow->changed);
}

bool flow_open(struct flow *flow, int fd, struct err *err)
{
    flow->fd = fd;
    flow->local.ready = on_local;
    flow->in.block = mem_resize(NULL, 1, HEAD + TETHER_WINDOW);
    flow->out.block = mem_resize(NULL, 1, HEAD + TETHER_WINDOW);
    return (fd_set_nonblocking(fd) && watch_local(flow)) ||
           fail_errno(err, "cannot open the sandbox's stream");
}

void flow_free(struct flow *flow)
{
    loop_unwatch(flow->loop, &flow->local);
    fd_close(&flow->fd);
    free(flow->in.block);
    free(flow->out.block);
    flow->in.block = flow->out.block = NULL;
}

/* Receiving */

uint64_t flow_received(const struct flow *flow)
{
    return ring_total(&flow->in);
}

bool flow_is_complete(const struct flow *flow)
{
    return flow->shut && flow->confirmed > flow->out.end;
}

bool flow_resume(struct flow *flow, uint64_t peer_received)
{
    if (peer_received < flow->confirmed || peer_received > ring_total(&flow->out))
        return false;
    flow->sent = peer_received;
    flow->data_left = 0;
    flow->beat_due = true; /* the last confirmation may have been lost */
    return true;
}

static bool take_head(struct flow *flow, const struct tether_frame *frame)
{
    if (frame->delivered < flow->confirmed || frame->delivered > flow->sent)
        return false;
    flow->confirmed = frame->delivered;
    ring_drop_to(&flow->out, size_min(flow->confirmed, flow->out.end));

    struct flow_ring *in = &flow->in;
    switch (frame->kind) {
    case TETHER_DATA:
        flow->data_left = frame->len;
        return frame->len <= (in->ended ? 0 : in->start + TETHER_WINDOW - in->end);
    case TETHER_END:
        if (frame->len || in->ended)
            return false;
        in->ended = true;
        deliver(flow);
        return true;
    case TETHER_BYE:
        flow->heard_bye = true;
        return !frame->len && flow_is_complete(flow);
    default:
        return false;
    }
}

static void take_data(struct flow *flow, struct str data)
{
    struct flow_ring *in = &flow->in;
    flow->data_left -= (uint32_t)data.len;
    if (in->start == in->end) {
        size_t count = write_local(flow, data);
        in->end += count;
        ring_drop_to(in, in->end);
        data = str_skip(data, count);
    }
    ring_add(in, data);
}

bool flow_receive(struct flow *flow, struct str *input)
{
    while (input->len >= (flow->data_left ? 1 : HEAD)) {
        struct str part = str_head(*input, flow->data_left ? flow->data_left : HEAD);
        *input = str_skip(*input, part.len);
        struct tether_frame frame;
        if (flow->data_left)
            take_data(flow, part);
        else if (!take_head(flow, memcpy(&frame, part.ptr, HEAD)))
            return false;
    }
    rewatch_local(flow);
    return true;
}

/* Sending */

static struct tether_frame next_head(struct flow *flow, enum tether_frame_kind kind, size_t len)
{
    flow->told = flow->in.start + flow->shut;
    flow->beat_due = false;
    return (struct tether_frame){kind, (uint32_t)len, flow->told};
}

static void send_bare(struct flow *flow, struct stream *carrier, enum tether_frame_kind kind)
{
    struct tether_frame frame = next_head(flow, kind, 0);
    stream_write(carrier, (struct str){(const char *)&frame, HEAD});
}

/* The head borrows the place before its payload, so that both leave in one piece, uncopied. */
static void send_data(struct flow *flow, struct stream *carrier)
{
    size_t len = size_min(ring_piece(&flow->out, flow->sent, flow->out.end), FRAME_SIZE - HEAD);
    struct tether_frame frame = next_head(flow, TETHER_DATA, len);
    char *place = ring_at(&flow->out, flow->sent) - HEAD, saved[HEAD];
    memcpy(saved, place, HEAD);
    memcpy(place, &frame, HEAD);
    stream_write(carrier, (struct str){place, HEAD + len});
    memcpy(place, saved, HEAD);
    flow->sent += len;
}

static bool owes_confirmation(const struct flow *flow)
{
    return flow->shut ? flow->told <= flow->in.end : flow->in.start >= flow->told + CONFIRM_AFTER;
}

void flow_send(struct flow *flow, struct stream *carrier)
{
    while (!stream_congested(carrier)) {
        if (flow->sent < flow->out.end) {
            send_data(flow, carrier);
        } else if (flow->sent < ring_total(&flow->out)) {
            send_bare(flow, carrier, TETHER_END);
            flow->sent++;
        } else if (flow_is_complete(flow) && !flow->said_bye) {
            send_bare(flow, carrier, TETHER_BYE);
            flow->said_bye = true;
        } else if (flow->beat_due || owes_confirmation(flow)) {
            send_bare(flow, carrier, TETHER_DATA);
        } else {
            break;
        }
    }
}
