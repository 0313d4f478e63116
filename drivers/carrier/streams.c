#include "drivers/carrier/frames.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHUNK = 64 << 10,
    PTY_CAPACITY = 256 << 10, /* more than a pty holds */
    MAX_UNDELIVERED = 256 << 20,
};

/* Events are edge-triggered, and `readable` and `writable` remember them. */
struct carried_stream {
    struct mux *mux;
    uint32_t id;
    int fd;
    mode_t type;
    unsigned use;
    struct watch watch; /* idle for a file, which is always ready */
    struct task turn;
    struct list_link starved_link, loan_link;
    bool readable, writable;
    bool broken; /* the descriptor was reset */
    bool cut;    /* it is to be reset */

    /* From the descriptor to the peer. */
    bool reading;
    uint64_t sent, delivered, flush_mark;

    /* From the peer to the descriptor. */
    bool writing, ended;
    struct buf pending;
    size_t uncredited; /* written, but the peer has not been told */
};

static struct str key_of(const uint32_t *id)
{
    return (struct str){(const char *)id, sizeof *id};
}

static void tell(const struct carried_stream *stream, enum frame_kind kind, uint32_t value)
{
    frames_send(stream->mux, (struct frame){.kind = kind, .stream = stream->id, .value = value});
}

static void tell_owner(const struct carried_stream *stream, int error)
{
    const struct mux *mux = stream->mux;
    if (mux->handler->flushed)
        mux->handler->flushed(mux->owner, stream->id, error);
}

static void drop_pending(struct carried_stream *stream, size_t count)
{
    stream->mux->undelivered -= count;
    buf_consume(&stream->pending, count);
    if (!stream->pending.len)
        buf_free(&stream->pending);
}

static void stream_free(struct carried_stream *stream)
{
    struct mux *mux = stream->mux;
    if (stream->cut)
        setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    drop_pending(stream, stream->pending.len);
    list_remove(&mux->starved, &stream->starved_link);
    list_remove(&mux->loans, &stream->loan_link);
    task_cancel(mux->loop, &stream->turn);
    loop_unwatch(mux->loop, &stream->watch);
    fd_close(&stream->fd);
    free(stream);
}

/* From the peer to the descriptor */

/* A loan is credited when all of it has been read, unless it is to be settled now. */
static void give_credit(struct carried_stream *stream, bool settle)
{
    size_t owed = stream->uncredited;
    size_t kept = owed && (stream->use & MUX_LENDS) ? size_min(owed, fd_unread(stream->fd)) : 0;
    if (owed == kept || (kept && !settle))
        return;
    tell(stream, FRAME_CREDIT, (uint32_t)(owed - kept));
    stream->uncredited = kept;
}

static void stop_writing(struct carried_stream *stream, int error)
{
    if (!stream->writing)
        return;
    give_credit(stream, true);
    tell(stream, FRAME_STOP, (uint32_t)error);
    drop_pending(stream, stream->pending.len);
    stream->writing = false;
}

static void stop_reading(struct carried_stream *stream, bool cut)
{
    if (stream->reading)
        tell(stream, FRAME_END, cut);
    stream->reading = false;
    stream->flush_mark = size_min(stream->flush_mark, stream->sent);
}

static void write_pending(struct carried_stream *stream)
{
    if (!stream->pending.len || !stream->writable)
        return;
    ssize_t count = write(stream->fd, stream->pending.ptr, stream->pending.len);
    if (count >= 0) {
        stream->uncredited += (size_t)count;
        drop_pending(stream, (size_t)count);
    } else if (errno == EAGAIN) {
        stream->writable = false;
    } else {
        stream->broken |= errno == ECONNRESET;
        stop_writing(stream, stream->type == S_IFREG ? errno : 0);
    }
}

static void deliver(struct carried_stream *stream)
{
    write_pending(stream);
    if (!stream->writing)
        return;
    give_credit(stream, false);
    if (!stream->ended || stream->pending.len)
        return;
    stream->writing = false;
    if (stream->cut)
        stop_reading(stream, true);
    else if (stream->type == S_IFSOCK)
        shutdown(stream->fd, SHUT_WR);
}

/* From the descriptor to the peer */

static ssize_t peek(struct carried_stream *stream, char *bytes, size_t size)
{
    int *scratch = stream->mux->scratch;
    if (stream->type == S_IFREG)
        return pread(stream->fd, bytes, size, lseek(stream->fd, 0, SEEK_CUR));
    if (scratch[0] < 0 && pipe2(scratch, O_CLOEXEC | O_NONBLOCK) == 0)
        fcntl(scratch[0], F_SETPIPE_SZ, MUX_WINDOW);
    ssize_t count = tee(stream->fd, scratch[1], size, SPLICE_F_NONBLOCK);
    return count > 0 ? read(scratch[0], bytes, (size_t)count) : count;
}

