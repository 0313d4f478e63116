#include "net/http1.h"
#include "tests/unit/check.h"

static struct http_head head;
static struct err err;
static struct buf out;

static enum http1_status read_request(struct str text)
{
    return http1_read_request(&text, 0, &head, &err);
}

static enum http1_status read_response(const char *text, bool to_head)
{
    struct str in = str_from(text);
    return http1_read_response(&in, 0, to_head, &head, &err);
}

static struct str rewritten(void)
{
    out.len = 0;
    (head.status ? http1_write_response : http1_write_request)(&out, &head);
    return buf_str(&out);
}

/* Feeds a chunked body `step` bytes at a time. `out` gets the payload. */
static enum http1_status read_chunked(struct str text, size_t step)
{
    struct http1_body body = {.at = HTTP1_AT_CHUNK_SIZE};
    enum http1_status status = HTTP1_PARTIAL;
    out.len = 0;
    for (size_t start = 0, end = 0; status == HTTP1_PARTIAL && end < text.len;) {
        end = size_min(end + step, text.len);
        struct str in = str_skip(str_head(text, end), start), data;
        while ((status = http1_read_body(&body, &in, &data, &head.fields, &err)) == HTTP1_DATA)
            buf_add(&out, data);
        start = end - in.len;
    }
    return status;
}

TEST(a_request_loses_what_concerns_one_hop)
{
    CHECK_INT(read_request(STR("POST /a?b HTTP/1.1\r\nX-One:  1 \r\nhost: h\r\nX-Hop: 2\r\n"
                               "Connection: x-hop, Content-Length, Host\r\nKeep-Alive: 5\r\n"
                               "Proxy-Authorization: Basic eA==\r\ncontent-length: 007\r\n"
                               "Upgrade: unasked\r\nTE: gzip, trailers\r\nX-One: 3\r\n\r\n")),
              HTTP1_DONE);
    CHECK_STR(rewritten(), "POST /a?b HTTP/1.1\r\nHost: h\r\nX-One: 1\r\nX-One: 3\r\n"
                           "Content-Length: 7\r\nTE: trailers\r\nConnection: TE\r\n\r\n");
}

TEST(a_control_byte_is_found_at_any_place)
{
    char text[40];
    for (size_t len = 1; len <= sizeof text; len++)
        for (size_t at = 0; at < len; at++)
            for (int byte = 0; byte < 256; byte++) {
                memset(text, 'a', sizeof text);
                text[at] = (char)byte;
                bool allowed = byte == '\t' || (byte >= ' ' && byte != 0x7f);
                CHECK(http_is_text((struct str){text, len}) == allowed);
            }
}

TEST(a_head_may_be_split_anywhere)
{
    struct str text = STR("\r\nGET / HTTP/1.1\r\nHost: h\r\n\r\n");
    for (size_t length = 1; length <= text.len; length++) {
        struct str in = str_head(text, length);
        CHECK_INT(http1_read_request(&in, length - 1, &head, &err),
                  length < text.len ? HTTP1_PARTIAL : HTTP1_DONE);
        CHECK_INT(in.len, length < text.len ? length : 0);
    }
    CHECK_STR(head.authority, "h");
}

