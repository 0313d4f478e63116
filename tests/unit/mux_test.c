#include "tests/unit/check.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "base/msg_network.h"
#include "drivers/carrier/ends.h"
#include "drivers/carrier/frames.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct end {
    struct mux *mux;
    size_t messages;
    bool lost;
};

static struct loop loop;
static struct end near, far;

static bool on_message(void *owner, struct str bytes)
{
    (void)bytes;
    ((struct end *)owner)->messages++;
    return true;
}

static void on_lost(void *owner)
{
    ((struct end *)owner)->lost = true;
}

static void pair(int ends[2])
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
}

static void open_end(struct end *end, int fd)
{
    static const struct mux_handler handler = {.message = on_message, .lost = on_lost};
    struct err err;
    *end = (struct end){mux_open(&loop, fd, end == &near, &handler, end, &err), 0, false};
    CHECK(end->mux);
}

static void begin(int transport[2])
{
    struct err err;
    (void)signal(SIGPIPE, SIG_IGN);
    CHECK(loop_init(&loop, &err));
    pair(transport);
}

static void open_both(void)
{
    int transport[2];
    begin(transport);
    open_end(&near, transport[0]);
    open_end(&far, transport[1]);
}

static void finish(void)
{
    mux_free(near.mux);
    mux_free(far.mux);
    near.mux = far.mux = NULL;
    loop_free(&loop);
}

static void settle(void)
{
    for (int i = 0; i < 40; i++)
        loop_step(&loop, 0);
}

/* One way through a stream, with its own sequence of bytes. */
struct flow {
    int from, to;
    uint32_t id;
    size_t total, written, read;
    bool ended;
};

static struct flow open_flow(size_t total)
{
    int source[2], sink[2];
    pair(source);
    pair(sink);
    uint32_t id = mux_offer(near.mux, source[1], MUX_BOTH);
    CHECK(mux_accept(far.mux, id, sink[0], MUX_BOTH));
    return (struct flow){source[0], sink[1], id, .total = total};
}

static char byte_at(const struct flow *flow, size_t at)
{
    return (char)(at * 31 + at / 251 + flow->id);
}

static void push(struct flow *flow)
{
    char bytes[40000];
    size_t len = size_min(check_random_below(sizeof bytes) + 1, flow->total - flow->written);
    for (size_t i = 0; i < len; i++)
        bytes[i] = byte_at(flow, flow->written + i);
    ssize_t sent = len ? write(flow->from, bytes, len) : 0;
    flow->written += sent > 0 ? (size_t)sent : 0;
    if (flow->written == flow->total)
        shutdown(flow->from, SHUT_WR);
}

static void pull(struct flow *flow)
{
    char bytes[40000];
    ssize_t got = read(flow->to, bytes, check_random_below(sizeof bytes) + 1);
    flow->ended = got == 0;
    for (ssize_t i = 0; i < got; i++)
        CHECK(bytes[i] == byte_at(flow, flow->read++));
}

TEST(streams_arrive_whole_in_any_interleaving_and_are_then_forgotten)
{
    open_both();
    struct flow flows[8];
    for (size_t i = 0; i < ARRAY_LEN(flows); i++)
        flows[i] = open_flow(i ? check_random_below(3 * MUX_WINDOW) : 0);
    for (size_t ended = 0; ended < ARRAY_LEN(flows); loop_step(&loop, 0)) {
        struct flow *flow = &flows[check_random_below(ARRAY_LEN(flows))];
        if (flow->ended)
            continue;
        (check_random_below(2) ? push : pull)(flow);
        ended += flow->ended;
    }
    for (size_t i = 0; i < ARRAY_LEN(flows); i++) {
        CHECK_INT(flows[i].read, flows[i].total);
        close(flows[i].to);
    }
    settle();
    CHECK_INT(near.mux->streams.count + far.mux->streams.count + far.mux->undelivered, 0);
    finish();
}

TEST(a_stalled_stream_is_bounded_and_holds_up_nothing)
{
    open_both();
    struct flow stalled = open_flow(SIZE_MAX), other = open_flow(4 * MUX_WINDOW);
    while (!other.ended) {
        push(&stalled);
        push(&other);
        loop_step(&loop, 0);
        pull(&other);
        CHECK(far.mux->undelivered <= 2 * MUX_WINDOW);
    }
    mux_send(near.mux, STR("hello"));
    mux_flush(near.mux, stalled.id);
    settle();
    CHECK_INT(other.read, other.total);
    CHECK_INT(far.messages, 1);
    CHECK(!mux_is_flushed(near.mux, stalled.id));

    close(stalled.to);
    settle();
    CHECK(mux_is_flushed(near.mux, stalled.id));
    CHECK(write(stalled.from, "x", 1) < 0 && errno != EAGAIN);
    finish();
}

TEST(a_loan_takes_from_its_source_only_what_was_read)
{
    open_both();
    int source[2], sink[2], left;
    CHECK(pipe(source) == 0 && pipe(sink) == 0 && write(source[1], "abcdef", 6) == 6);
    uint32_t id = mux_offer(near.mux, source[0], MUX_READS | MUX_LENDS);
    CHECK(mux_accept(far.mux, id, sink[1], MUX_WRITES | MUX_LENDS));
    settle();
    char bytes[2];
    CHECK(read(sink[0], bytes, 2) == 2);
    close(sink[0]);
    settle();
    CHECK(ioctl(source[1], FIONREAD, &left) == 0);
    CHECK_INT(left, 4);
    finish();
}