static void repay(struct carried_stream *stream, size_t count)
{
    if (stream->type == S_IFREG)
        lseek(stream->fd, (off_t)count, SEEK_CUR);
    else
        (void)!read(stream->fd, frames_reserve(stream->mux, count), count);
}

static size_t room_to_read(const struct carried_stream *stream)
{
    size_t room = MUX_WINDOW - (stream->sent - stream->delivered);
    if (!stream->reading || !stream->readable)
        return 0;
    if (stream->use & MUX_LENDS)
        return room == MUX_WINDOW ? room : 0;
    return size_min(room, CHUNK);
}

static void read_once(struct carried_stream *stream)
{
    struct mux *mux = stream->mux;
    size_t room = room_to_read(stream);
    if (!room || list_holds(&mux->starved, &stream->starved_link))
        return;
    if (frames_crowded(mux)) {
        list_append(&mux->starved, &stream->starved_link);
        return;
    }
    char *bytes = frames_reserve(mux, room);
    ssize_t count =
        stream->use & MUX_LENDS ? peek(stream, bytes, room) : read(stream->fd, bytes, room);
    if (count > 0) {
        frames_commit(mux, (struct frame){FRAME_DATA, stream->id, .len = (uint32_t)count});
        stream->sent += (size_t)count;
    } else if (count < 0 && errno == EAGAIN) {
        stream->readable = false;
        stream->flush_mark = size_min(stream->flush_mark, stream->sent);
    } else {
        /* A pty's master gives EIO for its end. */
        stop_reading(stream, stream->broken || (count < 0 && stream->type == S_IFSOCK));
    }
}

static void take_turn(struct task *task)
{
    struct carried_stream *stream = CONTAINER_OF(task, struct carried_stream, turn);
    struct mux *mux = stream->mux;
    bool flushing = stream->delivered < stream->flush_mark;
    deliver(stream);
    read_once(stream);
    if (flushing && stream->delivered >= stream->flush_mark)
        tell_owner(stream, 0);

    if (!stream->reading && !stream->writing && stream->delivered == stream->sent) {
        map_remove(&mux->streams, key_of(&stream->id));
        stream_free(stream);
    } else if ((stream->pending.len && stream->writable) ||
               (room_to_read(stream) && !list_holds(&mux->starved, &stream->starved_link))) {
        task_defer(mux->loop, task);
    }
}

static void on_ready(struct watch *watch, uint32_t events)
{
    struct carried_stream *stream = CONTAINER_OF(watch, struct carried_stream, watch);
    bool over = events & (EPOLLHUP | EPOLLERR);
    stream->readable |= over || (events & EPOLLIN);
    stream->writable |= over || (events & EPOLLOUT);
    if (over && stream->type == S_IFIFO)
        stop_writing(stream, 0);
    task_defer(stream->mux->loop, &stream->turn);
}

void carried_feed_starved(struct mux *mux)
{
    LIST_EACH(stream, &mux->starved, struct carried_stream, starved_link) {
        list_remove(&mux->starved, &stream->starved_link);
        task_defer(mux->loop, &stream->turn);
    }
}

/* The peer's frames */

static bool on_data(struct carried_stream *stream, struct str payload)
{
    if (stream->ended || !(stream->use & MUX_WRITES) ||
        stream->pending.len + stream->uncredited + payload.len > MUX_WINDOW)
        return false;
    if (stream->mux->undelivered + payload.len > MAX_UNDELIVERED) {
        stream->cut = true;
        stop_writing(stream, ENOBUFS);
        stop_reading(stream, true);
    }
    if (stream->writing) {
        buf_add(&stream->pending, payload);
        stream->mux->undelivered += payload.len;
    }
    return true;
}

static void advance(struct carried_stream *stream, uint64_t count, int error)
{
    bool flushing = stream->delivered < stream->flush_mark;
    stream->delivered += count;
    if (error || (flushing && stream->delivered >= stream->flush_mark))
        tell_owner(stream, error);
}

static bool on_credit(struct carried_stream *stream, uint32_t count)
{
    if (count > stream->sent - stream->delivered)
        return false;
    if (stream->use & MUX_LENDS)
        repay(stream, count);
    advance(stream, count, 0);
    return true;
}

static void on_end(struct carried_stream *stream, bool cut)
{
    stream->ended = true;
    stream->cut |= cut;
    if (stream->use & MUX_HANGS_UP)
        stop_writing(stream, 0);
    if ((stream->use & MUX_HANGS_UP) || (cut && !stream->writing))
        stop_reading(stream, cut);
}

static void on_stop(struct carried_stream *stream, uint32_t error)
{
    /* What was sent counts as delivered, and the mark is reached in the same step. */
    stream->reading = false;
    stream->sent = size_max(stream->sent, stream->flush_mark);
    advance(stream, stream->sent - stream->delivered, (int)(error & 0xff));
}

