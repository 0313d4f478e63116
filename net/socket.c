#include "net/socket.h"

#include "base/file.h"
#include "base/mem.h"
#include "net/stream_kind.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    TURN_SHARE = 4 * QUEUE_BATCH, /* bytes read before other streams get a turn */
    MIN_READ = 16 * 1024,
    PIPE_SIZE = 1024 * 1024,
    SPLICE_SIZE = 4 * QUEUE_BATCH,
    KEEPALIVE_IDLE_S = 60, /* below the time after which NAT routers forget a connection */
    KEEPALIVE_INTERVAL_S = 15,
};

/* Events are edge-triggered, and `readable` and `writable` remember them. */
struct socket {
    struct stream stream;
    struct watch watch;
    struct task next_turn;
    size_t share_used;
    bool readable, writable;
    bool hung_up;   /* the end of input is waiting, and will bring no further event */
    bool resets;    /* when it is closed */
    bool input_cut; /* by the failure, rather than ended before it */
};

static const struct stream_ops socket_ops;

static struct socket *socket_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct socket, stream);
}

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

static void reset_on_close(struct socket *socket, bool resets)
{
    struct linger linger = {.l_onoff = resets};
    if (resets != socket->resets)
        (void)setsockopt(socket->watch.fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
    socket->resets = resets;
}

static enum stream_status socket_fail(struct socket *socket, int error)
{
    /* EPIPE is a reset that came after the peer had ended its output in order. */
    if (!socket->stream.error)
        socket->input_cut = error != EPIPE;
    return stream_fail(&socket->stream, "%s", strerror(error));
}

static bool may_read(struct socket *socket)
{
    if (socket->readable && socket->share_used >= TURN_SHARE)
        task_defer(socket->stream.loop, &socket->next_turn);
    return socket->readable && socket->share_used < TURN_SHARE;
}

/* Accounts for the result of a read or a splice from the socket. */
static enum stream_status after_read(struct socket *socket, ssize_t count)
{
    if (count > 0) {
        socket->share_used += (size_t)count;
        return STREAM_OK;
    }
    if (count == 0)
        return socket->input_cut ? STREAM_FAILED : STREAM_END;
    if (errno == EAGAIN) {
        socket->readable = false;
        return STREAM_AGAIN;
    }
    socket_fail(socket, errno);
    return socket->input_cut ? STREAM_FAILED : STREAM_END;
}

/* Accounts for the result of a send or a splice to the socket. Returns how much went. */
static size_t after_write(struct socket *socket, ssize_t count, size_t offered)
{
    if (count < 0 && errno != EAGAIN)
        socket_fail(socket, errno);
    size_t sent = count < 0 ? 0 : (size_t)count;
    socket->writable = sent == offered;
    /* Should the process end while it holds the rest, the peer must not see an orderly end. */
    reset_on_close(socket, sent < offered);
    return sent;
}

static enum stream_status socket_fill(struct stream *stream)
{
    struct socket *socket = socket_of(stream);
    if (!may_read(socket))
        return STREAM_AGAIN;
    size_t room = QUEUE_BATCH - size_min(queue_len(&stream->in), QUEUE_BATCH - MIN_READ);
    ssize_t count = recv(socket->watch.fd, queue_reserve(&stream->in, room), room, 0);
    if (count > 0) {
        stream->in.end += (size_t)count;
        /* A short read emptied the socket; there is no need to be told so by another. */
        socket->readable = (size_t)count == room || socket->hung_up;
    }
    return after_read(socket, count);
}

static size_t socket_send(struct stream *stream, struct str data)
{
    struct socket *socket = socket_of(stream);
    if (!socket->writable)
        return 0;
    return after_write(socket, send(socket->watch.fd, data.ptr, data.len, MSG_NOSIGNAL), data.len);
}

static void socket_finish(struct stream *stream, bool cut)
{
    (void)cut;
    bool about_to_close = stream->life == STREAM_CLOSING && stream->input != STREAM_OK;
    if (!about_to_close)
        (void)shutdown(socket_of(stream)->watch.fd, SHUT_WR);
}

static void socket_destroy(struct stream *stream, bool aborted)
{
    struct socket *socket = socket_of(stream);
    reset_on_close(socket, aborted);
    task_cancel(stream->loop, &socket->next_turn);
    loop_close(stream->loop, &socket->watch);
    free(socket);
}

static const struct stream_ops socket_ops = {
    .fill = socket_fill,
    .send = socket_send,
    .finish = socket_finish,
    .destroy = socket_destroy,
};

static void take_turn(struct task *task)
{
    struct socket *socket = CONTAINER_OF(task, struct socket, next_turn);
    socket->share_used = 0;
    stream_wake_now(&socket->stream);
}

static void socket_ready(struct watch *watch, uint32_t events)
{
    struct socket *socket = CONTAINER_OF(watch, struct socket, watch);
    int error = 0;
    socklen_t size = sizeof error;
    if ((events & EPOLLERR) && getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 &&
        error)
        socket_fail(socket, error);

    socket->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    socket->readable |= (events & EPOLLIN) || socket->hung_up;
    socket->writable |= (events & (EPOLLOUT | EPOLLHUP)) != 0;
    socket->stream.established |= (events & EPOLLOUT) && !socket->stream.error;
    take_turn(&socket->next_turn);
}

static struct stream *adopt(struct loop *loop, int *fd, bool connected, struct err *err)
{
    struct socket *socket = NEW(struct socket);
    socket->watch.ready = socket_ready;
    socket->next_turn.run = take_turn;
    socket->writable = socket->stream.established = connected;
    stream_init(&socket->stream, &socket_ops, loop);
    if (!loop_watch(loop, &socket->watch, *fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)) {
        err_set_errno(err, "cannot watch a socket");
        free(socket);
        return NULL;
    }
    set_option(fd_take(fd), IPPROTO_TCP, TCP_NODELAY, 1);
    return &socket->stream;
}

struct stream *socket_stream(struct loop *loop, int fd, struct err *err)
{
    AUTO_CLOSE int owned = fd;
    if (fd_set_nonblocking(owned))
        return adopt(loop, &owned, true, err);
    err_set_errno(err, "cannot use a socket");
    return NULL;
}

struct stream *socket_connecting(struct loop *loop, int fd, struct err *err)
{
    AUTO_CLOSE int owned = fd;
    return adopt(loop, &owned, false, err);
}

struct stream *socket_connect(struct loop *loop, const struct address *address, uint16_t port,
                              struct err *err)
{
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(address, port, &peer);
    AUTO_CLOSE int fd = socket(peer.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&peer, size) < 0 && errno != EINPROGRESS)) {
        err_set(err, "%s", strerror(errno));
        return NULL;
    }
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    return adopt(loop, &fd, false, err);
}

