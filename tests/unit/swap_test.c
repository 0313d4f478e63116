/* Keys going through the whole proxy, to a server on the host's loopback. */
#include "base/encode.h"
#include "proxy/shared.h"
#include "proxy/swap.h"
#include "tests/unit/check.h"
#include "tests/unit/keyring_support.h"
#include "tests/unit/proxy_support.h"

#define KEY "real&key:0123456789"
#define HEAD_END " HTTP/1.1\r\nHost: @\r\n"
#define IDENTITY "Accept-Encoding: identity\r\n"
#define REWRITTEN INSPECTED ", request_body_credential_rewrite: true"

static struct keyring *keyring;
static struct arena arena;
static const char *placeholder;

#define TEXT(...) arena_printf(&arena, __VA_ARGS__)

/* A NULL value detaches it. */
static void attach(const char *style, const char *value)
{
    const char *profile = TEXT("credentials: [{name: k, env_vars: [K]%s}]\nendpoints: [{host: " DOOR
                               ", port: %u, protocol: rest, access: full, path: '/v1/**'}]",
                               style, bench.port);
    struct keyring *old = keyring;
    keyring =
        test_keyring(profile, (const char *[]){value ? TEXT("K=%s", value) : NULL, NULL}, old);
    proxy_set_keys(bench.proxy, keyring, -1);
    keyring_free(old);
    if (value)
        placeholder = arena_cstr(&arena, keyring->keys.items[0].placeholder);
}

static struct stream *send_request(const char *text)
{
    struct stream *client = bench_captured();
    bench_send(client, text);
    return client;
}

static void check_refused(const char *request, const char *error)
{
    struct str answer = bench_rest(send_request(request), STREAM_END);
    CHECK_CONTAINS(answer, error);
    CHECK(!bench_try_accept());
    CHECK(!str_contains(answer, str_from(placeholder)) && !str_contains(answer, STR(KEY)));
    CHECK(!str_contains(buf_str(&bench.log), str_from(placeholder)));
}

TEST(a_key_goes_where_its_style_says)
{
    static const char *const cases[][3] = {
        {"", "GET /v1/x" HEAD_END "X-Any: Token %s\r\n",
         "GET /v1/x" HEAD_END "X-Any: Token " KEY "\r\n"},
        {", auth_style: header, header_name: x-key, placeholder: 'sk-{token}.z'",
         "GET /v1/x" HEAD_END "X-Key: %s\r\n", "GET /v1/x" HEAD_END "X-Key: " KEY "\r\n"},
        {", auth_style: query, query_param: key", "GET /v1/x?a=1&&key=%s&b" HEAD_END,
         "GET /v1/x?a=1&&key=real%26key%3A0123456789&b" HEAD_END},
        {", auth_style: path, path_template: '/v1/bot{credential}'", "GET /v1/bot%s/x" HEAD_END,
         "GET /v1/botreal%26key:0123456789/x" HEAD_END},
    };
    bench_start(INSPECTED);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        attach(cases[i][0], KEY);
        send_request(TEXT("%s\r\n", TEXT(cases[i][1], placeholder)));
        bench_expect(bench_accept(), TEXT("%s" IDENTITY "\r\n", cases[i][2]));
    }
    CHECK_LOGGED("http://@/v1/bot[CREDENTIAL]/x");
    bench_stop();
}

TEST(a_key_goes_nowhere_else)
{
    static const char *const requests[] = {
        "GET /v2/x" HEAD_END "X-Key: %s\r\n\r\n",
        "GET /v1/../v2" HEAD_END "X-Key: %s\r\n\r\n",
        "GET /v1/x" HEAD_END "User-Agent: %s\r\n\r\n",
        "GET /v1/x" HEAD_END "X-Key: a b %s\r\n\r\n",
        "GET /v1/x?key=%s" HEAD_END "\r\n",
        "GET /v1/x?%s" HEAD_END "\r\n",
        "GET /v1/%s" HEAD_END "\r\n",
    };
    bench_start(INSPECTED);
    attach(", auth_style: header, header_name: x-key", KEY);
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        check_refused(TEXT(requests[i], placeholder), "credential_endpoint_mismatch");
    CHECK_LOGGED("engine:credential-binding");
    CHECK(!str_contains(buf_str(&bench.log), STR("HTTP:GET [INFO]")));
    bench_stop();
}