TEST(ambiguous_requests_are_refused)
{
    static const struct str fields[] = {
        STR_INIT("Content-Length: 1\r\nContent-Length: 1\r\n"),
        STR_INIT("Content-Length: 1, 1\r\n"),
        STR_INIT("Content-Length: +1\r\n"),
        STR_INIT("Content-Length: \r\n"),
        STR_INIT("Content-Length: 9223372036854775808\r\n"),
        STR_INIT("Content-Length: 0\r\nTransfer-Encoding: chunked\r\n"),
        STR_INIT("Transfer-Encoding: gzip, chunked\r\n"),
        STR_INIT("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n"),
        STR_INIT("Transfer-Encoding : chunked\r\n"),
        STR_INIT("A: 1\r\n Transfer-Encoding: chunked\r\n"),
        STR_INIT("A: 1\nB: 2\r\n"),
        STR_INIT("A: 1\rB: 2\r\n"),
        STR_INIT("A: \0\r\n"),
        STR_INIT(": 1\r\n"),
        STR_INIT("Host: a\r\nHost: a\r\n"),
    };
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        AUTO_BUF struct buf text = {0};
        buf_add(&text, STR("POST / HTTP/1.1\r\n"));
        buf_add(&text, fields[i]);
        buf_add(&text, STR("\r\n"));
        if (read_request(buf_str(&text)) != HTTP1_INVALID)
            FAIL("accepted %s", fields[i].ptr);
    }
    static const char *const whole[] = {
        "GET / HTTP/1.1\n\n",      "GET  / HTTP/1.1\r\n\r\n",
        "GET / HTTP/2.0\r\n\r\n",  "GET /a\tb HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1 \r\n\r\n", "\x16\x03\x01",
        "G(T / HTTP/1.1\r\n\r\n",  "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(whole); i++)
        if (read_request(str_from(whole[i])) != HTTP1_INVALID)
            FAIL("accepted %s", whole[i]);
}

TEST(heads_have_limits)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("GET / HTTP/1.1\r\n"));
    for (int i = 0; i <= HTTP_MAX_FIELDS; i++)
        buf_add(&text, STR("A: 1\r\n"));
    buf_add(&text, STR("\r\n"));
    CHECK_INT(read_request(buf_str(&text)), HTTP1_TOO_LARGE);

    text.len = 0;
    buf_printf(&text, "GET / HTTP/1.1\r\nA: %*s", HTTP1_HEAD_MAX, "");
    CHECK_INT(read_request(buf_str(&text)), HTTP1_TOO_LARGE);
}

TEST(a_response_is_framed_by_its_status_and_request)
{
    static const struct {
        const char *text;
        bool to_head;
        enum http_framing framing;
        bool has_length, close;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", false, HTTP_BODY_SIZED, true, false},
        {"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", true, HTTP_BODY_NONE, true, false},
        {"HTTP/1.1 200 OK\r\nContent-Length \t: 5\r\n\r\n", false, HTTP_BODY_SIZED, true, false},
        {"HTTP/1.1 304 \r\nContent-Length: 5\r\n\r\n", false, HTTP_BODY_NONE, true, false},
        {"HTTP/1.1 204\r\nContent-Length: 5\r\n\r\n", false, HTTP_BODY_NONE, false, false},
        {"HTTP/1.1 100 Continue\r\n\r\n", false, HTTP_BODY_NONE, false, false},
        {"HTTP/1.1 200 OK\nA: 1\n\n", false, HTTP_BODY_UNTIL_CLOSE, false, true},
        {"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", false, HTTP_BODY_NONE, true, true},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\nConnection: close\r\n\r\n", false,
         HTTP_BODY_STREAMED, false, true},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", true, HTTP_BODY_NONE, false,
         false},
        {"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", true, HTTP_BODY_NONE, false,
         true},
        {"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n", true, HTTP_BODY_NONE, false, true},
        {"HTTP/1.1 304 \r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n", false,
         HTTP_BODY_NONE, false, true},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK_INT(read_response(cases[i].text, cases[i].to_head), HTTP1_DONE);
        CHECK_INT(head.framing, cases[i].framing);
        CHECK_INT(head.has_length, cases[i].has_length);
        CHECK_INT(head.close, cases[i].close);
    }
    CHECK_INT(read_response("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 0),
              HTTP1_INVALID);
    CHECK_INT(read_response("SSH-2.0", false), HTTP1_INVALID);
}