TEST(past_the_undelivered_bytes_of_all_streams_the_next_is_reset)
{
    open_both();
    struct flow flow = open_flow(1000);
    const size_t others = far.mux->undelivered = 256 << 20;
    push(&flow);
    settle();
    CHECK(read(flow.to, &(char){0}, 1) <= 0 && !far.lost);
    CHECK_INT(far.mux->streams.count, 0);
    far.mux->undelivered -= others;
    finish();
}

TEST(a_stream_past_the_limit_is_not_carried)
{
    struct rlimit files;
    fd_raise_limit();
    if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < MUX_MAX_STREAMS + 100)
        SKIP("the limit on open files is too low");
    open_both();
    int ends[2];
    pair(ends);
    for (int i = 0; i < MUX_MAX_STREAMS; i++)
        CHECK(mux_offer(near.mux, dup(ends[0]), MUX_BOTH));
    CHECK_INT(mux_offer(near.mux, dup(ends[0]), MUX_BOTH), 0);
    CHECK(!near.lost);
    finish();
}

static bool survives(struct frame frame, size_t times)
{
    static const char zeros[MUX_WINDOW];
    int transport[2], stream[2];
    begin(transport);
    pair(stream);
    open_end(&near, transport[0]);
    frame.stream = mux_offer(near.mux, stream[0], MUX_BOTH);
    for (size_t i = 0; i < times && !near.lost; i++, settle())
        CHECK(fd_write_all(transport[1], (struct str){(char *)&frame, sizeof frame}) &&
              fd_write_all(transport[1], (struct str){zeros, frame.len % sizeof zeros}));
    close(transport[1]);
    close(stream[1]);
    finish();
    return !near.lost;
}

TEST(a_frame_that_breaks_the_rules_loses_the_mux)
{
    CHECK(survives((struct frame){.kind = FRAME_DATA, .len = 50000}, 5));
    CHECK(!survives((struct frame){.kind = FRAME_DATA, .len = 50000}, 100));
    CHECK(!survives((struct frame){.kind = FRAME_DATA, .len = MUX_WINDOW + 1}, 1));
    CHECK(!survives((struct frame){.kind = FRAME_MESSAGE, .len = MUX_MAX_MESSAGE + 1}, 1));
    CHECK(!survives((struct frame){.kind = FRAME_CREDIT, .value = 1}, 1));
    CHECK(!survives((struct frame){.kind = FRAME_END, .len = 1}, 1));
    CHECK(!survives((struct frame){.kind = FRAME_KINDS}, 1));
}

/* The outer bridge, against a guest that is nearly right. */

static void add_message(struct buf *out)
{
    struct executable chain = {.path = STR_INIT("/bin/x"), .fd = -1, .hashed = true};
    struct msg_open open = {-1, {1, &chain, 1}, true, {STR_INIT("example.com"), 443}};
    struct msg_report report = {.pty = -1, .piped = true, .pipes = {-1, -1, -1}};
    struct msg_dial dial = {.socket = -1};
    const struct {
        uint16_t type;
        wire_layout *layout;
        void *message;
    } kinds[] = {{MSG_NETWORK_OPEN, msg_open_layout, &open},
                 {MSG_PROCESS_REPORT, msg_report_layout, &report},
                 {MSG_ACCESS_DIAL, msg_dial_layout, &dial}},
      *kind = &kinds[check_random_below(ARRAY_LEN(kinds))];
    struct envelope envelope = {.type = kind->type, .memory_kills = check_random()};
    for (int i = 0; i < SLOT_COUNT; i++)
        envelope.streams[i] = (uint32_t)check_random_below(12);
    struct wire w = {.out = out};
    wire_bytes(&w, &envelope, sizeof envelope);
    kind->layout(&w, kind->message);
}

static void send_random_frame(int fd)
{
    AUTO_BUF struct buf payload = {0};
    struct frame frame = {(uint32_t)check_random_below(FRAME_KINDS),
                          .stream = (uint32_t)check_random_below(12)};
    if (frame.kind == FRAME_MESSAGE)
        add_message(&payload);
    else if (frame.kind == FRAME_DATA)
        buf_add(&payload, STR("some data"));
    else
        frame.value = (uint32_t)check_random_below(2);
    frame.len = (uint32_t)payload.len;
    if (payload.len && !check_random_below(8))
        payload.ptr[check_random_below(payload.len)] = (char)check_random();
    if (!check_random_below(60))
        ((char *)&frame)[check_random_below(sizeof frame)] = (char)check_random();
    (void)!write(fd, &frame, sizeof frame);
    (void)!write(fd, payload.ptr, payload.len);
}

static int open_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

TEST(the_outer_bridge_leaks_nothing_whatever_the_guest_sends)
{
    int before = open_descriptors(), losses = 0, passed = 0;
    for (int round = 0; round < 150; round++) {
        int transport[2], channel[2];
        struct err err;
        begin(transport);
        pair(channel);
        struct bridge_config config = {
            .loop = &loop, .transport = transport[0], .channel = channel[0], .memory_events = -1};
        struct bridge *bridge = bridge_open_outer(&config, &err);
        CHECK(bridge);
        for (int i = 0; i < 30 && !bridge_lost_peer(bridge); i++, loop_step(&loop, 0))
            send_random_frame(transport[1]);
        losses += bridge_lost_peer(bridge);
        passed += read(channel[1], &(char){0}, 1) == 1;
        bridge_close(bridge);
        close(transport[1]);
        close(channel[1]);
        finish();
    }
    CHECK(losses > 10 && passed > 50);
    CHECK_INT(open_descriptors(), before);
}