TEST(an_unknown_placeholder_is_never_forwarded_in_a_head)
{
    static const char *const requests[] = {
        "GET /v1/x" HEAD_END "X-Key: openshell:resolve:env:K\r\n\r\n",
        "GET /v1/x" HEAD_END "X-Key: sk-OPENSHELL-RESOLVE-ENV-K\r\n\r\n",
        "GET /v1/x?a=%6Fpenshell%3aresolve%3Aenv%3AK" HEAD_END "\r\n",
        "GET /v1/x" HEAD_END "Authorization: basic dTpvcGVuc2hlbGw6cmVzb2x2ZTplbnY6Sw==\r\n\r\n",
    };
    bench_start(INSPECTED);
    attach("", KEY);
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        check_refused(requests[i], "credential_unavailable");
    ((struct keyring_key *)keyring->keys.items)->expires_ms = clock_wall_ms() - 1;
    check_refused(TEXT("GET /v1/x" HEAD_END "X-Key: %s\r\n\r\n", placeholder), "has expired");
    attach("", "two\nlines");
    check_refused(TEXT("GET /v1/x" HEAD_END "X-Key: %s\r\n\r\n", placeholder),
                  "credential_unavailable");
    bench_stop();
}

static const char *basic(const char *password)
{
    AUTO_BUF struct buf out = {0};
    base64_encode(&out, str_from(TEXT("me:%s", password)));
    return TEXT("Basic %s", buf_cstr(&out));
}

TEST(basic_goes_out_swapped_and_comes_back_as_it_was_sent)
{
    bench_start(INSPECTED);
    attach(", auth_style: basic", KEY);
    struct stream *client =
        send_request(TEXT("GET /v1/x" HEAD_END "Authorization: %s\r\n\r\n", basic(placeholder)));
    struct stream *server = bench_accept();
    bench_expect(server,
                 TEXT("GET /v1/x" HEAD_END "Authorization: %s\r\n" IDENTITY "\r\n", basic(KEY)));
    const char *reply = "HTTP/1.1 103 %1$s\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
                        "\r\n0\r\nSeen: %2$s\r\n\r\n";
    bench_send(server, TEXT(reply, KEY, basic(KEY)));
    bench_expect(client, TEXT(reply, placeholder, basic(placeholder)));
    bench_stop();
}

TEST(a_body_is_swapped_only_on_request_however_it_is_split)
{
    const char *head = "POST /v1/x" HEAD_END "Content-Type: application/x-www-form-urlencoded\r\n";
    bench_start(INSPECTED);
    attach("", KEY);
    const char *body = TEXT("a=1&token=%s", placeholder);
    const char *framed = TEXT("Content-Length: %zu\r\n\r\n%s", strlen(body), body);
    send_request(TEXT("%s%s", head, framed));
    bench_expect(bench_accept(), TEXT("%s" IDENTITY "%s", head, framed));

    bench_set_policy(REWRITTEN);
    for (int round = 0; round < 10; round++) {
        struct stream *client = send_request(
            TEXT("%sExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n", head));
        bench_expect(client, "HTTP/1.1 100 Continue\r\n\r\n");
        for (struct str rest = str_from(body), piece; rest.len; rest = str_skip(rest, piece.len)) {
            piece = str_head(rest, 1 + check_random_below(40));
            bench_send(client, TEXT("%zx\r\n%.*s\r\n", piece.len, STR_ARG(piece)));
            loop_step(test_loop(), 0);
        }
        bench_send(client, "0\r\n\r\n");
        bench_expect(bench_accept(), TEXT("%s" IDENTITY "Content-Length: 33\r\n\r\n"
                                          "a=1&token=real%%26key%%3A0123456789",
                                          head));
    }
    check_refused(TEXT("%sContent-Length: 23\r\n\r\nopenshell:resolve:env:X", head),
                  "\"code\":\"credential_placeholder_in_request_body\"");
    check_refused(TEXT("%sContent-Length: 99999999\r\n\r\n", head), "413 Content Too Large");
    bench_stop();
}

