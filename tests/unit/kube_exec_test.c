#include "base/encode.h"
#include "drivers/kubernetes/exec.h"
#include "net/websocket.h"
#include "tests/unit/check.h"
#include "tests/unit/kube_support.h"

#include <openssl/sha.h>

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

/* The opcode and payload of each control frame that the server gets, and 'D' for data. */
static void read_as_server(struct stream_pair pair, struct buf *frames)
{
    static char space[WS_PIECE_MAX];
    AUTO_BUF struct buf wire = {0};
    test_drain(pair.far, &wire);
    struct ws_reader reader = {.masked = true};
    struct ws_piece piece;
    struct str rest = buf_str(&wire);
    while (ws_read(&reader, &rest, space, &piece, &(struct err){""}) == WS_PIECE) {
        if (piece.opcode != WS_BINARY)
            buf_printf(frames, "%X%.*s", piece.opcode, STR_ARG(piece.data));
        else if (!str_ends(buf_str(frames), STR("D")))
            buf_add_char(frames, 'D');
    }
    CHECK_INT(rest.len, 0);
    test_release((struct stream_pair){NULL, pair.far});
}

static void expect_farewell(struct str wire, const char *frames)
{
    struct stream_pair pair = open_pair(true);
    AUTO_BUF struct buf got = {0};
    stream_write(pair.far, wire);
    test_drain(pair.near, &got);
    stream_write(pair.near, STR("late"));
    stream_close(pair.near);
    read_as_server(pair, &got);
    CHECK_STR(buf_str(&got), frames);
}

TEST(a_close_is_answered_and_nothing_follows)
{
    expect_farewell(STR("\x82\x15\x03{\"status\":\"Success\"}\x88\x05\x03\xe8why"), "8\x03\xe8");
    expect_farewell(STR("\x88\x00"), "8");
    expect_farewell(STR("\x83\x00"), "8\x03\xea");
}

TEST(the_last_ping_is_answered_however_much_is_waiting)
{
    static char block[100003];
    struct stream_pair pair = test_unix_pair();
    pair.near = kube_exec_stream(pair.near, false);
    struct str data;
    while (!stream_congested(pair.near))
        stream_write(pair.near, (struct str){block, sizeof block});
    stream_write(pair.near, (struct str){block, sizeof block});
    stream_write(pair.far, STR("\x89\x01x\x89\x01y\x82\x02\x01!"));
    RUN_UNTIL(stream_read(pair.near, &data) == STREAM_OK);
    stream_close(pair.near);
    AUTO_BUF struct buf got = {0};
    read_as_server(pair, &got);
    CHECK_STR(buf_str(&got), "DAy");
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

static struct str key_of(struct kube_mock *mock)
{
    mock_expect(mock, "Sec-WebSocket-Key: ");
    return (struct str){strchr(strstr(mock->head, "Sec-WebSocket-Key: "), ' ') + 1, 24};
}

TEST(each_attempt_has_its_own_key_and_takes_no_extension)
{
    struct kube_mock mock;
    bool refused = false;
    mock_open(&mock);
    mock_connect(&mock);
    const struct kube_exec_request request = {"p", "c", (const char *[]){"true", NULL}, 0};
    kube_exec(mock.api, &request, on_opened, &refused);
    struct str first = key_of(&mock);
    mock_answer(&mock, "401 Unauthorized", "{}");
    struct str second = key_of(&mock);
    CHECK(!str_eq(first, second));

    AUTO_BUF struct buf text = {0}, head = {0};
    uint8_t digest[SHA_DIGEST_LENGTH];
    buf_printf(&text, "%.*s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", STR_ARG(second));
    SHA1((const uint8_t *)text.ptr, text.len, digest);
    buf_add(&head, STR("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                       "Sec-WebSocket-Protocol: v5.channel.k8s.io\r\n"
                       "Sec-WebSocket-Extensions: permessage-deflate\r\nSec-WebSocket-Accept: "));
    base64_encode(&head, (struct str){(const char *)digest, sizeof digest});
    buf_add(&head, STR("\r\n\r\n"));
    stream_write(mock.peer, buf_str(&head));
    RUN_UNTIL(refused);
    mock_close(&mock);
}
