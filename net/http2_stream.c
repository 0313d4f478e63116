/* One stream of a session as a kind of `struct stream`: its window, and its end. */
#include "net/http2_parts.h"

#include "net/recycle.h"

enum {
    /* A distant server needs a wide window to be fast, and gets one while the reader keeps up. */
    WINDOW_MAX = 8 << 20,
    WIDENING_MAX = 32 << 20, /* of all streams together */
    LINGER_MS = 1000,
    BACKLOG = 2 * QUEUE_BATCH,
};

static size_t widening;
static size_t untaken; /* streams that we serve, and that have outlived their owners */

bool http2_too_much_is_untaken(void)
{
    return untaken >= HTTP2_MAX_UNTAKEN;
}

static void count_as_untaken(struct http2_stream *stream)
{
    untaken += stream->serves && !stream->untaken;
    stream->untaken = stream->serves;
}

static void set_window(struct http2_stream *stream, size_t window)
{
    widening += window - stream->in.window;
    stream->in.window = window;
    stream->in.paced = 0;
}

static void adapt_window(struct http2_stream *stream)
{
    size_t window = stream->in.window;
    stream->in.paced += stream->in.unread;
    if (stream->in.unread >= size_min(window, BACKLOG) && window > HTTP2_WINDOW)
        set_window(stream, window / 2);
    else if (stream->in.paced >= window && window < WINDOW_MAX && widening + window <= WIDENING_MAX)
        set_window(stream, 2 * window);
}

void http2_stream_open_window(struct http2_stream *stream)
{
    nghttp2_session *library = stream->session->library;
    if (!stream->serves)
        adapt_window(stream);
    stream->in.unread = 0;
    int32_t window = (int32_t)stream->in.window;
    int32_t used = window - nghttp2_session_get_stream_local_window_size(library, stream->id);
    if (used < window / 4)
        return;
    (void)nghttp2_submit_window_update(library, 0, stream->id, used);
    http2_stir(stream->session);
}

static enum stream_status fill(struct stream *base)
{
    struct http2_stream *stream = http2_stream_of(base);
    if (base->life != STREAM_OWNED)
        count_as_untaken(stream);
    if (base->error)
        return STREAM_FAILED;
    /* A client may take no more of the response until it has sent all of its request. */
    if (base->life == STREAM_CLOSING && stream->serves && stream->session && !stream->in.ended)
        http2_stream_open_window(stream);
    if (base->life != STREAM_OWNED || (!stream->session && !stream->serves))
        return STREAM_END;
    if (stream->session && stream->in.unread > 0 && !stream->in.ended)
        http2_stream_open_window(stream);
    return STREAM_AGAIN;
}

static size_t send_output(struct stream *base, struct str data)
{
    struct http2_stream *stream = http2_stream_of(base);
    return stream->session ? http2_write(stream, data) : data.len;
}

void http2_stream_doom(struct http2_stream *stream)
{
    struct http2 *session = stream->session;
    if (!list_holds(&session->doomed, &stream->doom))
        list_append(&session->doomed, &stream->doom);
    http2_stir(session);
}

/* Were the connection dead, as after a suspend, the client's retries would all go the same way. */
static void doubt(struct http2 *session)
{
    if (!session->in_doubt)
        (void)nghttp2_submit_ping(session->library, 0, NULL);
    session->in_doubt = true;
}

static void lingered(struct timer *timer)
{
    http2_stream_doom(CONTAINER_OF(timer, struct http2_stream, linger));
}

/* curl loses an early response if a reset comes with it, so the request is left to end first. */
void http2_stream_dismiss(struct http2_stream *stream)
{
    if (!stream->serves) {
        if (!stream->in.has_head)
            doubt(stream->session);
        http2_stream_doom(stream);
        return;
    }
    stream->linger.fire = lingered;
    timer_start(stream->stream.loop, &stream->linger, LINGER_MS);
    http2_stream_open_window(stream);
}

/* HTTP/2 has no way to say that an end is in doubt, so a cut is a failure. */
static void finish(struct stream *base, bool cut)
{
    struct http2_stream *stream = http2_stream_of(base);
    if (!stream->session || stream->out.whole)
        return;
    if (stream->out.body.at == HTTP1_AT_UNTIL_CLOSE && !cut)
        http2_write_end(stream);
    else
        stream_fail(base, "the message was left unfinished");
}

static void release(struct http2_stream *stream)
{
    untaken -= stream->untaken;
    set_window(stream, HTTP2_WINDOW);
    queue_free(&stream->out.payload);
    buf_free(&stream->out.trailers);
    recycle_give(stream);
}

/* A whole message is still sent, and the session dismisses the stream once it has been. */
static void destroy(struct stream *base, bool aborted)
{
    struct http2_stream *stream = http2_stream_of(base);
    stream->destroyed = true;
    count_as_untaken(stream);
    if (!stream->session)
        release(stream);
    else if (stream->id == 0)
        http2_stream_closed(stream, NULL);
    else if (stream->out.ended)
        http2_stream_dismiss(stream);
    else if (aborted || !stream->out.whole)
        http2_stream_doom(stream);
}

static const struct stream_ops ops = {
    .fill = fill,
    .send = send_output,
    .finish = finish,
    .destroy = destroy,
};

struct http2_stream *http2_stream_new(struct http2 *session)
{
    struct http2_stream *stream = recycle_take_zeroed(1, sizeof *stream);
    stream->session = session;
    stream->serves = session->serves;
    stream->handed_over = !session->serves;
    stream->reset_code = session->serves ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL;
    stream->in.window = HTTP2_WINDOW;
    stream->stream.established = true;
    stream_init(&stream->stream, &ops, session->transport->loop);
    list_append(&session->streams, &stream->link);
    return stream;
}

void http2_stream_closed(struct http2_stream *stream, const char *why)
{
    struct http2 *session = stream->session;
    list_remove(&session->streams, &stream->link);
    list_remove(&session->arrived, &stream->arrival);
    list_remove(&session->doomed, &stream->doom);
    timer_stop(stream->stream.loop, &stream->linger);
    stream->session = NULL;
    /* A server may answer in full without waiting for the rest of the request. */
    bool complete = stream->in.ended && (stream->out.ended || !stream->serves);
    stream->was_reset &= !complete;
    if (!stream->handed_over)
        queue_free(&stream->stream.in); /* now, as one read can bring thousands of these */
    if (stream->destroyed)
        release(stream);
    else if (!stream->handed_over)
        stream_abort(&stream->stream);
    else if (complete)
        stream_wake(&stream->stream);
    else
        stream_fail(&stream->stream, "%s", why);
}

enum http2_fate http2_fate(const struct stream *base)
{
    const struct http2_stream *stream = http2_stream_of(base);
    if (!stream->was_reset)
        return HTTP2_NOT_RESET;
    return stream->reset_code == NGHTTP2_REFUSED_STREAM ? HTTP2_REFUSED : HTTP2_RESET;
}

void http2_pass_reset(const struct stream *from, struct stream *to)
{
    const struct http2_stream *source = http2_stream_of(from);
    /* Some clients would take NO_ERROR for the proper end of a body. */
    if (source->was_reset && source->reset_code != NGHTTP2_NO_ERROR)
        http2_stream_of(to)->reset_code = source->reset_code;
}
