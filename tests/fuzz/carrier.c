/* The input is all that a peer sends. Messages and a stream's bytes arrive as their frames have
 * them, or up to a frame that loses the mux. */
#include "base/file.h"
#include "drivers/carrier/frames.h"
#include "tests/fuzz/fuzz.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STREAM = 2 };

struct heard {
    struct buf messages;
    bool lost;
};

static void add_frame(struct buf *out, enum frame_kind kind, uint32_t value, struct str payload)
{
    struct frame frame = {kind, STREAM, value, (uint32_t)payload.len};
    buf_add(out, (struct str){(const char *)&frame, sizeof frame});
    buf_add(out, payload);
}

static void seed_frames(void)
{
    AUTO_BUF struct buf frames = {0};
    for (enum frame_kind kind = 0; kind < FRAME_KINDS; kind++) {
        add_frame(&frames, kind, 0, kind <= FRAME_DATA ? STR("text") : STR(""));
        fuzz_seed(buf_str(&frames));
    }
}

static bool on_message(void *owner, struct str bytes)
{
    buf_add(&((struct heard *)owner)->messages, bytes);
    return true;
}

static void on_lost(void *owner)
{
    struct heard *heard = owner;
    CHECK(!heard->lost);
    heard->lost = true;
}

static void check_start_of(struct str input, enum frame_kind kind, struct str got)
{
    AUTO_BUF struct buf sent = {0};
    for (struct frame frame; input.len >= sizeof frame; input = str_skip(input, frame.len)) {
        memcpy(&frame, input.ptr, sizeof frame);
        input = str_skip(input, sizeof frame);
        if (frame.kind == kind && (kind == FRAME_MESSAGE || frame.stream == STREAM))
            buf_add(&sent, str_head(input, frame.len));
    }
    CHECK_STR(got, str_head(buf_str(&sent), got.len));
}

FUZZ(carrier, "", seed_frames)
{
    static const struct mux_handler handler = {on_message, on_lost, NULL};
    struct heard heard = {0};
    struct loop loop;
    struct err err;
    int transport[2], stream[2];
    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR && loop_init(&loop, &err));
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, transport) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, stream) == 0);
    struct mux *mux = mux_open(&loop, transport[0], true, &handler, &heard, &err);
    CHECK(mux && mux_accept(mux, STREAM, stream[0], MUX_BOTH));
    CHECK(fd_write_all(stream[1], STR("to earn credit")));
    loop_step(&loop, 0);
    size_t step = trickle_step(input) * sizeof(struct frame) + 1;
    for (struct str rest = input; rest.len && !heard.lost; rest = str_skip(rest, step)) {
        CHECK(fd_write_all(transport[1], str_head(rest, step)));
        loop_step(&loop, 0);
    }
    char data[1024];
    ssize_t len = read(stream[1], data, sizeof data);
    check_start_of(input, FRAME_DATA, (struct str){data, len > 0 ? (size_t)len : 0});
    check_start_of(input, FRAME_MESSAGE, buf_str(&heard.messages));

    mux_free(mux);
    loop_free(&loop);
    close(transport[1]);
    close(stream[1]);
    buf_free(&heard.messages);
}
