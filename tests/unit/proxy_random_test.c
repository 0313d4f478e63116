/* Clients, servers, clocks and reloads act in a random order. The sanitizers watch the proxy. */
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#define PICK(array) (array)[check_random_below(ARRAY_LEN(array))]

static const char *const from_clients[] = {
    "CONNECT @ HTTP/1.1\r\n\r\n",
    "GET http://@/a HTTP/1.1\r\n\r\n",
    "GET http://@/a HTTP/1.1\r\n\r\n",
    "GET https://@/a HTTP/1.1\r\n\r\n",
    "HEAD http://@/a HTTP/1.0\r\n\r\n",
    "GET http://@/a HTTP/1.1\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n",
    "PUT http://@/a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n",
    "0\r\n\r\n",
    "DELETE http://@/forbidden HTTP/1.1\r\n\r\n",
    "GET /",
    "\x16\x03",
    "other\n",
};

static const char *const from_servers[] = {
    "HTTP/1.1 204 No Content\r\n\r\n",
    "HTTP/1.1 204 No Content\r\n\r\n",
    "HTTP/1.1 100 Continue\r\n\r\n",
    "HTTP/1.1 101 Go\r\nUpgrade: x\r\n\r\n",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    "0\r\n\r\n",
    "HTTP/1.1 200 OK\r\n\r\n",
};

static struct stream *clients[6], *servers[12];
static struct buf received;

static void act(struct stream **stream, const char *text)
{
    size_t choice = check_random_below(12);
    if (!*stream)
        return;
    if (choice > 2) {
        bench_send(*stream, text);
    } else if (choice == 2) {
        stream_shutdown(*stream);
    } else {
        (choice ? bench_close : bench_abort)(*stream);
        *stream = NULL;
    }
}

static void take_input(struct stream **stream, struct buf *into)
{
    struct str data;
    enum stream_status status = *stream ? stream_read(*stream, &data) : STREAM_AGAIN;
    if (status == STREAM_OK) {
        if (into)
            buf_add(into, data);
        stream_consume(*stream, data.len);
    } else if (status != STREAM_AGAIN) {
        bench_close(*stream);
        *stream = NULL;
    }
}

static struct stream *new_client(void)
{
    size_t choice = check_random_below(8);
    if (choice == 0)
        return bench_tls_client(bench_captured(), DOOR, NULL);
    return choice < 4 ? bench_explicit() : bench_captured();
}

static void play(const char *const *policies, size_t count)
{
    bench_start(policies[0]);
    for (int turn = 0; turn < 800; turn++) {
        struct stream **client = &PICK(clients);
        if (!*client)
            *client = new_client();
        act(client, PICK(from_clients));
        act(&PICK(servers), PICK(from_servers));
        if (check_random_below(30) == 0)
            bench_set_policy(policies[check_random_below(count)]);
        if (check_random_below(100) == 0)
            test_expire_timers();
        loop_step(test_loop(), 0);
        for (size_t i = 0; i < ARRAY_LEN(clients); i++)
            take_input(&clients[i], NULL);
        for (size_t i = 0; i < ARRAY_LEN(servers); i++) {
            take_input(&servers[i], &received);
            if (!servers[i])
                servers[i] = bench_try_accept();
        }
    }
    bench_stop();
    CHECK_CONTAINS(buf_str(&received), "GET /a HTTP/1.1");
}

TEST(no_order_of_events_gets_a_denied_request_through)
{
    static const char *const policies[] = {", access: read-only", ", access: read-only", NULL};
    play(policies, ARRAY_LEN(policies));
    CHECK_LOGGED("DELETE /forbidden not permitted");
    CHECK(!str_contains(buf_str(&received), STR("forbidden")));
}

TEST(endpoints_may_change_kind_at_any_moment)
{
    static const char *const policies[] = {INSPECTED, "", "", ", protocol: tcp", NULL};
    play(policies, ARRAY_LEN(policies));
    CHECK_LOGGED("the endpoint now has request rules");
}
