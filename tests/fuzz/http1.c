/* What is read does not depend on how the bytes arrive, and what is written of it reads the same.
 */
#include "net/http1.h"
#include "tests/fuzz/fuzz.h"

enum role { REQUESTS, RESPONSES, RESPONSES_TO_HEAD, ROLES };

static struct http_head head;
static struct http_fields trailers;
static struct err err;

static void check_fields(const struct http_fields *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const struct http_field *field = &fields->items[i];
        CHECK(field->name.len && str_consists_of(field->name, "!#$%&'*+-.^_`|~"));
        for (const char *c = "\r\n"; c[0]; c++)
            CHECK(!str_has(field->value, *c));
        CHECK(!str_has(field->value, '\0'));
    }
    CHECK(!http_find(fields, STR("content-length")));
    CHECK(!http_find(fields, STR("transfer-encoding")));
    CHECK(!http_find(fields, STR("connection")));
}

static bool pass_head(struct trickle *t, enum role role, struct buf *out)
{
    enum http1_status status;
    size_t seen = 0;
    do {
        status = role == REQUESTS
                     ? http1_read_request(&t->in, seen, &head, &err)
                     : http1_read_response(&t->in, seen, role == RESPONSES_TO_HEAD, &head, &err);
        seen = t->in.len;
    } while (status == HTTP1_PARTIAL && trickle_more(t));
    /* Writing adds a few fields, which must fit to be read again. */
    if (status != HTTP1_DONE || head.fields.count > HTTP_MAX_FIELDS - 8)
        return false;
    check_fields(&head.fields);
    CHECK(role != REQUESTS || !http_find(&head.fields, STR("host")));
    CHECK(role != REQUESTS || head.framing != HTTP_BODY_UNTIL_CLOSE);
    head.legacy = false;
    (role == REQUESTS ? http1_write_request : http1_write_response)(out, &head);
    return true;
}

static bool pass_body(struct trickle *t, struct buf *out)
{
    AUTO_BUF struct buf whole = {0};
    struct http1_body body = http1_body_of(&head);
    enum http1_status status;
    do {
        struct str data;
        while ((status = http1_read_body(&body, &t->in, &data, &trailers, &err)) == HTTP1_DATA) {
            CHECK(data.len);
            buf_add(&whole, data);
        }
    } while (status == HTTP1_PARTIAL && trickle_more(t));
    if (head.framing != HTTP_BODY_STREAMED) {
        CHECK(status != HTTP1_DONE || whole.len == (head.framing ? head.length : 0));
        buf_add(out, buf_str(&whole));
        return status == HTTP1_DONE || head.framing == HTTP_BODY_UNTIL_CLOSE;
    }
    if (status != HTTP1_DONE)
        return false;
    if (whole.len) {
        char space[HTTP1_CHUNK_PREFIX_SIZE];
        buf_add(out, http1_chunk_prefix(whole.len, space));
        buf_add(out, buf_str(&whole));
        buf_add(out, HTTP1_CHUNK_SUFFIX);
    }
    check_fields(&trailers);
    http1_write_last_chunk(out, &trailers);
    return true;
}

/* Writes each whole message afresh, as the proxy does. */
static void pass_on(struct str input, size_t step, enum role role, struct buf *out)
{
    AUTO_TRICKLE struct trickle t = {.unsent = input, .step = step};
    size_t whole = 0;
    while (pass_head(&t, role, out) && pass_body(&t, out))
        whole = out->len;
    out->len = whole;
}

/* The tests write heads and bodies apart. */
static void seed_messages(void)
{
#define CHUNKS "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\nA ; b=\"c\"\r\n0123456789\r\n0\r\n"
#define POST "POST /a HTTP/1.1\r\nHost: a\r\n"
    fuzz_seed(
        STR(POST "TE: trailers\r\n" CHUNKS "X-A: b\r\n\r\n" POST "Content-Length: 1\r\n\r\na"));
    fuzz_seed(
        STR(POST "Connection: close, upgrade, x-a\r\nUpgrade: a\r\nX-A: b\r\n" CHUNKS "\r\n"));
    fuzz_seed(
        STR("HTTP/1.1 100 A\n\nHTTP/1.1 200 OK\r\n" CHUNKS "X-A: b\r\n\r\nHTTP/1.0 200\n\na"));
}

FUZZ(http1, "tests/unit/http1_test.c tests/unit/proxy_http_test.c", seed_messages)
{
    for (enum role role = 0; role < ROLES; role++) {
        AUTO_BUF struct buf whole = {0}, split = {0}, again = {0};
        pass_on(input, SIZE_MAX, role, &whole);
        pass_on(input, trickle_step(input), role, &split);
        CHECK_STR(buf_str(&split), buf_str(&whole));
        pass_on(buf_str(&whole), SIZE_MAX, role, &again);
        CHECK_STR(buf_str(&again), buf_str(&whole));
        /* Else a request would pass for another protocol, which nothing inspects. */
        CHECK(role != REQUESTS || !whole.len || http1_recognize(input) == HTTP1_DONE);
    }
}
