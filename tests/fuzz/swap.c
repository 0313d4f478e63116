/* Keys and signatures, put into a workload's request. */
#include "base/digest.h"
#include "base/json.h"
#include "net/http1.h"
#include "providers/sigv4.h"
#include "proxy/swap_parts.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/keyring_support.h"

static struct err err;
static struct http_head head, again;
static struct proxy proxy;
static struct route route = {.proxy = &proxy, .port = 443, .secure = true};

static void check_reads_back(const struct http_head *sent)
{
    static struct buf text;
    buf_clear(&text);
    http1_write_request(&text, sent);
    struct str rest = buf_str(&text);
    CHECK(http1_read_request(&rest, 0, &again, &err) == HTTP1_DONE && !rest.len);
    CHECK_STR(again.target, sent->target);
    CHECK_INT(again.fields.count, sent->fields.count);
}

/* Leaves room for the fields that signing and writing add. */
static bool read_request(struct str *text)
{
    return http1_read_request(text, 0, &head, &err) == HTTP1_DONE &&
           head.fields.count < HTTP_MAX_FIELDS - 8 && str_starts(head.target, STR("/"));
}

/* ---- Keys into a request. In the input, "$0" to "$2" stand for the placeholders. ---- */

#define STYLES \
    "credentials: [{name: h, env_vars: [H], auth_style: header, header_name: x-key}, " \
    "{name: q, env_vars: [Q], auth_style: query, query_param: key}, " \
    "{name: p, env_vars: [P], auth_style: path, path_template: '/v1/bot{credential}'}]\n" \
    "endpoints: [{host: a.test, port: 443, protocol: rest, access: full, path: '/v1/**'}]"

static void add_with_placeholders(struct buf *out, const struct keyring *keyring, struct str text)
{
    for (struct str plain; text.len;) {
        str_cut(text, '$', &plain, &text);
        buf_add(out, plain);
        if (text.len)
            buf_add(out, keyring->keys.items[(uint8_t)text.ptr[0] % 3].placeholder);
        text = str_skip(text, 1);
    }
}

/* Only keys have a '~'. */
static bool read_keyed_request(struct keyring *keyring, struct str input, struct target *target,
                               struct str *body)
{
    static struct buf request;
    proxy.keyring = keyring;
    CHECK(host_parse(STR("a.test"), &route.host, &err));
    buf_clear(&request);
    add_with_placeholders(&request, keyring, input);
    *body = buf_str(&request);
    return !str_has(input, '~') && read_request(body) &&
           target_parse(head.target, &proxy.target_space, target, &err);
}

static void check_keys_are_in_place(void)
{
    struct str path, query;
    str_cut(head.target, '?', &path, &query);
    CHECK(!placeholder_is_in(head.target) && !str_contains(head.target, STR("~h")));
    CHECK(!str_contains(path, STR("~q")) && !str_contains(query, STR("~p")));
    CHECK(!str_has(path, '~') || str_starts(path, STR("/v1/bot~p")));
    for (struct str parameter; str_next(&query, '&', &parameter);)
        CHECK(!str_has(parameter, '~') || str_starts(parameter, STR("key=")));
    FOR_EACH(field, head.fields) {
        CHECK(!placeholder_is_in(field->value));
        CHECK(!str_has(field->value, '~') ||
              (str_eq_nocase(field->name, STR("x-key")) && str_contains(field->value, STR("~h"))));
    }
    check_reads_back(&head);
}

static void check_rewritten_body(struct swap *swap, struct str body)
{
    AUTO_ARENA struct arena arena = {0};
    yyjson_val *root;
    swap_hold(swap, &head);
    swap_add_body(swap, body);
    if (swap_finish(swap) != OUTCOME_READY)
        return;
    CHECK(swap->head->length == swap->body.len && !placeholder_is_in(buf_str(&swap->body)));
    if (swap->body_spelling == SPELL_JSON && json_parse(&arena, body, &root, &err))
        CHECK(json_parse(&arena, buf_str(&swap->body), &root, &err));
}

