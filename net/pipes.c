#include "net/pipes.h"

#include "base/file.h"
#include "base/mem.h"
#include "net/stream_kind.h"

#include <errno.h>
#include <unistd.h>

/* Each descriptor is armed for one event, when there is a reason to wait for it. One read for each
 * event gives other streams their turn. */
struct pipes_stream {
    struct stream stream;
    struct pipes fds;
    struct watch input, output;
    bool readable;
};

static struct pipes_stream *pipes_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct pipes_stream, stream);
}

static bool await(struct stream *stream, struct watch *watch, int fd, uint32_t event)
{
    if (loop_watch(stream->loop, watch, fd, event | EPOLLONESHOT))
        return true;
    stream_fail(stream, "%s", strerror(errno));
    return false;
}

static enum stream_status pipes_fill(struct stream *stream)
{
    struct pipes_stream *self = pipes_of(stream);
    if (!self->readable)
        return await(stream, &self->input, self->fds.input, EPOLLIN) ? STREAM_AGAIN : STREAM_FAILED;
    self->readable = false;
    ssize_t count = read(self->fds.input, queue_reserve(&stream->in, QUEUE_BATCH), QUEUE_BATCH);
    if (count < 0)
        return errno == EAGAIN ? STREAM_OK : stream_fail(stream, "%s", strerror(errno));
    stream->in.end += (size_t)count;
    return count ? STREAM_OK : STREAM_END;
}

static size_t pipes_send(struct stream *stream, struct str data)
{
    struct pipes_stream *self = pipes_of(stream);
    ssize_t count = write(self->fds.output, data.ptr, data.len);
    size_t sent = count < 0 ? 0 : (size_t)count;
    if (count < 0 && errno != EAGAIN)
        stream_fail(stream, "%s", strerror(errno));
    else if (sent < data.len)
        await(stream, &self->output, self->fds.output, EPOLLOUT);
    return sent;
}

static void pipes_finish(struct stream *stream, UNUSED bool cut)
{
    loop_unwatch(stream->loop, &pipes_of(stream)->output);
    fd_close(&pipes_of(stream)->fds.output);
}

static void pipes_destroy(struct stream *stream, bool aborted)
{
    struct pipes_stream *self = pipes_of(stream);
    pipes_finish(stream, aborted);
    loop_unwatch(stream->loop, &self->input);
    fd_close(&self->fds.input);
    fd_close(&self->fds.companion);
    free(self);
}

static void on_input(struct watch *watch, UNUSED uint32_t events)
{
    struct pipes_stream *self = CONTAINER_OF(watch, struct pipes_stream, input);
    self->readable = true;
    stream_wake_now(&self->stream);
}

static void on_output(struct watch *watch, UNUSED uint32_t events)
{
    stream_wake_now(&CONTAINER_OF(watch, struct pipes_stream, output)->stream);
}

struct stream *pipes_stream(struct loop *loop, struct pipes pipes, struct err *err)
{
    static const struct stream_ops ops = {
        .fill = pipes_fill, .send = pipes_send, .finish = pipes_finish, .destroy = pipes_destroy};
    struct pipes_stream *self = NEW(struct pipes_stream);
    *self = (struct pipes_stream){.stream.established = true,
                                  .fds = pipes,
                                  .input.ready = on_input,
                                  .output.ready = on_output};
    stream_init(&self->stream, &ops, loop);
    if (fd_set_nonblocking(pipes.input) && fd_set_nonblocking(pipes.output))
        return &self->stream;
    err_set_errno(err, "cannot use a pipe");
    pipes_destroy(&self->stream, true);
    return NULL;
}
