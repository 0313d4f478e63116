/* Streams that start, stall and die in any order, between HTTP/2 peers that the test plays. */
#include "net/http2.h"
#include "net/stream_kind.h"
#include "proxy/grpc.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#define POST "POST /a HTTP/1.1\r\nHost: @\r\nTransfer-Encoding: chunked\r\n\r\n"
#define GET "GET / HTTP/1.1\r\nHost: @\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
#define HINT "HTTP/1.1 103 \r\nLink: </a>\r\n\r\n"

enum { SLOTS = 12 };

struct peer {
    struct http2_owner owner;
    struct http2 *session;
    struct stream *streams[SLOTS];
    size_t accepted;
};

static struct peer client, server;

static void take(struct http2_owner *owner UNUSED, struct stream *stream)
{
    struct stream **slot = &server.streams[server.accepted++ % SLOTS];
    stream_abort(*slot);
    *slot = stream;
}

static void ended(struct http2_owner *owner)
{
    CONTAINER_OF(owner, struct peer, owner)->session = NULL;
}

static void hang_up(struct peer *peer)
{
    if (peer->session)
        http2_close(peer->session);
    peer->session = NULL;
    peer->owner = (struct http2_owner){take, ended};
}

static struct stream *call(void)
{
    if (!client.session || !http2_has_room(client.session)) {
        hang_up(&client);
        client.session = http2_connect(bench_forget(bench_captured()), false, &client.owner);
    }
    return http2_open(client.session);
}

static void turn(void)
{
    struct stream *connection = bench_try_accept();
    if (connection) {
        hang_up(&server);
        server.session = http2_serve(bench_forget(connection), &server.owner);
    }
    loop_step(test_loop(), 0);
}

static void stop(void)
{
    for (size_t i = 0; i < SLOTS; i++) {
        stream_abort(client.streams[i]);
        stream_abort(server.streams[i]);
    }
    hang_up(&client);
    hang_up(&server);
    bench_stop();
}

static void check_exchange(void)
{
    size_t before = server.accepted;
    struct stream *near = call();
    bench_send(near, POST "2\r\nab\r\n0\r\nX-Sum: 1\r\n\r\n");
    while (server.accepted == before)
        turn();
    struct stream *far = server.streams[before % SLOTS];
    bench_expect(far, POST "2\r\nab\r\n0\r\nX-Sum: 1\r\n\r\n");
    bench_pass(far, near, HINT);
    bench_pass(far, near, HINT HINT OK "1\r\nc\r\n0\r\nGrpc-Status: 0\r\n\r\n");
    stream_close(near);
}

TEST(interim_heads_bodies_and_trailers_pass_unchanged)
{
    bench_start(INSPECTED);
    check_exchange();
    check_exchange();
    CHECK_LOGGED("ALLOWED POST http://@/a");
    stop();
}

TEST(no_timer_ends_a_quiet_stream_of_events)
{
    bench_start(INSPECTED);
    struct stream *near = call();
    bench_send(near, GET);
    while (!server.accepted)
        turn();
    struct stream *far = server.streams[0];
    bench_expect(far, GET);
    test_expire_timers();
    bench_pass(far, near, OK);
    for (int i = 0; i < 3; i++) {
        test_expire_timers();
        bench_pass(far, near, "9\r\ndata: a\n\n\r\n");
    }
    stream_close(near);
    stop();
}

TEST(a_retry_avoids_a_connection_that_has_gone_silent)
{
    bench_start(INSPECTED);
    struct stream *first = call();
    bench_send(first, GET);
    struct stream *silent = bench_accept();
    bench_expect(silent, "PRI * HTTP/2.0\r\n");
    stream_abort(first);
    for (int i = 0; i < 10; i++)
        loop_step(test_loop(), 1);
    check_exchange();
    stop();
}

TEST(a_reset_reaches_a_server_that_is_not_reading)
{
    bench_start(INSPECTED);
    struct stream *near = call();
    bench_send(near, "PUT / HTTP/1.1\r\nHost: @\r\nContent-Length: 4000000000\r\n\r\n");
    while (!server.accepted)
        turn();
    test_fill_buffers(near, STR(""));
    stream_abort(near);
    RUN_UNTIL(http2_fate(server.streams[0]) == HTTP2_RESET);
    stop();
}

/* With no proxy between them. Returns the client's transport. */
static struct stream *join_peers(void)
{
    struct stream_pair pair = test_stream_pair();
    hang_up(&client);
    hang_up(&server);
    client.session = http2_connect(pair.near, false, &client.owner);
    server.session = http2_serve(pair.far, &server.owner);
    return pair.near;
}