static void seed_keyed_requests(void)
{
#define KEYED "POST /v1/bot$2/x?a&key=$1 HTTP/1.1\r\nHost: a.test\r\nContent-Length: 9\r\n"
    fuzz_seed(STR(KEYED "X-Key: Token $0\r\nContent-Type: application/json\r\n\r\n[\"$0\"]"));
    fuzz_seed(STR(KEYED "Content-Type: application/x-www-form-urlencoded\r\n\r\na=$1"));
    fuzz_seed(STR(KEYED "Content-Type: text/plain; a\r\nCookie: $0\r\n\r\n$2"));
    fuzz_seed(STR(KEYED "Authorization: Basic dTpvcGVuc2hlbGw6cmVzb2x2ZTplbnY6SA==\r\n\r\n"));
}

FUZZ_PART(swap, 'k', styles, "", seed_keyed_requests)
{
    static struct keyring *keyring;
    static const struct policy_endpoint endpoint = {.request_body_credential_rewrite = true};
    if (!keyring)
        keyring = test_keyring(
            STYLES,
            (const char *[]){"H=~h\"0123456789", "Q=~q&a=~ 0123456789", "P=~p;0123456789", NULL},
            NULL);
    CLEANUP(swap_free) struct swap swap = {0};
    struct target target;
    struct str body;
    if (!read_keyed_request(keyring, input, &target, &body) ||
        !swap_head(&swap, &route, &target, &endpoint, &head))
        return;
    CHECK(swap_check_head(&swap, &head));
    CHECK(!swap_has_keys(&swap) || str_starts(target.path, STR("/v1")));
    check_keys_are_in_place();
    if (swap_is_pending(&swap))
        check_rewritten_body(&swap, body);
}

/* ---- SigV4 ---- */

static struct str sign(struct arena *arena, const char *service, const char *target)
{
    const struct sigv4 how = {STR("id"),         STR("secret"), STR("token"),
                              str_from(service), STR("r"),      .payload = STR(SIGV4_UNSIGNED)};
    head.target = str_from(target);
    sigv4_strip(&head.fields);
    CHECK(sigv4_sign(&how, arena, &head, &err));
    return http_find(&head.fields, STR("authorization"))->value;
}

/* The order of parameters does not count, but each one does, and so does the path. */
FUZZ_PART(swap, 's', sigv4, "tests/unit/sigv4_test.c", seed_keyed_requests)
{
    AUTO_ARENA struct arena arena = {0};
    struct str region = sigv4_region(input, input), path, query, first;
    CHECK(region.len && http_token_length(region) == region.len);
    if (!read_request(&input))
        return;
    const char *service = input.len % 2 ? "s3" : "sts";
    str_cut(head.target, '?', &path, &query);
    str_cut(query, '&', &first, &query);
#define SIGNED(format, a, b) \
    sign(&arena, service, arena_printf(&arena, format, STR_ARG(path), STR_ARG(a), STR_ARG(b)))
    struct str signature = SIGNED("%.*s?%.*s&%.*s", first, query);
    check_reads_back(&head);
    CHECK_STR(SIGNED("%.*s?%.*s&%.*s", query, first), signature);
    CHECK(!first.len || !str_eq(SIGNED("%.*s?%.*s&%.*s", query, STR("")), signature));
    CHECK(!str_eq(SIGNED("%.*s/?%.*s&%.*s", first, query), signature));
}

/* ---- A request that the workload signed with placeholders, or with masks ---- */

#define AWS_KEYS \
    "credentials: [{name: i, env_vars: [AWS_ACCESS_KEY_ID]}, " \
    "{name: s, env_vars: [AWS_SECRET_ACCESS_KEY]}, {name: t, env_vars: [AWS_SESSION_TOKEN]}]\n" \
    "endpoints: [{host: a.test, port: 443, protocol: rest, access: full}]"

static struct keyring *aws_keyring(bool masked)
{
    static struct keyring *made[2];
    static const char *const values[] = {"AWS_ACCESS_KEY_ID=~i0123456789",
                                         "AWS_SECRET_ACCESS_KEY=~s0123456789",
                                         "AWS_SESSION_TOKEN=~t0123456789", NULL};
    if (!made[masked])
        made[masked] = test_keyring(AWS_KEYS, values, NULL);
    for (size_t i = 0; masked && i < made[masked]->keys.count; i++)
        ((struct keyring_key *)made[masked]->keys.items)[i].auth_style = AUTH_MASK;
    return made[masked];
}

