#include "net/websocket.h"
#include "proxy/message.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#define HANDSHAKE "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
#define UPGRADE "GET /a HTTP/1.1\r\nHost: @\r\n" HANDSHAKE
#define ANY_TEXT ", protocol: websocket, access: full"
#define SUBSCRIBE "{\"type\":\"subscribe\",\"payload\":{\"query\":\"subscription{news}\"}}"

/* The client is near, and the server far. */
static struct stream_pair open_socket(void)
{
    struct stream_pair ends = {.near = bench_captured()};
    bench_send(ends.near, UPGRADE);
    ends.far = bench_accept();
    bench_expect(ends.far, UPGRADE);
    bench_pass(ends.far, ends.near, "HTTP/1.1 101 Go\r\n" HANDSHAKE);
    return ends;
}

static void send_text(struct stream *client, struct str text)
{
    AUTO_BUF struct buf frame = {0};
    ws_write(&frame, WS_TEXT, true, true, text);
    stream_write(client, buf_str(&frame));
}

static void expect_text(struct stream *server, struct str text)
{
    static char space[WS_PIECE_MAX];
    struct ws_reader reader = {.masked = true};
    struct ws_piece piece = {0};
    struct str input = {0};
    struct err err;
    while (!piece.last) {
        size_t seen = input.len;
        RUN_UNTIL(stream_read_more(server, seen, &input) == STREAM_OK);
        size_t arrived = input.len;
        while (!piece.last && ws_read(&reader, &input, space, &piece, &err) == WS_PIECE)
            CHECK(piece.opcode == WS_TEXT && str_consume(&text, piece.data));
        stream_consume(server, arrived - input.len);
    }
    CHECK_INT(text.len, 0);
}

TEST(no_timer_ends_a_quiet_socket)
{
    bench_start(ANY_TEXT);
    struct stream_pair ends = open_socket();
    for (int i = 0; i < 3; i++) {
        test_expire_timers();
        send_text(ends.near, STR("up"));
        expect_text(ends.far, STR("up"));
        test_expire_timers();
        bench_pass(ends.far, ends.near, "\x81\4down");
    }
    bench_stop();
}

TEST(a_message_counts_until_the_server_has_taken_it)
{
    enum { MORE_THAN_THE_KERNEL_TAKES = 4 };
    AUTO_BUF struct buf large = {0};
    memset(buf_reserve(&large, MESSAGE_TEXT_MAX), 'x', MESSAGE_TEXT_MAX);
    large.len = MESSAGE_TEXT_MAX;
    bench_start(ANY_TEXT);
    const size_t others = bench.proxy->held_bytes = SWAP_BODIES_MAX - MESSAGE_TEXT_MAX;
    struct stream_pair stuck = open_socket(), late = open_socket();
    for (int i = 0; i < MORE_THAN_THE_KERNEL_TAKES; i++)
        send_text(stuck.near, buf_str(&large));
    RUN_UNTIL(bench.proxy->held_bytes == SWAP_BODIES_MAX);

    send_text(late.near, STR("small"));
    expect_text(late.far, STR("small"));
    send_text(late.near, buf_str(&large));
    CHECK_CONTAINS(bench_rest(late.near, STREAM_END), "too many large messages");

    for (int i = 0; i < MORE_THAN_THE_KERNEL_TAKES; i++)
        expect_text(stuck.far, buf_str(&large));
    RUN_UNTIL(bench.proxy->held_bytes == others);
    bench_stop();
}

TEST(subscriptions_count_until_their_socket_ends)
{
    bench_start(", protocol: websocket, rules: [{allow: {method: GET, path: /a}}, "
                "{allow: {operation_type: subscription}}]");
    struct stream_pair ends = open_socket();
    send_text(ends.near, STR(SUBSCRIBE));
    expect_text(ends.far, STR(SUBSCRIBE));
    CHECK_INT(bench.proxy->held_bytes, sizeof SUBSCRIBE);
    bench_abort(ends.near);
    RUN_UNTIL(bench.proxy->held_bytes == 0);
    bench_stop();
}

#define BINARY_FRAME "\x82\x82\1\1\1\1ih" /* "hi", masked */

TEST(a_binary_message_needs_what_text_does)
{
    bench_start(", protocol: websocket, access: read-only");
    struct stream_pair ends = open_socket();
    bench_pass(ends.far, ends.near, "\x82\4down");
    bench_send(ends.near, BINARY_FRAME);
    CHECK_CONTAINS(bench_rest(ends.near, STREAM_END), "WEBSOCKET_TEXT /a not permitted");
    CHECK(str_starts(bench_rest(ends.far, STREAM_END), STR("\x88")));

    bench_set_policy(", protocol: websocket, access: read-write");
    ends = open_socket();
    bench_send(ends.near, BINARY_FRAME);
    bench_expect(ends.far, "\x82\x82");
    bench_set_policy(", protocol: websocket, access: read-only");
    CHECK_CONTAINS(bench_rest(ends.near, STREAM_END), "not permitted");
    bench_stop();
}

TEST(a_switch_to_anything_but_the_offered_websocket_is_refused)
{
    const char *answers[] = {"Upgrade: other\r\n\r\n", "Upgrade: websocket, x\r\n\r\n", "\r\n"};
    bench_start(", protocol: websocket, access: read-only");
    for (size_t i = 0; i < ARRAY_LEN(answers); i++) {
        struct stream *client = bench_captured();
        bench_send(client, UPGRADE);
        struct stream *server = bench_accept();
        bench_expect(server, UPGRADE);
        bench_send(server, "HTTP/1.1 101 Go\r\n");
        bench_send(server, answers[i]);
        bench_expect(client, "HTTP/1.1 502 ");
        CHECK_CONTAINS(bench_rest(client, STREAM_END), "a protocol that was not offered");
    }
    bench_stop();
}

TEST(a_side_that_has_closed_may_still_answer_a_ping)
{
    bench_start(ANY_TEXT);
    struct stream_pair ends = open_socket();
    bench_pass(ends.far, ends.near, "\x88\2\3\xe8");
    bench_pass(ends.far, ends.near, "\x8a\2hi");
    bench_send(ends.far, "\x81\2hi");
    CHECK_STR(bench_rest(ends.near, STREAM_END), "");
    CHECK_LOGGED("follows the closing one");
    bench_stop();
}

TEST(both_sides_hear_of_a_closing_frame_that_is_not_valid)
{
    bench_start(ANY_TEXT);
    struct stream_pair ends = open_socket();
    bench_send(ends.far, "\x88\2\3\xed");
    CHECK_CONTAINS(bench_rest(ends.near, STREAM_END), "\3\352the upstream broke");
    CHECK(str_starts(bench_rest(ends.far, STREAM_END), STR("\x88")));
    bench_stop();
}

TEST(a_server_that_only_writes_learns_that_its_client_is_lost)
{
    AUTO_BUF struct buf payload = {0}, up = {0}, down = {0};
    buf_printf(&payload, "%*s", WS_PIECE_MAX, "");
    ws_write(&up, WS_BINARY, true, true, buf_str(&payload));
    ws_write(&down, WS_BINARY, true, false, buf_str(&payload));
    bench_start(ANY_TEXT);
    struct stream_pair ends = open_socket();
    test_fill_buffers(ends.near, buf_str(&up));
    test_fill_buffers(ends.far, buf_str(&down));
    bench_abort(ends.near);
    bench_await_idleness();
    RUN_UNTIL(stream_error(ends.far));
    bench_stop();
}
