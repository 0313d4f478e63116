#include "tests/unit/kube_support.h"

#include "base/file.h"
#include "net/socket.h"
#include "net/tls.h"
#include "proxy/ca.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

const char *mock_json(struct arena *arena, const char *text)
{
    char *json = arena_cstr(arena, str_from(text));
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    return json;
}

const char *mock_file(struct arena *arena, const char *name, const char *text)
{
    const char *path = arena_printf(arena, "%s/%s", check_tmpdir(), name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    CHECK(fd_write_all(fd, str_from(text)));
    return path;
}

void mock_open(struct kube_mock *mock)
{
    uint16_t port = 0;
    struct err err;
    (void)signal(SIGPIPE, SIG_IGN);
    *mock = (struct kube_mock){.ca = ca_new(time(NULL), &err), .server = tls_server_new()};
    mock->listener = test_bind(SOCK_STREAM, "127.0.0.1", &port);
    CHECK(listen(mock->listener, 16) == 0 && fd_set_nonblocking(mock->listener));
    mock->config = (struct kubeconfig){
        .where = {"/nonexistent", "mock", "ns",
                  arena_printf(&mock->arena, "https://127.0.0.1:%u", port), ""},
        .authority = ca_pem(mock->ca),
        .server_name = "api.test",
    };
}

void mock_connect(struct kube_mock *mock)
{
    mock->api = kube_api_new(test_loop(), &mock->config, &(struct settings){0});
}

void mock_close(struct kube_mock *mock)
{
    mock_drop(mock);
    loop_drain(test_loop());
    kube_api_free(mock->api);
    tls_server_free(mock->server);
    ca_free(mock->ca);
    fd_close(&mock->listener);
    arena_free(&mock->arena);
}

bool mock_accept(struct kube_mock *mock)
{
    int fd;
    struct err err;
    mock_drop(mock);
    RUN_UNTIL((fd = accept4(mock->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0);
    struct stream *plain = socket_stream(test_loop(), fd, &err);
    struct str data = {0};
    struct tls_hello hello;
    RUN_UNTIL(stream_read_more(plain, data.len, &data) == STREAM_OK &&
              tls_hello_read(data, &hello) == TLS_HELLO_OK);
    mock->peer = tls_accept(mock->server, plain, &hello,
                            ca_identity(mock->ca, STR("api.test"), time(NULL), &err), NULL);
    RUN_UNTIL(stream_established(mock->peer) != STREAM_AGAIN);
    return stream_established(mock->peer) == STREAM_OK;
}

static bool is_whole(struct kube_mock *mock, struct str request)
{
    char *head = arena_cstr(&mock->arena, request), *end = strstr(head, "\r\n\r\n");
    if (!end)
        return false;
    end[2] = '\0';
    const char *length = strstr(head, "Content-Length: ");
    mock->head = head;
    mock->body = end + 4;
    return !length || strtoul(strchr(length, ' '), NULL, 10) == strlen(mock->body);
}

void mock_expect(struct kube_mock *mock, const char *part_of_head)
{
    struct str data = {0};
    CHECK(mock_accept(mock));
    RUN_UNTIL(stream_read_more(mock->peer, data.len, &data) == STREAM_OK && is_whole(mock, data));
    stream_consume(mock->peer, data.len);
    CHECK_CONTAINS(mock->head, part_of_head);
}

void mock_answer(struct kube_mock *mock, const char *status, const char *json)
{
    stream_write(mock->peer,
                 str_from(arena_printf(&mock->arena, "HTTP/1.1 %s\r\nContent-Length: %zu\r\n\r\n%s",
                                       status, strlen(json), mock_json(&mock->arena, json))));
    stream_close(mock->peer);
    mock->peer = NULL;
}

void mock_begin_stream(struct kube_mock *mock)
{
    stream_write(mock->peer, STR("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"));
}

void mock_stream(struct kube_mock *mock, const char *json)
{
    stream_write(mock->peer, str_from(arena_printf(&mock->arena, "%zx\r\n%s\r\n", strlen(json),
                                                   mock_json(&mock->arena, json))));
}

void mock_drop(struct kube_mock *mock)
{
    stream_close(mock->peer);
    mock->peer = NULL;
}
