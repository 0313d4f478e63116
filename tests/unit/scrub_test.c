#include "base/encode.h"
#include "net/http1.h"
#include "proxy/scrub.h"
#include "tests/unit/check.h"
#include "tests/unit/keyring_support.h"

#include <zlib.h>

#define KEY "sk-live/0123456789+abcdefghijklmnop"
#define PROFILE \
    "credentials: [{name: k, env_vars: [K]}]\n" \
    "endpoints: [{host: a.test, port: 443, protocol: rest, access: full}]"

static struct scrub scrub;
static struct keyring *keyring;
static struct http_head head;
static struct buf got, wanted, body;
static struct err err;

static void collect(struct scrub_sink *sink, struct str piece)
{
    (void)sink;
    CHECK(piece.len > 0);
    buf_add(&got, piece);
}

static struct scrub_sink sink = {collect};

static struct str placeholder(void)
{
    return keyring->keys.items[0].placeholder;
}

static void begin(void)
{
    struct host host;
    CHECK(host_parse(STR("a.test"), &host, &err));
    if (!keyring)
        keyring = test_keyring(PROFILE, (const char *[]){"K=" KEY, NULL}, NULL);
    scrub_aim(&scrub, keyring, &host, 443);
    got.len = wanted.len = body.len = 0;
}

static enum scrub_plan respond(const char *text)
{
    struct str rest = str_from(text);
    CHECK_INT(http1_read_response(&rest, 0, false, &head, &err), HTTP1_DONE);
    return scrub_response(&scrub, &head, rest, &err);
}

static bool feed(struct str text, size_t longest_piece)
{
    for (struct str piece; text.len; text = str_skip(text, piece.len)) {
        piece = str_head(text, 1 + check_random_below(longest_piece));
        scrub_write(&scrub, piece, &sink);
        while (scrub_has_more(&scrub))
            if (!scrub_resume(&scrub, &sink, &err))
                return false;
    }
    return scrub_finish(&scrub, &sink, &err);
}

/* Keys among near misses, at every distance from each other. */
static void make_body(void)
{
    for (size_t parts = check_random_below(30); parts > 0; parts--) {
        bool key = check_random_below(3) == 0;
        struct str part = key ? STR(KEY) : str_head(STR(KEY), check_random_below(strlen(KEY)));
        buf_add(&body, part);
        buf_add(&wanted, key ? placeholder() : part);
        for (size_t gap = check_random_below(2) * check_random_below(300); gap > 0; gap--) {
            char c = "sk xyz\n\x80"[check_random_below(8)];
            buf_add_char(&body, c);
            buf_add_char(&wanted, c);
        }
    }
}