bool carried_receive(struct mux *mux, const struct frame *frame, struct str payload)
{
    struct carried_stream *stream = map_get(&mux->streams, key_of(&frame->stream));
    if (!stream) /* it crossed our last word on that stream */
        return true;
    task_defer(mux->loop, &stream->turn);
    if (frame->kind == FRAME_DATA)
        return on_data(stream, payload);
    if (frame->kind == FRAME_CREDIT)
        return on_credit(stream, frame->value);
    if (frame->kind == FRAME_END)
        on_end(stream, frame->value);
    else
        on_stop(stream, frame->value);
    return true;
}

/* Opening */

static void on_loan_read(struct watch *watch, uint32_t events)
{
    (void)events;
    struct mux *mux = CONTAINER_OF(watch, struct mux, reads);
    struct signalfd_siginfo info;
    signals_next(watch->fd, &info);
    LIST_EACH(stream, &mux->loans, struct carried_stream, loan_link)
        task_defer(mux->loop, &stream->turn);
}

/* A pipe polls as writable long before it is empty; only SIGIO tells of every read. */
static bool watch_loan(struct carried_stream *stream)
{
    struct mux *mux = stream->mux;
    sigset_t io = signals_only(SIGIO);
    struct err ignored;
    mux->reads.ready = on_loan_read;
    list_append(&mux->loans, &stream->loan_link);
    return (mux->reads.active || signals_watch(mux->loop, &mux->reads, &io, &ignored)) &&
           fcntl(stream->fd, F_SETOWN, getpid()) == 0 &&
           fcntl(stream->fd, F_SETFL, O_NONBLOCK | O_ASYNC) == 0;
}

static bool watch_stream(struct carried_stream *stream)
{
    struct stat status;
    if (fstat(stream->fd, &status) < 0)
        return false;
    stream->type = status.st_mode & S_IFMT;
    if (stream->type == S_IFREG)
        return true;
    if (stream->type != S_IFIFO)
        stream->use &= ~(unsigned)MUX_LENDS;
    uint32_t events = EPOLLET | (stream->reading ? EPOLLIN : 0) | (stream->writing ? EPOLLOUT : 0);
    return fd_set_nonblocking(stream->fd) &&
           loop_watch(stream->mux->loop, &stream->watch, stream->fd, events) &&
           (stream->use != (MUX_WRITES | MUX_LENDS) || watch_loan(stream));
}

static bool add_stream(struct mux *mux, uint32_t id, int fd, unsigned use)
{
    struct carried_stream *stream = NEW(struct carried_stream);
    *stream = (struct carried_stream){.mux = mux,
                                      .id = id,
                                      .fd = fd,
                                      .use = use,
                                      .watch.ready = on_ready,
                                      .turn.run = take_turn,
                                      .readable = true,
                                      .writable = true,
                                      .reading = use & MUX_READS,
                                      .writing = use & MUX_WRITES};
    if (mux->streams.count >= MUX_MAX_STREAMS || !watch_stream(stream)) {
        stream->cut = true;
        stream_free(stream);
        return false;
    }
    map_put(&mux->streams, key_of(&stream->id), stream);
    task_defer(mux->loop, &stream->turn);
    return true;
}

uint32_t mux_offer(struct mux *mux, int fd, unsigned use)
{
    if (fd < 0)
        return 0;
    do
        mux->last_id += 2;
    while (!mux->last_id || map_get(&mux->streams, key_of(&mux->last_id)));
    return add_stream(mux, mux->last_id, fd, use) ? mux->last_id : 0;
}

bool mux_accept(struct mux *mux, uint32_t id, int fd, unsigned use)
{
    if (!id || id % 2 == mux->last_id % 2 || map_get(&mux->streams, key_of(&id))) {
        fd_close(&fd);
        return false;
    }
    if (add_stream(mux, id, fd, use))
        return true;
    frames_send(mux, (struct frame){.kind = FRAME_STOP, .stream = id});
    frames_send(mux, (struct frame){.kind = FRAME_END, .stream = id, .value = 1});
    return false;
}

void mux_flush(struct mux *mux, uint32_t id)
{
    struct carried_stream *stream = map_get(&mux->streams, key_of(&id));
    if (!stream)
        return;
    if (stream->writing)
        give_credit(stream, true);
    size_t waiting = stream->type == S_IFIFO ? fd_unread(stream->fd) : PTY_CAPACITY;
    stream->flush_mark = stream->sent + (stream->reading ? waiting : 0);
    stream->readable = true;
    task_defer(mux->loop, &stream->turn);
}

bool mux_is_flushed(const struct mux *mux, uint32_t id)
{
    const struct carried_stream *stream = map_get(&mux->streams, key_of(&id));
    return !stream || stream->delivered >= stream->flush_mark;
}

void carried_free(struct mux *mux)
{
    MAP_EACH(entry, &mux->streams) {
        struct carried_stream *stream = entry->value;
        stream->cut |= stream->writing;
        stream_free(stream);
    }
    map_free(&mux->streams);
    loop_close(mux->loop, &mux->reads);
    fd_close(&mux->scratch[0]);
    fd_close(&mux->scratch[1]);
}
