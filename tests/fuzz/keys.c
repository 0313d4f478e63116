/* What reads a workload's placeholders, and a server's answers to a request that had a key. */
#include "net/http1.h"
#include "providers/placeholder.h"
#include "proxy/scrub.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/keyring_support.h"

#include <zlib.h>

/* No replacement has a '~', so none can complete a piece of the key. */
#define KEY "~live/0123456789+abcdefghij~"
#define PROFILE \
    "credentials: [{name: k, env_vars: [K]}]\n" \
    "endpoints: [{host: a.test, port: 443, protocol: rest, access: full}]"

static struct err err;

static const struct keyring *keyring(void)
{
    static struct keyring *made;
    if (!made)
        made = test_keyring(PROFILE, (const char *[]){"K=" KEY, NULL}, NULL);
    return made;
}

struct output {
    struct scrub_sink sink;
    struct buf body;
};

static void collect(struct scrub_sink *sink, struct str piece)
{
    CHECK(piece.len);
    buf_add(&CONTAINER_OF(sink, struct output, sink)->body, piece);
}

static bool pass_body(struct scrub *scrub, struct str body, size_t step, struct output *out)
{
    for (AUTO_TRICKLE struct trickle t = {.unsent = body, .step = step}; trickle_more(&t);) {
        scrub_write(scrub, t.in, &out->sink);
        while (scrub_has_more(scrub))
            if (!scrub_resume(scrub, &out->sink, &err))
                return false;
        t.in = str_skip(t.in, t.in.len);
    }
    return scrub_finish(scrub, &out->sink, &err);
}

/* The input is the value of the request's Range, a newline, and the response. */
static bool pass_response(struct str input, size_t step, struct output *out)
{
    static struct http_head head;
    CLEANUP(scrub_free) struct scrub scrub = {0};
    struct host host;
    struct str range;
    CHECK(host_parse(STR("a.test"), &host, &err));
    scrub_aim(&scrub, keyring(), &host, 443);
    head.fields.count = 0;
    if (!str_cut(input, '\n', &range, &input) || !http_add(&head.fields, STR("Range"), range) ||
        !scrub_request(&scrub, &head, &err) ||
        http1_read_response(&input, 0, false, &head, &err) != HTTP1_DONE ||
        scrub_response(&scrub, &head, STR(""), &err) != SCRUB_BODY)
        return false;
    AUTO_BUF struct buf text = {0};
    http1_write_response(&text, &head);
    CHECK(!str_contains(buf_str(&text), STR(KEY)));

    bool whole = pass_body(&scrub, input, step, out);
    /* Each gRPC message is searched by itself. */
    CHECK(scrub.is_grpc || !str_contains(buf_str(&out->body), STR(KEY)));
    CHECK(!whole || !scrub.sized || out->body.len == head.length);
    return whole;
}

static void seed_responses(void)
{
    fuzz_seed(STR("x\nHTTP/1.1 200 " KEY "\r\nX-Seen: " KEY "\r\n\r\n" KEY KEY " ~live " KEY));
    fuzz_seed(STR("bytes=4-9\nHTTP/1.1 206 OK\r\nContent-Range: bytes 0-27/28\r\n\r\n" KEY));
    fuzz_seed(STR("bytes=-5\nHTTP/1.1 206 OK\r\nContent-Range: bytes 2-29/*\r\n\r\n" KEY));
    fuzz_seed(STR("x\nHTTP/1.1 200 OK\r\nContent-Type: a/b\r\nContent-Length: 28\r\n\r\n" KEY));
    fuzz_seed(STR("x\nHTTP/1.1 200 OK\r\nContent-Type: application/grpc\r\n\r\n\0\0\0\0\34" KEY));

    AUTO_BUF struct buf seed = {0};
    buf_add(&seed, STR("x\nHTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"));
    static char plain[] = KEY " and " KEY;
    z_stream z = {.next_in = (Bytef *)plain, .avail_in = sizeof plain, .avail_out = 200};
    z.next_out = (Bytef *)buf_reserve(&seed, z.avail_out);
    CHECK_INT(deflateInit2(&z, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
    CHECK_INT(deflate(&z, Z_FINISH), Z_STREAM_END);
    seed.len += z.total_out;
    deflateEnd(&z);
    fuzz_seed(buf_str(&seed));
}

FUZZ(scrub, "", seed_responses)
{
    struct output whole = {.sink.write = collect}, split = whole;
    bool passes = pass_response(input, SIZE_MAX, &whole);
    CHECK_INT(pass_response(input, trickle_step(input), &split), passes);
    if (passes)
        CHECK_STR(buf_str(&split.body), buf_str(&whole.body));
    buf_free(&whole.body);
    buf_free(&split.body);
}

static void seed_placeholders(void)
{
    AUTO_BUF struct buf seed = {0};
    for (enum key_spelling spelling = SPELL_PLAIN; spelling <= SPELL_QUERY; spelling++) {
        key_spell(&seed, keyring()->keys.items[0].placeholder, spelling);
        buf_add(&seed, STR(" ULTARI0KEY0A&OPENSHELL-RESOLVE-ENV-K/"));
        fuzz_seed(buf_str(&seed));
    }
}

FUZZ(placeholder, "tests/unit/swap_test.c", seed_placeholders)
{
    struct str ours = keyring()->keys.items[0].placeholder, rest = input;
    struct placeholder_found found;
    for (struct str was = rest; placeholder_next(keyring(), &rest, &found); was = rest) {
        struct str spelt = str_skip(str_head(was, was.len - rest.len), found.before.len);
        CHECK(found.before.ptr == was.ptr && str_ends(was, rest) && placeholder_is_in(spelt));
        CHECK(!placeholder_is_in(found.before));
        CHECK(found.key ? spelt.len >= ours.len : !str_starts(spelt, ours));
    }
    CHECK(!placeholder_is_in(rest) && !str_contains(rest, ours));
}