static struct str gzipped(struct str text)
{
    static uint8_t packed[1 << 16];
    z_stream z = {
        .next_in = (uint8_t *)text.ptr, (unsigned)text.len, .next_out = packed, sizeof packed};
    CHECK_INT(deflateInit2(&z, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
    CHECK_INT(deflate(&z, Z_FINISH), Z_STREAM_END);
    deflateEnd(&z);
    return (struct str){(char *)packed, z.total_out};
}

TEST(however_a_body_is_split_the_result_is_the_same)
{
    for (size_t round = 0; round < 600; round++) {
        begin();
        make_body();
        bool gzip = round % 4 == 0;
        CHECK_INT(respond(gzip ? "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
                               : "HTTP/1.1 200 OK\r\n\r\n"),
                  SCRUB_BODY);
        CHECK(feed(gzip ? gzipped(buf_str(&body)) : buf_str(&body), 1U << round % 13));
        CHECK_STR(buf_str(&got), buf_str(&wanted));
    }
}

TEST(encoded_forms_are_found)
{
    begin();
    scrub_text(&scrub,
               STR("sk-live%2F0123456789%2Babcdefghijklmnop sk-live%2f0123456789%2babcdefghijklmnop"
                   " sk-live\\/0123456789+abcdefghijklmnop"),
               &got);
    CHECK(!str_contains(buf_str(&got), STR("0123456789")));
    for (size_t before = 0; before < 3; before++) {
        got.len = body.len = wanted.len = 0;
        buf_printf(&wanted, "%.*s:" KEY "!", (int)before, "abc");
        base64_encode(&body, buf_str(&wanted));
        scrub_text(&scrub, buf_str(&body), &got);
        CHECK(!str_contains(buf_str(&got), str_head(str_skip(buf_str(&body), 12), 12)));
    }
}

TEST(a_key_is_spoilt_however_its_punctuation_is_escaped)
{
    begin();
    scrub_text(&scrub,
               STR("sk-live/0123456789\\u002Babcdefghijklmnop "
                   "sk-live&#x2F;0123456789&#43;abcdefghijklmnop "
                   "sk-live%252F0123456789%252Babcdefghijklmnop"),
               &got);
    CHECK(!str_contains(buf_str(&got), STR("abcdef")));
}

TEST(the_host_in_a_key_that_is_a_url_is_left_alone)
{
    struct needles needles = {0};
    size_t at;
    needles_add_key(&needles, STR("db://me:secret@/a-long-name.example.com/x"), STR("placeholder"));
    CHECK(!needles_find(&needles, STR("at a-long-name.example.com today"), &at));
    needles_free(&needles);
}

TEST(an_event_is_never_held_back)
{
    begin();
    const struct str events[] = {STR("data: sk-live/01\n\n"), STR("data: " KEY "\r\n\r\n"),
                                 STR("{\"a\":\"sk-l\"}")};
    for (size_t i = 0; i < ARRAY_LEN(events); i++) {
        scrub_write(&scrub, events[i], &sink);
        scrub_text(&scrub, events[i], &wanted);
        CHECK_STR(buf_str(&got), buf_str(&wanted));
    }
}

TEST(what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one)
{
    begin();
    CHECK_INT(needles_undecided(&scrub.needles, STR("= sk-live/0123")), 2);
    CHECK_INT(needles_undecided(&scrub.needles, STR("= sk-live/0999")), 2);
}

TEST(a_head_is_scrubbed_and_a_small_body_gets_its_new_length)
{
    begin();
    CHECK_INT(respond("HTTP/1.1 401 Bad " KEY "\r\nX-Key: <" KEY ">\r\nContent-Length: 36\r\n"
                      "\r\n" KEY "."),
              SCRUB_BODY);
    CHECK_CONTAINS(head.reason, placeholder());
    CHECK_CONTAINS(head.fields.items[0].value, placeholder());
    CHECK(feed(STR(KEY "."), 5));
    CHECK_INT(head.length, placeholder().len + 1);
    CHECK_INT(got.len, head.length);
}

TEST(a_large_download_keeps_its_length_and_a_large_text_is_streamed)
{
    begin();
    respond("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99999\r\n\r\n");
    CHECK(head.framing == HTTP_BODY_STREAMED && !head.has_length);
    begin();
    respond("HTTP/1.1 200 OK\r\nContent-Type: application/zip\r\nContent-Length: 99999\r\n\r\n");
    CHECK(head.framing == HTTP_BODY_SIZED);
    buf_printf(&body, "%99999s", KEY);
    CHECK(feed(buf_str(&body), 9000));
    CHECK_INT(got.len, 99999);
    CHECK(str_ends(buf_str(&got), STR(" ***********************************")));
}

TEST(what_cannot_be_searched_is_refused)
{
    static const char *const heads[] = {
        "HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Encoding: gzip, gzip\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Encoding: identity\r\nContent-Encoding: zstd\r\n\r\n",
        "HTTP/1.1 206 Partial\r\nContent-Encoding: gzip\r\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(heads); i++) {
        begin();
        CHECK_INT(respond(heads[i]), SCRUB_REFUSED);
    }
    for (size_t damaged = 0; damaged < 2; damaged++) {
        begin();
        respond("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n");
        struct str packed = gzipped(STR("text"));
        CHECK(!feed(damaged ? str_skip(packed, 1) : str_head(packed, packed.len - 1), 4));
    }
}

TEST(gzip_is_decoded_a_piece_at_a_time)
{
    begin();
    respond("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n");
    buf_printf(&body, "%4000000s", "");
    scrub_write(&scrub, gzipped(buf_str(&body)), &sink);
    CHECK(scrub_resume(&scrub, &sink, &err));
    CHECK(got.len > 0 && got.len <= 65536 && scrub_has_more(&scrub));
}

/* Plays a server that has `file`, and gives what the client gets for the range. */
static void fetch_range(struct str file, const char *range)
{
    http_head_reset(&head);
    CHECK(http_add(&head.fields, STR("Range"), str_from(range)));
    CHECK(scrub_request(&scrub, &head, &err));
    struct str from, to;
    str_cut(str_skip(http_find(&head.fields, STR("range"))->value, 6), '-', &from, &to);
    uint64_t first = 0, last = file.len - 1;
    CHECK(!to.len || str_to_u64(to, UINT64_MAX, &last));
    if (!str_to_u64(from, UINT64_MAX, &first)) {
        first = file.len - size_min(last, file.len);
        last = file.len;
    }
    struct str part = str_skip(str_head(file, last + 1), first);
    AUTO_BUF struct buf text = {0};
    buf_printf(&text,
               "HTTP/1.1 206 Partial\r\nContent-Range: bytes %zu-%zu/%zu\r\n"
               "Content-Length: %zu\r\n\r\n",
               (size_t)first, (size_t)first + part.len - 1, file.len, part.len);
    CHECK_INT(respond(buf_cstr(&text)), SCRUB_BODY);
    CHECK(feed(part, 3000));
    CHECK_INT(head.length, got.len);
}

TEST(no_range_gives_a_piece_of_a_key)
{
    AUTO_BUF struct buf file = {0};
    AUTO_BUF struct buf masked = {0};
    AUTO_BUF struct buf range = {0};
    buf_printf(&file, "%9000d" KEY "%9000d" KEY, 1, 2);
    buf_printf(&masked, "%s", buf_cstr(&file));
    memset(masked.ptr + 9000, '*', strlen(KEY));
    memset(masked.ptr + masked.len - strlen(KEY), '*', strlen(KEY));
    for (size_t round = 0; round < 200; round++) {
        begin();
        size_t first = 8980 + check_random_below(70), length = 1 + check_random_below(40);
        range.len = 0;
        if (round % 3 == 0) {
            buf_printf(&range, "bytes=%zu-%zu", first, first + length - 1);
        } else if (round % 3 == 1) {
            buf_printf(&range, "bytes=%zu-", first);
            length = file.len;
        } else {
            buf_printf(&range, "bytes=-%zu", length);
            first = file.len - length;
        }
        fetch_range(buf_str(&file), buf_cstr(&range));
        CHECK_STR(buf_str(&got), str_head(str_skip(buf_str(&masked), first), length));
    }
    begin();
    fetch_range(buf_str(&file), "bytes=18070-");
    CHECK_INT(head.status, 416);
}

TEST(a_range_that_is_left_alone_brings_no_bytes)
{
    static const struct {
        const char *method, *range, *answer;
        bool refused;
    } cases[] = {
        {"PUT", "bytes=8192-8703", "201 Created", false},
        {"PUT", "bytes=8192-8196", "206 \r\nContent-Range: bytes 8192-8196/9000", true},
        {"GET", "0-4", "206 \r\nContent-Range: bytes 0-4/9000", true},
        {"GET", "0-4,9-9", "206 \r\nContent-Type: multipart/byteranges; boundary=a", true},
        {"GET", "0-4", "206 \r\nContent-Range: 0-4/9000", false},
        {"GET", "items=0-4", "206 \r\nContent-Range: items 0-4/9000", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        begin();
        http_head_reset(&head);
        head.method = str_from(cases[i].method);
        CHECK(http_add(&head.fields, STR("Range"), str_from(cases[i].range)));
        CHECK(scrub_request(&scrub, &head, &err));
        CHECK_STR(http_find(&head.fields, STR("range"))->value, cases[i].range);
        AUTO_BUF struct buf text = {0};
        buf_printf(&text, "HTTP/1.1 %s\r\nContent-Length: 5\r\n\r\n", cases[i].answer);
        CHECK_INT(respond(buf_cstr(&text)), cases[i].refused ? SCRUB_REFUSED : SCRUB_BODY);
    }
}

TEST(a_rotated_key_is_still_found)
{
    begin();
    struct keyring *old = keyring;
    keyring = test_keyring(PROFILE, (const char *[]){"K=the-second-key", NULL}, old);
    CHECK_STR(placeholder(), old->keys.items[0].placeholder);
    keyring_free(old);
    begin();
    scrub_text(&scrub, STR(KEY " the-second-key"), &got);
    buf_printf(&wanted, "%s %s", placeholder().ptr, placeholder().ptr);
    CHECK_STR(buf_str(&got), buf_str(&wanted));
}
