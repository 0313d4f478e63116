#include "tests/fuzz/peer.h"

#include "tests/unit/stream_support.h"

static enum stream_status peer_fill(struct stream *stream)
{
    struct peer *peer = CONTAINER_OF(stream, struct peer, stream);
    if (!peer->unsent.len)
        return peer->hung_up ? STREAM_END : STREAM_AGAIN;
    peer->paused = peer->pauses && !peer->paused;
    if (peer->paused) {
        stream_wake(stream);
        return STREAM_AGAIN;
    }
    queue_add(&stream->in, str_head(peer->unsent, peer->step));
    peer->unsent = str_skip(peer->unsent, peer->step);
    return STREAM_OK;
}

static size_t peer_hear(struct stream *stream, struct str data)
{
    struct peer *peer = CONTAINER_OF(stream, struct peer, stream);
    if (peer->heard)
        buf_add(peer->heard, data);
    return data.len;
}

static void peer_finish(UNUSED struct stream *stream, UNUSED bool cut)
{
}

static void peer_destroy(struct stream *stream, UNUSED bool aborted)
{
    CONTAINER_OF(stream, struct peer, stream)->destroyed = true;
}

struct stream *peer_start(struct peer *peer)
{
    static const struct stream_ops ops = {NULL, peer_fill, peer_hear, peer_finish, peer_destroy};
    peer->stream.established = true;
    stream_init(&peer->stream, &ops, test_loop());
    return &peer->stream;
}

void peer_send(struct peer *peer, struct str bytes)
{
    if (bytes.len)
        peer->unsent = bytes;
    if (!peer->destroyed)
        stream_wake(&peer->stream);
    loop_drain(test_loop());
}

void peer_hang_up(struct peer *peer)
{
    peer->hung_up = true;
    peer_send(peer, STR(""));
    CHECK(peer->destroyed);
}

enum stream_status peer_read_all(struct stream *stream, struct buf *out)
{
    struct str data;
    enum stream_status status = stream_read_more(stream, SIZE_MAX, &data);
    buf_add(out, data);
    return status;
}
