/* The clients that make Ultari's own requests. */
#include "base/file.h"
#include "net/http_client.h"
#include "net/http_reply.h"
#include "net/socket.h"
#include "net/url.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

#include <sys/socket.h>

static struct err err;

TEST(a_location_is_resolved_against_its_request)
{
    static const char *const cases[][2] = {
        {"http://b/c", "http://b/c"},
        {"//b/c", "https://b/c"},
        {"/c", "https://a/c"},
        {"c", "https://a/x/c"},
        {"c?next=https://b/", "https://a/x/c?next=https://b/"},
        {"?page=2", "https://a/x/y?page=2"},
        {"#a:b", "https://a/x/y?page=1#a:b"},
    };
    AUTO_ARENA struct arena arena = {0};
    struct url base;
    CHECK(url_parse(STR("https://a/x/y?page=1"), &base, &err));
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_STR(str_from(url_join(&arena, &base, str_from(cases[i][0]))), cases[i][1]);
}

TEST(a_reply_is_read_past_its_interim_heads)
{
    const struct str text = STR("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \r\n\r\n"
                                "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
    int fds[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    CHECK_INT(send(fds[1], text.ptr, text.len, 0), text.len);
    fd_close(&fds[1]);
    struct http_reply reply = {.fd = fds[0], .deadline = UINT64_MAX};
    const struct http_head *head;
    CHECK_INT(http_reply_head(&reply, &head, &err), HTTP_READ_DONE);
    CHECK_INT(head->status, 200);
    CHECK_INT(http_reply_body(&reply, 100, &err), HTTP_READ_DONE);
    CHECK_STR(buf_str(&reply.body), "ok");
    http_reply_close(&reply);
}

static bool any_address(const struct address *address UNUSED, bool encrypted UNUSED)
{
    return true;
}

static void note_error(void *ended, const struct http_client_response *response, const char *error)
{
    CHECK(!response);
    err_set(&err, "%s", error);
    *(bool *)ended = true;
}

TEST(a_switch_to_another_protocol_is_an_error)
{
    uint16_t port = 0;
    AUTO_CLOSE int listener = test_bind(SOCK_STREAM | SOCK_NONBLOCK, "127.0.0.1", &port);
    CHECK(listen(listener, 1) == 0);
    AUTO_BUF struct buf url = {0};
    buf_printf(&url, "http://127.0.0.1:%u/", port);
    struct http_client_request request = {
        .url = buf_str(&url), .may_dial = any_address, .upgrade = STR("websocket")};
    struct http_client *client = http_client_new(test_loop());
    bool ended = false;
    http_client_start(client, &request, note_error, &ended);
    int fd;
    RUN_UNTIL((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    struct stream *server = socket_stream(test_loop(), fd, &err);
    stream_write(server, STR("HTTP/1.1 101 Go\r\nUpgrade: other\r\nConnection: Upgrade\r\n\r\n"));
    RUN_UNTIL(ended);
    CHECK_CONTAINS(str_from(err.text), "a protocol that was not offered");
    test_release((struct stream_pair){server, NULL});
    http_client_free(client);
}