/* The workload may choose the region and service, but adds nothing else to the scope. */
static void check_scope(struct str authorization)
{
    struct str part;
    CHECK(str_consume(&authorization, STR("AWS4-HMAC-SHA256 Credential=~i0123456789/")));
    for (int i = 0; i < 3; i++)
        CHECK(str_next(&authorization, '/', &part) && http_token_length(part) == part.len);
    CHECK(str_starts(authorization, STR("aws4_request, SignedHeaders=")));
}

static void check_payload(struct str stated, enum policy_signing mode, struct str body)
{
    AUTO_BUF struct buf hash = {0};
    struct digest digest = digest_sha256(body);
    buf_add_hex(&hash, digest.bytes, sizeof digest);
    if (mode == SIGNING_SIGV4_BODY || !str_contains(stated, STR("UNSIGNED")))
        CHECK_STR(stated, buf_str(&hash));
}

static void check_signed(const struct http_head *sent, enum policy_signing mode, struct str body)
{
    size_t signatures = 0;
    FOR_EACH(field, sent->fields) {
        if (str_eq_nocase(field->name, STR("authorization"))) {
            check_scope(field->value);
            signatures++;
        } else if (str_eq_nocase(field->name, STR(SIGV4_PAYLOAD_FIELD))) {
            check_payload(field->value, mode, body);
        } else if (!str_eq_nocase(field->name, STR("x-amz-security-token"))) {
            CHECK(mode == SIGNING_NONE || !str_has(field->value, '~'));
        }
    }
    CHECK_INT(signatures, 1);
}

static void seed_signed_requests(void)
{
#define SIGNED_BY(mode) \
    mode "PUT /a?b=c HTTP/1.1\r\nHost: a.test\r\nX-Amz-Security-Token: $2\r\nAuthorization: " \
         "AWS4-HMAC-SHA256 Credential=$0/20000101/eu-west-1/s3/aws4_request, Signature=0\r\n"
    fuzz_seed(STR(SIGNED_BY("0") "Content-Length: 2\r\nX-Other: $1\r\n\r\n$1"));
    fuzz_seed(STR(SIGNED_BY("1") "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD\r\n\r\n"));
    fuzz_seed(STR(SIGNED_BY("2") "Transfer-Encoding: chunked\r\n\r\nbody"));
    fuzz_seed(
        STR(SIGNED_BY("3") "X-Amz-Content-Sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER\r\n\r\n"));
    fuzz_seed(STR("0POST /$1 HTTP/1.1\r\nHost: a.test\r\nContent-Type: text/plain\r\n"
                  "Content-Length: 1\r\n\r\n$0$1"));
}

/* The first byte is the endpoint's way of signing. Where it has none, the keys are masks. */
FUZZ_PART(swap, 'a', aws, "", seed_signed_requests)
{
    enum policy_signing mode = input.len ? (uint8_t)input.ptr[0] % (SIGNING_SIGV4_NO_BODY + 1) : 0;
    const struct policy_endpoint endpoint = {.credential_signing = mode,
                                             .signing_service = STR("s3")};
    CLEANUP(swap_free) struct swap swap = {0};
    const struct http_head *sent = &head;
    struct target target;
    struct str body;
    if (!read_keyed_request(aws_keyring(mode == SIGNING_NONE), str_skip(input, 1), &target,
                            &body) ||
        !swap_head(&swap, &route, &target, &endpoint, &head))
        return;
    if (swap_is_pending(&swap)) {
        swap_hold(&swap, &head);
        swap_add_body(&swap, body);
        if (swap_finish(&swap) != OUTCOME_READY)
            return;
        sent = swap.head;
    }
    CHECK(!str_contains(sent->target, STR("~s")) && !str_contains(buf_str(&swap.body), STR("~s")));
    FOR_EACH(field, sent->fields)
        CHECK(!str_contains(field->value, STR("~s")));
    if (swap.aws || mode != SIGNING_NONE)
        check_signed(sent, mode, buf_str(&swap.body));
}
