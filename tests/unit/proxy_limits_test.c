#include "base/mem.h"
#include "net/stream_kind.h"
#include "proxy/shared.h"
#include "proxy/upstream.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#define CONNECT "CONNECT @ HTTP/1.1\r\n\r\n"

static enum stream_status never_fill(struct stream *stream)
{
    (void)stream;
    return STREAM_AGAIN;
}

static void destroy(struct stream *stream, bool aborted)
{
    (void)aborted;
    free(stream);
}

/* It has no descriptor, so the test does not depend on how many the machine allows. */
static struct stream *silent_stream(void)
{
    static const struct stream_ops ops = {.fill = never_fill, .destroy = destroy};
    struct stream *stream = NEW(struct stream);
    stream_init(stream, &ops, test_loop());
    return stream;
}

static bool may_connect(void)
{
    return proxy_may_connect(bench.proxy, &bench.caller, STR(DOOR), bench.port);
}

TEST(connections_past_the_limit_are_refused_until_one_closes)
{
    bench_start(INSPECTED);
    for (int i = 1; i < PROXY_MAX_CONNECTIONS; i++)
        proxy_accept_explicit(bench.proxy, silent_stream(), &bench.caller);
    struct stream *last = bench_explicit();
    bench_send(last, CONNECT);
    bench_expect(last, CONNECTED);

    CHECK(!may_connect());
    CHECK_LOGGED("engine:limit");
    CHECK_CONTAINS(bench_rest(bench_explicit(), STREAM_END), "too_many_connections");
    CHECK_STR(bench_rest(bench_captured(), STREAM_FAILED), "");
    bench_abort(last);
    RUN_UNTIL(may_connect());

    struct stream_pair unread = test_unix_pair();
    test_fill_buffers(unread.near, STR(""));
    stream_close(unread.near);
    RUN_UNTIL(!may_connect());
    stream_abort(unread.far);
    RUN_UNTIL(may_connect());
    bench_stop();
}

TEST(idle_connections_to_servers_are_limited_in_number_and_time)
{
    static const char get[] = "GET / HTTP/1.1\r\nHost: @\r\n\r\n";
    struct stream *clients[UPSTREAM_POOL_MAX + 1], *servers[ARRAY_LEN(clients)];
    bench_start(INSPECTED);
    for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
        bench_send(clients[i] = bench_forget(bench_captured()), get);
        bench_expect(servers[i] = bench_forget(bench_accept()), get);
    }
    for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
        bench_pass(servers[i], clients[i], "HTTP/1.1 204 No Content\r\n\r\n");
        stream_close(clients[i]);
    }
    RUN_UNTIL(bench.proxy->clients.count == 0);
    CHECK_INT(bench.proxy->idle_upstreams.count, UPSTREAM_POOL_MAX);
    test_expire_timers();
    CHECK_INT(bench.proxy->idle_upstreams.count, 0);
    for (size_t i = 0; i < ARRAY_LEN(servers); i++)
        stream_abort(servers[i]);
    bench_stop();
}

TEST(in_a_crowd_an_idle_client_gives_up_its_server_and_stays_open)
{
    static const char get[] = "GET / HTTP/1.1\r\nHost: @\r\n\r\n";
    static const char answer[] = "HTTP/1.1 204 No Content\r\n\r\n";
    bench_start(INSPECTED);
    for (int i = 0; i < 1000; i++)
        proxy_accept_explicit(bench.proxy, silent_stream(), &bench.caller);
    struct stream *client = bench_captured();
    bench_send(client, get);
    struct stream *server = bench_accept();
    bench_expect(server, get);
    bench_pass(server, client, answer);

    RUN_UNTIL(bench.proxy->idle_upstreams.count == 1);
    bench_pass(client, server, get);
    bench_pass(server, client, answer);
    bench_stop();
}

static enum outcome pin_at(int number, struct err *err)
{
    AUTO_BUF struct buf path = {0};
    buf_printf(&path, "/bin/%d", number);
    struct executable file = *bench.caller.chain;
    file.path = buf_str(&path);
    struct origin *origin = origin_new(bench.proxy->pins, &(struct caller){8, &file, 1});
    enum outcome outcome = pins_check(bench.proxy->pins, origin, 1, NULL, err);
    origin_free(origin);
    return outcome;
}

TEST(a_path_past_the_limit_is_refused_and_no_pin_is_forgotten)
{
    bench_start(INSPECTED);
    struct stream *first = bench_explicit();
    bench_send(first, CONNECT);
    bench_expect(first, CONNECTED);
    struct err err;
    for (int i = 1; i < PINS_MAX_PATHS; i++)
        CHECK_INT(pin_at(i, &err), OUTCOME_READY);
    CHECK_INT(pin_at(0, &err), OUTCOME_REFUSED);
    CHECK_CONTAINS(str_from(err.text), "restart the sandbox");
    CHECK_INT(pin_at(1, &err), OUTCOME_READY);
    CHECK(may_connect());
    bench_stop();
}