TEST(interim_heads_wait_for_a_client_that_does_not_read)
{
    struct stream *transport = join_peers(), *near = http2_open(client.session);
    stream_write(near, STR("GET / HTTP/1.1\r\nHost: a\r\n\r\n"));
    RUN_UNTIL(server.accepted);
    stream_on_ready(transport, NULL, NULL);
    AUTO_BUF struct buf hint = {0};
    buf_printf(&hint, "HTTP/1.1 103 \r\nLink: %030000d\r\n\r\n", 0);
    test_fill_buffers(server.streams[0], buf_str(&hint));
    hang_up(&client);
    hang_up(&server);
    test_release((struct stream_pair){near, server.streams[0]});
}

/* The client reads nothing until it has sent all, and the server is done without reading. */
static void check_early_answer(size_t answer_size)
{
    static const char zeros[16384];
    join_peers();
    size_t before = server.accepted;
    struct stream *near = http2_open(client.session);
    stream_write(near, STR("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 1048576\r\n\r\n"));
    for (size_t sent = 0; sent < 1 << 20; sent += sizeof zeros)
        stream_write(near, (struct str){zeros, sizeof zeros});
    RUN_UNTIL(server.accepted > before);
    struct stream **far = &server.streams[before % SLOTS];
    struct str input;
    RUN_UNTIL(queue_len(&(*far)->in) > QUEUE_BATCH);

    stream_write(*far, STR("HTTP/1.1 413 Too large\r\n\r\n"));
    for (size_t sent = 0; sent < answer_size; sent += sizeof zeros)
        stream_write(*far, (struct str){zeros, sizeof zeros});
    stream_close(*far);
    *far = NULL;
    RUN_UNTIL(queue_len(&near->out) == 0 && !http2_is_sending(client.session));
    RUN_UNTIL(stream_read_more(near, answer_size, &input) == STREAM_OK);
    stream_abort(near);
    hang_up(&client);
    hang_up(&server);
    loop_step(test_loop(), 0);
}

TEST(an_answer_that_is_stuck_does_not_hold_up_the_upload)
{
    check_early_answer(QUEUE_BATCH + 16384);
    check_early_answer(1 << 20);
}

static void act_on(struct stream **slot, const char *head)
{
    static const char payload[0x9000];
    struct str input;
    size_t action = check_random_below(12);
    if (action < 2) {
        (action ? stream_close : stream_abort)(*slot);
        *slot = NULL;
    } else if (action < 4) {
        bench_send(*slot, head);
    } else if (action < 5) {
        bench_send(*slot, "0\r\n\r\n");
    } else if (action < 9) {
        bench_send(*slot, "9000\r\n");
        stream_write(*slot, (struct str){payload, sizeof payload});
        bench_send(*slot, "\r\n");
    } else if (stream_read(*slot, &input) == STREAM_OK) {
        stream_consume(*slot, input.len);
    }
}

static void upset(void)
{
    size_t event = check_random_below(300);
    if (event < 2)
        hang_up(event ? &client : &server);
    else if (event < 3 && server.session)
        http2_drain(server.session);
    else if (event < 6)
        bench_set_policy(event == 5 ? ", protocol: rest, access: read-only" : INSPECTED);
    else if (event < 7)
        test_expire_timers();
}

TEST(the_proxy_outlives_streams_that_end_in_any_order)
{
    bench_start(INSPECTED);
    for (int round = 0; round < 6000; round++) {
        struct stream **near = &client.streams[check_random_below(SLOTS)];
        struct stream **far = &server.streams[check_random_below(SLOTS)];
        if (*near)
            act_on(near, "");
        else
            bench_send(*near = call(), round % 2 ? POST : GET);
        if (*far)
            act_on(far, OK);
        upset();
        if (check_random_below(2))
            turn();
    }
    CHECK(server.accepted > 50);
    stop();
}

TEST(grpc_messages_end_in_the_same_places_however_they_are_split)
{
    const struct str body = STR("\0\0\0\0\2ab\0\0\0\0\0\1\0\0\0\1c");
    for (size_t size = 1; size <= body.len; size++) {
        struct grpc_framing framing = {0};
        AUTO_BUF struct buf ends = {0};
        for (size_t at = 0; at < body.len;)
            for (struct str piece = str_head(str_skip(body, at), size), part; piece.len > 0;) {
                bool complete = grpc_next(&framing, &piece, &part);
                at += part.len;
                if (complete)
                    buf_printf(&ends, "%zu ", at);
            }
        CHECK_STR(buf_str(&ends), "7 12 18 ");
    }
}
