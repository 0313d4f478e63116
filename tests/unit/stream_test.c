#include "net/socket.h"
#include "net/stream_kind.h"
#include "tests/unit/check.h"
#include "tests/unit/stream_support.h"

#include <fcntl.h>
#include <unistd.h>

enum { MEGABYTE = 1024 * 1024 };

static const char zeros[MEGABYTE];

TEST(queue_keeps_bytes_in_order)
{
    struct queue queue = {0};
    uint8_t next_in = 0, next_out = 0;
    for (int round = 0; round < 200; round++) {
        size_t count = check_random_below((size_t)1 << check_random_below(19));
        char *into = queue_reserve(&queue, count);
        for (size_t i = 0; i < count; i++)
            into[i] = (char)(next_in = (uint8_t)((next_in + 1) % 251));
        queue.end += count;

        struct str taken = str_head(queue_str(&queue), check_random_below(50000));
        for (size_t i = 0; i < taken.len; i++)
            CHECK((uint8_t)taken.ptr[i] == (next_out = (uint8_t)((next_out + 1) % 251)));
        queue_drop(&queue, taken.len);
        queue_trim(&queue);
    }
    queue_free(&queue);
}

TEST(carries_bulk_each_way_across_a_half_close)
{
    struct stream_pair pair = test_stream_pair();
    test_transfer(pair.near, pair.far, (size_t)12 * MEGABYTE);
    test_transfer(pair.far, pair.near, MEGABYTE);
    test_release(pair);
}

TEST(reading_peeks_and_idle_streams_hold_no_buffer)
{
    struct stream_pair pair = test_stream_pair();
    struct str data;
    stream_write(pair.near, STR("ab"));
    RUN_UNTIL(stream_read(pair.far, &data) == STREAM_OK);
    CHECK_INT(stream_read_more(pair.far, 2, &data), STREAM_AGAIN);
    CHECK_STR(data, "ab");
    stream_write(pair.near, STR("cd"));
    test_expect(pair.far, "abcd");
    loop_step(test_loop(), 0);
    CHECK(!pair.far->in.block && !pair.near->out.block);
    test_release(pair);
}

TEST(abort_is_an_error_after_what_was_sent)
{
    struct stream_pair pair = test_stream_pair();
    stream_write(pair.near, STR("partial"));
    stream_abort(pair.near);
    AUTO_BUF struct buf got = {0};
    CHECK_INT(test_drain(pair.far, &got), STREAM_FAILED);
    CHECK_STR(buf_str(&got), "partial");
    CHECK_CONTAINS(stream_error(pair.far), "reset");
    CHECK(stream_congested(pair.far));
    test_release((struct stream_pair){pair.far, NULL});
}

TEST(a_reset_found_by_writing_is_not_read_as_a_clean_end)
{
    int fds[2];
    test_tcp_pair(fds);
    struct err err;
    struct stream *stream = socket_stream(test_loop(), fds[0], &err);
    struct linger reset = {.l_onoff = 1};
    CHECK(setsockopt(fds[1], SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0);
    close(fds[1]);
    stream_write(stream, (struct str){zeros, MEGABYTE});
    AUTO_BUF struct buf got = {0};
    CHECK_INT(test_drain(stream, &got), STREAM_FAILED);
    test_release((struct stream_pair){stream, NULL});
}

TEST(close_delivers_everything_to_a_peer_that_keeps_sending)
{
    struct stream_pair pair = test_stream_pair();
    for (int i = 0; i < 8; i++) {
        stream_write(pair.near, (struct str){zeros, MEGABYTE});
        stream_write(pair.far, (struct str){zeros, MEGABYTE});
    }
    stream_close(pair.near);
    RUN_UNTIL(!stream_congested(pair.far));
    AUTO_BUF struct buf got = {0};
    CHECK_INT(test_drain(pair.far, &got), STREAM_END);
    CHECK_INT(got.len, 8 * MEGABYTE);
    stream_close(pair.far);
    RUN_UNTIL(test_loop()->tasks.count == 0 && test_loop()->timer_count == 0);
}

static void close_both(void *owner)
{
    struct stream_pair *pair = owner;
    CHECK(pair->near);
    stream_abort(pair->near);
    stream_close(pair->far);
    *pair = (struct stream_pair){0};
}

TEST(streams_may_be_closed_inside_a_callback)
{
    struct stream_pair pair = test_stream_pair();
    struct str data;
    stream_on_ready(pair.near, close_both, &pair);
    stream_on_ready(pair.far, close_both, &pair);
    CHECK(stream_read(pair.near, &data) == STREAM_AGAIN);
    CHECK(stream_read(pair.far, &data) == STREAM_AGAIN);
    stream_write(pair.near, STR("x"));
    stream_write(pair.far, STR("y"));
    RUN_UNTIL(!pair.near && test_loop()->timer_count == 0);
}

TEST(a_stream_that_never_runs_dry_yields_to_the_loop)
{
    int fds[2];
    test_tcp_pair(fds);
    struct err err;
    struct stream *stream = socket_stream(test_loop(), fds[0], &err);
    CHECK(fcntl(fds[1], F_SETFL, O_NONBLOCK) == 0);
    for (int turn = 0; turn < 8; turn++) {
        size_t taken = 0;
        struct str data;
        for (; write(fds[1], zeros, MEGABYTE) > 0 || stream_read(stream, &data) == STREAM_OK;) {
            if (stream_read(stream, &data) != STREAM_OK)
                continue;
            taken += data.len;
            stream_consume(stream, data.len);
            CHECK(taken <= MEGABYTE);
        }
        CHECK(turn == 0 || taken > 0);
        loop_step(test_loop(), 100);
    }
    close(fds[1]);
    test_release((struct stream_pair){stream, NULL});
}
