/* Lua calls that are under way. The test plays the host and its workers, so a call lasts for as
 * long as the test likes. */
#include "base/passed_fds.h"
#include "net/socket.h"
#include "net/websocket.h"
#include "proxy/scripts.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#include <unistd.h>

#define POST(body) "POST /a HTTP/1.1\r\nHost: @\r\nContent-Length: 3\r\n\r\n" body
#define HANDSHAKE "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
#define UPGRADE "GET /a HTTP/1.1\r\nHost: @\r\n" HANDSHAKE
#define ANY_TEXT ", protocol: websocket, access: full"
#define LUA(script) \
    "network_middlewares: {m: {middleware: ultari/lua, endpoints: {include: [" DOOR "]}, " \
    "config: {script: " script "}}}\n"
#define PASS "{\"values\":[true]}\n"
#define REWRITE "{\"values\":[{\"body\":\"new\"}]}\n"
#define DENY "{\"values\":[false]}\n"

static int host[2];

static void start(const char *fields)
{
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, host) == 0);
    bench_start(fields);
    bench_extend_policy(fields, LUA("first"));
    bench.proxy->script_host = host[0];
}

/* The worker's socket for the next call, or -1. */
static int try_call(void)
{
    struct passed_fds passed;
    return passed_fds_receive(host[1], &(char){0}, 1, &passed) == 1 ? passed.fds[0] : -1;
}

static int await_call(void)
{
    int worker;
    RUN_UNTIL((worker = try_call()) >= 0);
    return worker;
}

/* The proxy may have given the call up, so the answer need not arrive. */
static void answer(int worker, const char *text)
{
    (void)send(worker, text, strlen(text), MSG_NOSIGNAL);
}

static struct stream *post(void)
{
    struct stream *client = bench_captured();
    bench_send(client, POST("old"));
    return client;
}

static void check_refused(struct stream *client, const char *error)
{
    stream_shutdown(client);
    CHECK_CONTAINS(bench_rest(client, STREAM_END), error);
    for (struct stream *server; (server = bench_try_accept());)
        CHECK(stream_read(server, &(struct str){0}) != STREAM_OK);
}

static void await_reply(struct stream *client)
{
    RUN_UNTIL(stream_read(client, &(struct str){0}) != STREAM_AGAIN);
}

TEST(a_call_outlasts_a_change_that_leaves_its_request_and_script_alone)
{
    start(INSPECTED);
    post();
    int worker = await_call();
    bench_extend_policy(", access: read-write", LUA("first"));
    answer(worker, REWRITE);
    bench_expect(bench_accept(), POST("new"));
    CHECK_INT(try_call(), -1);
    bench_stop();
}

TEST(a_yes_from_a_call_does_not_outweigh_a_newer_policy)
{
    static const char *const cases[][3] = {
        {NULL, "", "policy_denied"},
        {", access: read-only", LUA("first"), "policy_denied"},
        {INSPECTED, LUA("second"), "middleware_required"},
    };
    start(INSPECTED);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        bench_extend_policy(INSPECTED, LUA("first"));
        struct stream *client = post();
        int worker = await_call();
        bench_extend_policy(cases[i][0], cases[i][1]);
        answer(worker, PASS);
        await_reply(client);
        check_refused(client, cases[i][2]);
        CHECK_INT(bench.proxy->scripts_running, 0);
    }
    bench_stop();
}

TEST(a_call_keeps_its_say_when_its_middleware_is_removed)
{
    start(INSPECTED);
    struct stream *client = post();
    int worker = await_call();
    bench_set_policy(INSPECTED);
    answer(worker, DENY);
    await_reply(client);
    check_refused(client, "\"middleware\":\"m\"");
    post();
    bench_expect(bench_accept(), POST("old"));
    bench_stop();
}

TEST(a_message_in_a_call_is_not_sent_under_a_newer_policy)
{
    static const char *const cases[][3] = {
        {", protocol: websocket, access: read-only", LUA("first"), "not permitted"},
        {ANY_TEXT, LUA("second"), "came into force"},
    };
    start(ANY_TEXT);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        bench_extend_policy(ANY_TEXT, LUA("first"));
        struct stream *client = bench_captured();
        bench_send(client, UPGRADE);
        answer(await_call(), PASS);
        struct stream *server = bench_accept();
        bench_expect(server, UPGRADE);
        bench_pass(server, client, "HTTP/1.1 101 Go\r\n" HANDSHAKE);

        AUTO_BUF struct buf frame = {0};
        ws_write(&frame, WS_TEXT, true, true, STR("old"));
        stream_write(client, buf_str(&frame));
        int worker = await_call();
        bench_extend_policy(cases[i][0], cases[i][1]);
        answer(worker, PASS);
        CHECK_CONTAINS(bench_rest(client, STREAM_END), cases[i][2]);
        bench_expect(server, "\x88"); /* a close, with no text before it */
    }
    bench_stop();
}

TEST(a_call_past_the_limit_waits_until_one_ends)
{
    start(INSPECTED);
    int worker = -1;
    for (int i = 0; i < PROXY_SCRIPTS_MAX; i++) {
        post();
        worker = await_call();
    }
    post();
    RUN_UNTIL(bench.proxy->scripts_queued.count == 1);
    CHECK_INT(try_call(), -1);
    answer(worker, DENY);
    await_call();
    bench_stop();
}

/* How long ago the loop's timers were started, as they see it. */
static void age_timers(uint64_t ms)
{
    struct loop *loop = test_loop();
    for (size_t i = 1; i <= loop->timer_count; i++)
        loop->timers[i]->due -= size_min(ms, loop->timers[i]->due);
    loop_step(loop, 0);
}

TEST(a_call_may_be_kept_waiting_for_a_processor_but_not_for_ever)
{
    start(INSPECTED);
    post();
    int worker = await_call();
    /* As many calls as may run at once use their budgets, on a third of one processor. */
    age_timers((uint64_t)3 * PROXY_SCRIPTS_MAX * SCRIPT_CPU_MS);
    answer(worker, PASS);
    RUN_UNTIL(bench.proxy->scripts_running == 0);
    CHECK(!str_contains(buf_str(&bench.log), STR("DENIED")));
    bench_expect(bench_accept(), POST("old"));

    struct stream *stuck = post();
    await_call();
    age_timers(SCRIPT_WAIT_MS);
    await_reply(stuck);
    check_refused(stuck, "ran out of time");
    bench_stop();
}