TEST(a_body_is_refused_past_its_own_limit_and_past_that_of_all)
{
    const char *head = "POST /v1/x" HEAD_END "Content-Type: application/json\r\n";
    bench_start(REWRITTEN);
    attach("", KEY);
    check_refused(TEXT("%sContent-Length: %d\r\n\r\n", head, SWAP_BODY_MAX + 1), "413 ");
    bench.proxy->held_bytes = SWAP_BODIES_MAX - 1;
    check_refused(TEXT("%sContent-Length: 2\r\n\r\n{}", head), "503 ");
    CHECK_INT(bench.proxy->held_bytes, SWAP_BODIES_MAX - 1);
    bench.proxy->held_bytes--;
    send_request(TEXT("%sContent-Length: 2\r\n\r\n{}", head));
    bench_expect(bench_accept(), TEXT("%s" IDENTITY "Content-Length: 2\r\n\r\n{}", head));
    bench_stop();
}

TEST(rotation_keeps_a_request_going_and_detaching_ends_it)
{
    bench_start(INSPECTED);
    attach("", KEY);
    const char *request = TEXT("GET /v1/x" HEAD_END "X-Key: %s\r\n\r\n", placeholder);
    struct stream *client = send_request(request), *server = bench_accept();
    bench_expect(server, "GET /v1/x" HEAD_END "X-Key: " KEY "\r\n" IDENTITY "\r\n");
    for (int i = 0; i < 9; i++)
        attach("", TEXT("rotated-%d", i));
    const char *reply = "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n%s";
    bench_send(server, TEXT(reply, strlen(KEY), "real&"));
    for (int i = 0; i < 5; i++)
        loop_step(test_loop(), 0);
    bench_send(server, &KEY[strlen("real&")]);
    bench_expect(client, TEXT(reply, strlen(placeholder), placeholder));

    bench_send(client, request);
    bench_expect(server, "GET /v1/x" HEAD_END "X-Key: rotated-8\r\n" IDENTITY "\r\n");
    bench_pass(server, client, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    attach("", NULL);
    bench_rest(client, STREAM_FAILED);
    check_refused(request, "credential_unavailable");
    bench_stop();
}

TEST(nothing_passes_unread_to_a_server_that_has_a_key)
{
    bench_start(", protocol: tcp");
    struct stream *client = bench_captured(), *server = bench_accept();
    bench_pass(client, server, "raw");
    attach("", KEY);
    bench_rest(client, STREAM_FAILED);
    CHECK_LOGGED("allow_uninspected_credentials");

    bench_set_policy(", protocol: tcp, allow_uninspected_credentials: true");
    client = bench_captured();
    bench_pass(client, bench_accept(), placeholder);
    bench_stop();
}

TEST(detaching_ends_a_connection_that_was_upgraded_with_the_key)
{
    bench_start(", allow_uninspected_credentials: true");
    attach("", KEY);
    const char *upgrade = "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
    struct stream *client =
        send_request(TEXT("GET /v1/x" HEAD_END "X-Key: %s\r\n%s", placeholder, upgrade));
    struct stream *server = bench_accept();
    bench_expect(server, TEXT("GET /v1/x" HEAD_END "X-Key: " KEY "\r\n" IDENTITY "%s", upgrade));
    bench_pass(server, client, TEXT("HTTP/1.1 101 Switching\r\n%s", upgrade));
    attach("", "the-second-key");
    bench_pass(client, server, "frame");
    attach("", NULL);
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    bench_stop();
}

TEST(a_key_that_is_attached_while_a_body_arrives_is_bound_all_the_same)
{
    bench_start(REWRITTEN);
    attach("", KEY);
    attach("", NULL);
    struct stream *client = send_request(TEXT("POST /v2/x" HEAD_END
                                              "Content-Type: text/plain\r\nExpect: 100-continue\r\n"
                                              "Content-Length: %zu\r\n\r\n",
                                              strlen(placeholder)));
    bench_expect(client, "HTTP/1.1 100 Continue\r\n\r\n");
    attach("", KEY);
    bench_send(client, placeholder);
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "credential_endpoint_mismatch");
    bench_stop();
}
