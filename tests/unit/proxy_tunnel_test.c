#include "base/mem.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#define CONNECT "CONNECT @ HTTP/1.1\r\n\r\n"
#define GET "GET /a HTTP/1.1\r\nHost: @\r\n\r\n"

static struct str answer_to(const char *request)
{
    struct stream *client = bench_explicit();
    bench_send(client, request);
    return bench_rest(client, STREAM_END);
}

static void check_admitted(void)
{
    struct stream *client = bench_explicit();
    bench_send(client, CONNECT);
    bench_expect(client, CONNECTED);
}

TEST(a_captured_connect_is_denied_at_once)
{
    bench_start("");
    CHECK(proxy_may_connect(bench.proxy, &bench.caller, STR(DOOR), bench.port));
    CHECK_STR(buf_str(&bench.log), "");
    CHECK(!proxy_may_connect(bench.proxy, &bench.caller, STR("other.test"), 443));
    CHECK_LOGGED("NET:OPEN [MED] DENIED /bin/tool(7) -> other.test:443 [policy:- engine:opa]");
    CHECK(!proxy_may_connect(bench.proxy, &bench.caller, STR(DOOR "\0.test"), bench.port));
    CHECK(!proxy_may_connect(bench.proxy, &(struct caller){0}, STR(DOOR), bench.port));
    bench_stop();
}

TEST(a_name_for_loopback_is_not_the_door)
{
    bench_start("");
    AUTO_BUF struct buf request = {0};
    buf_printf(&request, "CONNECT loop.test:%u HTTP/1.1\r\n\r\n", bench.port);
    CHECK_CONTAINS(answer_to(buf_cstr(&request)), "\"error\":\"ssrf_denied\"");
    CHECK_LOGGED("[policy:- engine:ssrf]");
    bench_stop();
}

TEST(what_is_not_a_proxy_request_is_explained)
{
    bench_start("");
    CHECK_CONTAINS(answer_to(GET), "invalid_request_target");
    CHECK_CONTAINS(answer_to("GET ftp://@/ HTTP/1.1\r\n\r\n"), "unsupported_proxy_scheme");
    CHECK_CONTAINS(answer_to("CONNECT " DOOR " HTTP/1.1\r\n\r\n"), "invalid_request_target");
    CHECK_CONTAINS(answer_to("\x04\x01"), "not an HTTP/1.1 request");
    bench_stop();
}

TEST(a_changed_binary_is_denied_and_the_old_one_goes_on)
{
    bench_start(INSPECTED);
    struct executable *old = bench.caller.chain;
    struct executable copy = bench_executable("/bin/tool", STR("tool"));
    struct executable changed = bench_executable("/bin/tool", STR("toot"));
    check_admitted();
    bench.caller.chain = &changed;
    CHECK_CONTAINS(answer_to(CONNECT), "SHA-256 mismatch");
    CHECK(!proxy_may_connect(bench.proxy, &bench.caller, STR(DOOR), bench.port));
    bench.caller.chain = &copy;
    check_admitted();

    /* It was hashed once, and is not read again. */
    old->fd = -1;
    bench.caller.chain = old;
    check_admitted();
    bench_stop();
}

TEST(only_the_listed_ancestor_is_pinned)
{
    bench_start(INSPECTED);
    struct executable chain[] = {bench_executable("/tmp/a.out", STR("1")), *bench.caller.chain};
    bench.caller = (struct caller){8, chain, 2};
    check_admitted();
    chain[0] = bench_executable("/tmp/a.out", STR("2"));
    check_admitted();
    bench_stop();
}

TEST(a_file_rewritten_before_it_is_hashed_is_denied)
{
    bench_start(INSPECTED);
    bench.caller.chain->identity.changed_ns--;
    CHECK_CONTAINS(answer_to(CONNECT), "changed while it was being read");
    bench_stop();
}

