/* The input is what a pod sends after its greeting. It is cut in the middle, and sent again from
 * its start on a second carrier. What is delivered is what each of the two framed, up to a frame
 * that loses the tether. */
#include "base/file.h"
#include "drivers/carrier/tether_flow.h"
#include "net/socket.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

enum { LONGEST_INPUT = 1024 };

static void seed_frames(void)
{
    AUTO_BUF struct buf frames = {0};
    for (enum tether_frame_kind kind = TETHER_DATA; kind <= TETHER_BYE; kind++) {
        struct str payload = kind == TETHER_DATA ? STR("text") : STR("");
        struct tether_frame frame = {kind, (uint32_t)payload.len, kind};
        buf_add(&frames, (struct str){(const char *)&frame, sizeof frame});
        buf_add(&frames, payload);
        fuzz_seed(buf_str(&frames));
    }
}

static void on_broken(void *ended, UNUSED const char *why)
{
    CHECK(!*(bool *)ended);
}

static void on_ended(void *ended, enum tether_end how)
{
    CHECK(!*(bool *)ended && how != TETHER_EXPIRED);
    *(bool *)ended = true;
}

static void add_payloads(struct buf *out, struct str input)
{
    for (struct tether_frame frame; input.len >= sizeof frame; input = str_skip(input, frame.len)) {
        memcpy(&frame, input.ptr, sizeof frame);
        input = str_skip(input, sizeof frame);
        if (frame.kind == TETHER_DATA)
            buf_add(out, str_head(input, frame.len));
    }
}

static void play_pod(struct loop *loop, struct tether *tether, struct tether_greeting greeting,
                     struct str input)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    tether_attach(tether, socket_stream(loop, ends[0], &(struct err){0}));
    CHECK(fd_write_all(ends[1], (struct str){(const char *)&greeting, sizeof greeting}));
    loop_step(loop, 0);
    size_t step = 3 * trickle_step(input);
    for (struct str rest = input; rest.len; rest = str_skip(rest, step)) {
        loop_step(loop, 0);
        send(ends[1], rest.ptr, size_min(rest.len, step), MSG_NOSIGNAL);
    }
    loop_step(loop, 0);
    loop_step(loop, 0);
    close(ends[1]);
    loop_step(loop, 0);
}

FUZZ(tether, "", seed_frames)
{
    static const struct tether_handler handler = {NULL, on_broken, on_ended};
    bool ended = false;
    struct loop loop;
    struct err err;
    int local[2];
    CHECK(loop_init(&loop, &err));
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, local) == 0);
    struct tether_config config = {&loop,
                                   local[0],
                                   &(struct tether_token){{0}},
                                   .beat_ms = UINT32_MAX,
                                   .handler = &handler,
                                   .owner = &ended};
    struct tether *tether = tether_open(&config, &err);
    CHECK(tether && fd_write_all(local[1], STR("1")) && shutdown(local[1], SHUT_WR) == 0);
    loop_step(&loop, 0);

    AUTO_BUF struct buf framed = {0};
    input = str_head(input, LONGEST_INPUT);
    for (uint64_t carrier = 1; carrier <= 2; carrier++) {
        struct str part = str_head(input, input.len * carrier / 2);
        play_pod(&loop, tether, (struct tether_greeting){TETHER_MAGIC, carrier, carrier - 1, {{0}}},
                 part);
        add_payloads(&framed, part);
    }
    char data[2 * LONGEST_INPUT];
    ssize_t len = read(local[1], data, sizeof data);
    struct str got = {data, len > 0 ? (size_t)len : 0};
    CHECK_STR(got, ended ? str_head(buf_str(&framed), got.len) : buf_str(&framed));

    tether_free(tether);
    loop_drain(&loop);
    loop_free(&loop);
    close(local[1]);
}
