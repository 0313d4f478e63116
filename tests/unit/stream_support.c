#include "tests/unit/stream_support.h"

#include "net/socket.h"
#include "tests/unit/check.h"

#include <signal.h>
#include <unistd.h>

struct loop *test_loop(void)
{
    static struct loop loop;
    static bool made;
    struct err err;
    if (!made)
        CHECK(loop_init(&loop, &err) && signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    made = true;
    return &loop;
}

struct address test_address(const char *text)
{
    struct address address;
    CHECK(address_parse(str_from(text), &address));
    return address;
}

int test_bind(int type, const char *host, uint16_t *port)
{
    struct address address = test_address(host);
    struct sockaddr_storage local;
    socklen_t size = address_to_socket(&address, *port, &local);
    int fd = socket(local.ss_family, type, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&local, size) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&local, &size) == 0);
    CHECK(address_from_socket(&local, size, &address, port));
    return fd;
}

void test_tcp_pair(int fds[2])
{
    uint16_t port = 0, any = 0;
    int listener = test_bind(SOCK_STREAM, "127.0.0.1", &port);
    CHECK(listen(listener, 1) == 0);
    struct address address = test_address("127.0.0.1");
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(&address, port, &peer);
    fds[0] = test_bind(SOCK_STREAM, "127.0.0.1", &any);
    CHECK(connect(fds[0], (struct sockaddr *)&peer, size) == 0);
    fds[1] = accept(listener, NULL, NULL);
    close(listener);
}

static struct stream_pair streams_over(const int fds[2])
{
    struct err err;
    struct stream_pair pair = {socket_stream(test_loop(), fds[0], &err),
                               socket_stream(test_loop(), fds[1], &err)};
    CHECK(pair.near && pair.far);
    return pair;
}

struct stream_pair test_stream_pair(void)
{
    int fds[2];
    test_tcp_pair(fds);
    return streams_over(fds);
}

struct stream_pair test_unix_pair(void)
{
    int fds[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    return streams_over(fds);
}

void test_expect(struct stream *stream, const char *text)
{
    struct str data;
    RUN_UNTIL(stream_read_more(stream, strlen(text) - 1, &data) != STREAM_AGAIN);
    CHECK_STR(str_head(data, strlen(text)), text);
    stream_consume(stream, strlen(text));
}

static enum stream_status take_input(struct stream *stream, struct buf *into)
{
    struct str data;
    enum stream_status status;
    while ((status = stream_read(stream, &data)) == STREAM_OK) {
        buf_add(into, data);
        stream_consume(stream, data.len);
    }
    return status;
}

enum stream_status test_drain(struct stream *stream, struct buf *into)
{
    enum stream_status status;
    RUN_UNTIL((status = take_input(stream, into)) != STREAM_AGAIN);
    return status;
}

struct transfer {
    struct stream *from, *to;
    struct str unsent;
    struct buf received;
    enum stream_status status;
};

static void produce(void *owner)
{
    struct transfer *transfer = owner;
    while (transfer->unsent.len > 0 && !stream_congested(transfer->from)) {
        size_t count = 1 + check_random_below((size_t)1 << check_random_below(19));
        stream_write(transfer->from, str_head(transfer->unsent, count));
        transfer->unsent = str_skip(transfer->unsent, count);
    }
    if (transfer->unsent.len == 0)
        stream_shutdown(transfer->from);
}

static void consume(void *owner)
{
    struct transfer *transfer = owner;
    transfer->status = take_input(transfer->to, &transfer->received);
}

void test_transfer(struct stream *from, struct stream *to, size_t size)
{
    AUTO_BUF struct buf sent = {0};
    check_random_bytes(buf_reserve(&sent, size), size);
    sent.len = size;
    struct transfer transfer = {from, to, buf_str(&sent), .status = STREAM_AGAIN};
    buf_reserve(&transfer.received, size);
    stream_on_ready(from, produce, &transfer);
    stream_on_ready(to, consume, &transfer);
    produce(&transfer);
    /* The reader starts late, so that every buffer on the way has filled. */
    for (int turn = 0; turn < 50; turn++)
        loop_step(test_loop(), 0);
    consume(&transfer);
    RUN_UNTIL(transfer.status != STREAM_AGAIN);

    CHECK_INT(transfer.status, STREAM_END);
    CHECK_INT(transfer.received.len, size);
    CHECK(str_eq(buf_str(&transfer.received), buf_str(&sent)));
    stream_on_ready(from, NULL, NULL);
    stream_on_ready(to, NULL, NULL);
    buf_free(&transfer.received);
}

void test_fill_buffers(struct stream *stream, struct str unit)
{
    enum { MORE_THAN_THE_KERNEL_TAKES = 256 << 20 };
    static char zeros[1 << 16];
    unit = unit.len ? unit : (struct str){zeros, sizeof zeros};
    size_t sent = 0;
    for (int quiet = 0; quiet < 20; quiet++, loop_step(test_loop(), 1))
        for (; !stream_congested(stream); quiet = 0) {
            CHECK((sent += unit.len) < MORE_THAN_THE_KERNEL_TAKES);
            stream_write(stream, unit);
        }
}

void test_release(struct stream_pair pair)
{
    stream_abort(pair.near);
    stream_abort(pair.far);
    loop_step(test_loop(), 0);
}

void test_expire_timers(void)
{
    struct loop *loop = test_loop();
    for (size_t i = 1; i <= loop->timer_count; i++)
        loop->timers[i]->due = 0;
    loop_step(loop, 0);
}
