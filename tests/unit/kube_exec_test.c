#include "drivers/kubernetes/exec.h"
#include "net/websocket.h"
#include "tests/unit/check.h"
#include "tests/unit/kube_support.h"

static struct stream_pair open_pair(bool can_close)
{
    struct stream_pair pair = test_stream_pair();
    pair.near = kube_exec_stream(pair.near, can_close);
    return pair;
}

static void expect_end(struct str wire, const char *output, const char *error)
{
    struct stream_pair pair = open_pair(true);
    AUTO_BUF struct buf got = {0};
    /* A byte at a time, so that every frame is split everywhere. */
    for (size_t i = 0; i < wire.len; i++) {
        struct str data;
        stream_write(pair.far, (struct str){wire.ptr + i, 1});
        loop_step(test_loop(), 0);
        loop_step(test_loop(), 0);
        (void)!stream_read_more(pair.near, SIZE_MAX, &data);
    }
    stream_shutdown(pair.far);
    CHECK_INT(test_drain(pair.near, &got), error ? STREAM_FAILED : STREAM_END);
    CHECK_STR(buf_str(&got), output);
    if (error)
        CHECK_CONTAINS(stream_error(pair.near), error);
    test_release(pair);
}

TEST(ends_in_order_only_on_the_clusters_word)
{
    expect_end(STR("\x82\x01\x01\x02\x02\x01x\x89\x00\x80\x02\x02y\x82\x02\x02!"
                   "\x82\x15\x03{\"status\":\"Success\"}\x88\x00"),
               "x\x02y", NULL);
    expect_end(STR("\x82\x02\x01x\x82\x04\x02no\n\x82\x14\x03{\"message\":\"gone.\"}"), "x",
               "gone.: no");
    expect_end(STR("\x82\x02\x01x\x88\x00"), "x", "the connection to the cluster was lost");
    expect_end(STR("\x82\x02\x01x\x82\x82mask.."), "x", "a server's frame is masked");
}

TEST(input_arrives_whole_and_a_stalled_server_pushes_back)
{
    static char block[100003], space[WS_PIECE_MAX];
    check_random_bytes(block, sizeof block);
    struct stream_pair pair = open_pair(true);
    AUTO_BUF struct buf sent = {0}, wire = {0}, message = {0};
    while (!stream_congested(pair.near)) {
        stream_write(pair.near, (struct str){block, sizeof block});
        buf_add(&sent, (struct str){block, sizeof block});
        CHECK(sent.len < 100 << 20);
    }
    stream_close(pair.near);
    CHECK_INT(test_drain(pair.far, &wire), STREAM_END);

    struct ws_reader reader = {.masked = true};
    struct ws_piece piece;
    struct str rest = buf_str(&wire), due = buf_str(&sent);
    while (ws_read(&reader, &rest, space, &piece, &(struct err){""}) == WS_PIECE) {
        buf_clear(&message);
        buf_add(&message, piece.data);
        CHECK(piece.last && piece.opcode == WS_BINARY);
        CHECK(!due.len || (!piece.data.ptr[0] && str_consume(&due, str_skip(piece.data, 1))));
    }
    CHECK(!due.len && !rest.len);
    CHECK_STR(buf_str(&message), STR("\xff\0"));
    test_release((struct stream_pair){NULL, pair.far});
}

TEST(knows_the_answer_to_a_key)
{
    CHECK(ws_accepts(STR("dGhlIHNhbXBsZSBub25jZQ=="), STR("s3pPLMBiTxaQ9kYGzzhZRbK+xOo=")));
    CHECK(!ws_accepts(STR("dGhlIHNhbXBsZSBub25jZQ=="), STR("")));
}

static void on_opened(void *refused, struct stream *stream, const struct kube_answer *answer)
{
    CHECK(!stream && !answer->passing);
    CHECK_CONTAINS(answer->error, "passes WebSockets on");
    *(bool *)refused = true;
}

TEST(words_stay_words_and_a_wrong_handshake_is_refused)
{
    struct kube_mock mock;
    bool refused = false;
    mock_open(&mock);
    mock_connect(&mock);
    const struct kube_exec_request request = {"p", "c", (const char *[]){"a b", "&tty=1", NULL}, 0};
    kube_exec(mock.api, &request, on_opened, &refused);
    mock_expect(&mock, "/pods/p/exec?stdin=true&stdout=true&stderr=true&container=c&command=a%20b&"
                       "command=%26tty%3D1 ");
    stream_write(mock.peer, STR("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                                "Connection: Upgrade\r\n"
                                "Sec-WebSocket-Protocol: v5.channel.k8s.io\r\n\r\n"));
    RUN_UNTIL(refused);
    mock_close(&mock);
}