TEST(a_large_binary_delays_only_its_own_connections)
{
    enum { SIZE = 64 << 20 };
    bench_start(INSPECTED);
    AUTO_FREE char *contents = mem_alloc(1, SIZE);
    struct executable *small = bench.caller.chain;
    struct executable large = bench_executable("/bin/tool", (struct str){contents, SIZE});
    bench.caller.chain = &large;
    struct stream *slow = bench_captured();
    bench.caller.chain = small;
    check_admitted();
    /* The small one finished first, so it is the one that was pinned. */
    bench_send(slow, GET);
    CHECK_CONTAINS(bench_rest(slow, STREAM_END), "SHA-256 mismatch");
    bench_stop();
}

TEST(a_raw_tunnel_carries_anything_until_its_rule_goes)
{
    bench_start(", protocol: tcp");
    struct stream *client = bench_explicit();
    bench_send(client, CONNECT "\x16\x03 early");
    struct stream *server = bench_accept();
    bench_expect(client, CONNECTED);
    bench_expect(server, "\x16\x03 early");
    bench_set_policy(", tls: skip");
    bench_pass(server, client, "still here");
    bench_set_policy(NULL);
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    CHECK_STR(bench_rest(server, STREAM_FAILED), "");
    bench_stop();
}

TEST(a_silent_tunnel_ends_when_its_rule_goes)
{
    bench_start("");
    struct stream *client = bench_explicit();
    bench_send(client, CONNECT);
    struct stream *server = bench_accept();
    bench_expect(client, CONNECTED);
    bench_set_policy(NULL);
    CHECK_STR(bench_rest(server, STREAM_FAILED), "");
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    bench_stop();
}

TEST(either_side_may_speak_first_on_a_plain_endpoint)
{
    bench_start("");
    struct stream *client = bench_captured();
    struct stream *server = bench_accept();
    bench_pass(server, client, "220 ready\r\n");
    test_transfer(client, server, 300000);

    client = bench_captured();
    bench_pass(client, bench_accept(), "PING");

    client = bench_tls_client(bench_captured(), DOOR, NULL);
    server = bench_tls_server(bench_accept(), DOOR);
    bench_pass(server, client, "* OK ready\r\n");
    bench_pass(client, server, "a LOGOUT\r\n");
    bench_stop();
}

TEST(another_application_protocol_passes_only_where_nothing_is_inspected)
{
    bench_start("");
    struct stream *client = bench_tls_client(bench_captured(), DOOR, "imap");
    struct stream *server = bench_tls_server(bench_accept(), DOOR);
    bench_pass(client, server, "a LOGOUT\r\n");
    CHECK_STR(stream_protocol(client), "imap");

    bench_set_policy(INSPECTED);
    client = bench_captured();
    bench_send(client, "SSH-2.0-x\r\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "unsupported_l7_protocol");
    bench_stop();
}

TEST(requests_inside_tls_must_name_the_tunnel)
{
    bench_start(INSPECTED);
    struct stream *client = bench_tls_client(bench_captured(), DOOR, "h2,http/1.1");
    bench_send(client, GET);
    struct stream *server = bench_tls_server(bench_accept(), DOOR);
    bench_expect(server, GET);
    bench_pass(server, client, "HTTP/1.1 204 No Content\r\n\r\n");
    CHECK_LOGGED("ALLOWED GET https://@/a");
    bench_send(client, "GET /a HTTP/1.1\r\nHost: other.test\r\n\r\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "request_authority_mismatch");

    client = bench_tls_client(bench_captured(), "other.test", NULL);
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    CHECK_LOGGED("the TLS server name (SNI) is other.test");
    bench_stop();
}

TEST(an_impostor_upstream_gets_nothing_and_the_client_is_told)
{
    bench_start("");
    struct stream *client = bench_tls_client(bench_captured(), DOOR, NULL);
    bench_send(client, GET);
    struct stream *server = bench_tls_server(bench_accept(), "other.test");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "upstream_unreachable");
    CHECK_STR(bench_rest(server, STREAM_FAILED), "");
    CHECK_LOGGED("NET:FAIL [LOW]");
    bench_stop();
}