/* One pipe serves every splice, since it is always left empty. */
static int splice_pipe[2] = {-1, -1};

static bool open_splice_pipe(void)
{
    if (splice_pipe[0] >= 0)
        return true;
    if (pipe2(splice_pipe, O_NONBLOCK | O_CLOEXEC) < 0)
        return false;
    (void)fcntl(splice_pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    return true;
}

/* What the socket would not take waits in its queue like any other output. */
static void empty_splice_pipe(struct socket *sink, size_t left)
{
    struct queue *out = &sink->stream.out;
    if (read(splice_pipe[0], queue_reserve(out, left), left) == (ssize_t)left) {
        out->end += left;
    } else {
        /* Whatever remains must not reach the next connection. */
        fd_close(&splice_pipe[0]);
        fd_close(&splice_pipe[1]);
        socket_fail(sink, EIO);
    }
    /* Unlike send, splice may stop short of filling the socket, and then no event would come. */
    sink->writable = true;
    stream_queued(&sink->stream);
}

bool socket_splice(struct stream *from, struct stream *to)
{
    if (from->ops != &socket_ops || to->ops != &socket_ops)
        return false;
    struct socket *source = socket_of(from), *sink = socket_of(to);
    if (queue_len(&from->in) > 0 || queue_len(&to->out) > 0 || to->error || !sink->writable ||
        !from->established || !may_read(source) || !open_splice_pipe())
        return false;

    ssize_t count =
        splice(source->watch.fd, NULL, splice_pipe[1], NULL, SPLICE_SIZE, SPLICE_F_NONBLOCK);
    if (after_read(source, count) != STREAM_OK)
        return false;
    size_t taken = (size_t)count;
    count = splice(splice_pipe[0], NULL, sink->watch.fd, NULL, taken, SPLICE_F_NONBLOCK);
    size_t sent = after_write(sink, count, taken);
    if (sent < taken)
        empty_splice_pipe(sink, taken - sent);
    return true;
}