TEST(chunks_may_be_split_anywhere)
{
    struct str text = STR("5;a=\"b\"\r\nhello\r\n00A \r\n, world!\r\n\r\n0\r\n"
                          "Sum: 1\r\nContent-Length: 9\r\n\r\n");
    for (size_t step = 1; step <= text.len; step++) {
        CHECK_INT(read_chunked(text, step), HTTP1_DONE);
        CHECK_STR(buf_str(&out), "hello, world!\r\n");
        out.len = 0;
        http1_write_last_chunk(&out, &head.fields);
        CHECK_STR(buf_str(&out), "0\r\nSum: 1\r\n\r\n");
    }
    char space[HTTP1_CHUNK_PREFIX_SIZE];
    CHECK_STR(http1_chunk_prefix(SIZE_MAX, space), "ffffffffffffffff\r\n");
}

TEST(ambiguous_chunks_are_refused)
{
    static const char *const bodies[] = {
        "1\na\r\n0\r\n\r\n",
        "1\r\nab\r\n0\r\n\r\n",
        "1\r\na\n0\r\n\r\n",
        "0x1\r\na\r\n0\r\n\r\n",
        " 1\r\na\r\n0\r\n\r\n",
        "1;a\rb\r\na\r\n0\r\n\r\n",
        "-1\r\n",
        "10000000000000000\r\n",
        "0\r\n\n",
        "0\r\nA: 1\n\r\n",
        "0\r\nGET / HTTP/1.1\r\n\r\n",
        "\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(bodies); i++)
        if (read_chunked(str_from(bodies[i]), 1) != HTTP1_INVALID ||
            read_chunked(str_from(bodies[i]), 100) != HTTP1_INVALID)
            FAIL("accepted %s", bodies[i]);
}

TEST(http_is_told_from_other_protocols)
{
    CHECK_INT(http1_recognize(STR("GET / HTTP/1.1\r\n")), HTTP1_DONE);
    CHECK_INT(http1_recognize(STR("\r\nget  / HTTP/1.0\n")), HTTP1_DONE);
    CHECK_INT(http1_recognize(STR("GET /a")), HTTP1_PARTIAL);
    CHECK_INT(http1_recognize(STR("GET key\r\n")), HTTP1_INVALID);
    CHECK_INT(http1_recognize(STR("PRI * HTTP/2.0\r\n")), HTTP1_INVALID);
    CHECK_INT(http1_recognize(STR("SSH-2.0-x\r\n")), HTTP1_INVALID);
    CHECK_INT(http1_recognize(STR("\0\0\0\b")), HTTP1_INVALID);
}

TEST(a_field_cannot_smuggle_another)
{
    CHECK(!http_add(&head.fields, STR("A"), STR("1\r\nB: 2")));
    CHECK(!http_add(&head.fields, STR("A: 1"), STR("2")));
    CHECK(http_add(&head.fields, STR("A"), STR("1")));
    CHECK_STR(http_find(&head.fields, STR("a"))->value, "1");
}

TEST(whatever_is_accepted_is_rewritten_to_mean_the_same)
{
    static const char alphabet[] = "\r\n\t :;,0a\0\x7f\xff";
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[] = "PUT /p HTTP/1.1\r\nHost: h\r\nContent-Length: 10\r\nA: b, c\r\n\r\n";
        for (size_t edits = check_random_below(3) + 1; edits > 0; edits--)
            text[check_random_below(sizeof text - 1)] =
                alphabet[check_random_below(sizeof alphabet - 1)];
        if (read_request((struct str){text, sizeof text - 1}) != HTTP1_DONE)
            continue;
        accepted++;
        uint64_t length = head.length;
        size_t count = head.fields.count;
        AUTO_BUF struct buf first = {0};
        buf_add(&first, rewritten());
        CHECK_INT(read_request(buf_str(&first)), HTTP1_DONE);
        CHECK_INT(head.length, length);
        CHECK_INT(head.fields.count, count);
        CHECK_STR(rewritten(), buf_str(&first));
    }
    CHECK(accepted > 500);
}
