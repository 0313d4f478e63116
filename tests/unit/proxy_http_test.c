#include "proxy/client.h"
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#define GET "GET /a HTTP/1.1\r\nHost: @\r\n\r\n"
#define POST "POST /a HTTP/1.1\r\nHost: @\r\nContent-Length: 4\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

static struct stream *client, *server;

/* A new client's request reaches the server, unchanged, on a new connection. */
static void begin(const char *request)
{
    client = bench_captured();
    bench_send(client, request);
    server = bench_accept();
    bench_expect(server, request);
}

TEST(an_absolute_url_goes_upstream_as_it_was_judged)
{
    bench_start(", access: read-only");
    client = bench_explicit();
    bench_send(client,
               "GET http://@/x/../a?key=1 HTTP/1.1\r\nProxy-Connection: keep-alive\r\n\r\n");
    server = bench_accept();
    bench_expect(server, "GET /a?key=1 HTTP/1.1\r\nHost: @\r\n\r\n");
    bench_pass(server, client, OK);
    CHECK_STR(buf_str(&bench.log),
              bench_text("NET:OPEN [INFO] ALLOWED /bin/tool(7) -> @ [policy:local engine:opa]\n"
                         "HTTP:GET [INFO] ALLOWED GET http://@/a [policy:local engine:l7]\n"));

    bench_send(client, "GET http://other.test/ HTTP/1.1\r\n\r\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "CONNECT other.test:80 not permitted by policy");
    bench_stop();
}

TEST(a_denial_reaches_a_client_that_is_still_uploading)
{
    static char megabyte[1 << 20];
    bench_start(", access: read-only");
    client = bench_captured();
    bench_send(client, "POST /a?key=1 HTTP/1.1\r\nHost: @\r\nContent-Length: 8388608\r\n\r\n");
    for (int i = 0; i < 8; i++)
        stream_write(client, (struct str){megabyte, sizeof megabyte});
    RUN_UNTIL(!stream_congested(client));
    struct str answer = bench_rest(client, STREAM_END);
    CHECK_CONTAINS(answer, "HTTP/1.1 403 Forbidden\r\n");
    CHECK_CONTAINS(answer, "X-OpenShell-Policy: local\r\n");
    CHECK_CONTAINS(answer, "\"rule_missing\":{\"type\":\"rest_allow\",\"layer\":\"l7\"");
    CHECK_LOGGED("HTTP:POST [MED] DENIED POST http://@/a [policy:local engine:l7]");
    CHECK(!str_contains(buf_str(&bench.log), STR("key")));
    bench_stop();
}

TEST(pipelined_requests_are_judged_one_by_one)
{
    bench_start(", access: read-only");
    client = bench_captured();
    bench_send(client, GET "HEAD /b HTTP/1.1\r\nHost: @\r\n\r\n" POST "data");
    server = bench_accept();
    bench_expect(server, GET);
    bench_pass(server, client, OK);
    bench_expect(server, "HEAD /b HTTP/1.1\r\nHost: @\r\n\r\n");
    bench_pass(server, client, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "POST /a not permitted by policy");
    bench_stop();
}

TEST(interim_responses_and_trailers_pass)
{
    bench_start(INSPECTED);
    begin("PUT /a HTTP/1.1\r\nHost: @\r\nExpect: 100-continue\r\n"
          "Transfer-Encoding: chunked\r\n\r\n");
    bench_pass(server, client, "HTTP/1.1 100 Continue\r\n\r\n");
    bench_pass(client, server, "4\r\ndata\r\n0\r\nSum: 1\r\n\r\n");
    bench_pass(server, client, "HTTP/1.1 103 Early Hints\r\nLink: </s>\r\n\r\n" CHUNKED);
    bench_pass(server, client, "1\r\na\r\n");
    bench_pass(server, client, "0\r\nSum: 2\r\n\r\n");
    bench_stop();
}

TEST(a_close_delimited_body_ends_as_it_did_upstream)
{
    static const char response[] = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nabc";
    bench_start(INSPECTED);
    begin(GET);
    bench_send(server, "HTTP/1.0 200 OK\r\n\r\nabc");
    bench_close(server);
    CHECK_STR(bench_rest(client, STREAM_END), response);

    client = bench_tls_client(bench_captured(), DOOR, NULL);
    bench_send(client, GET);
    server = bench_tls_server(bench_accept(), DOOR);
    bench_expect(server, GET);
    bench_send(server, response);
    stream_cut(server);
    CHECK_STR(bench_rest(client, STREAM_CUT), response);

    begin(GET);
    bench_pass(server, client, response);
    bench_abort(server);
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    CHECK_LOGGED("was lost in the middle of a response");
    bench_stop();
}

TEST(an_old_client_gets_no_chunks)
{
    bench_start(INSPECTED);
    client = bench_captured();
    bench_send(client, "GET /a HTTP/1.0\r\n\r\n");
    server = bench_accept();
    bench_expect(server, GET);
    bench_send(server, "HTTP/1.1 100 Continue\r\n\r\n" CHUNKED "2\r\nok\r\n0\r\n\r\n");
    CHECK_STR(bench_rest(client, STREAM_END), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok");
    bench_stop();
}

TEST(an_old_client_of_the_proxy_itself_is_not_kept_alive)
{
    bench_start(INSPECTED);
    client = bench_explicit();
    bench_send(client, "GET http://@/a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    server = bench_accept();
    bench_expect(server, GET);
    bench_send(server, OK);
    bench_expect(client, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok");
    bench_stop();
}

TEST(an_early_response_passes_and_the_upload_goes_on)
{
    bench_start(INSPECTED);
    begin(POST "da");
    bench_pass(server, client, OK);
    bench_pass(client, server, "ta");

    begin(POST "da");
    bench_send(server, "HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n");
    CHECK_STR(bench_rest(client, STREAM_END),
              "HTTP/1.1 413 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    bench_stop();
}

TEST(a_body_on_get_is_the_last_thing_the_server_reads)
{
    bench_start(", access: read-only");
    client = bench_captured();
    bench_send(client, "GET /a HTTP/1.1\r\nHost: @\r\nContent-Length: 4\r\n\r\ndata");
    bench_expect(
        bench_accept(),
        "GET /a HTTP/1.1\r\nHost: @\r\nContent-Length: 4\r\nConnection: close\r\n\r\ndata");
    bench_stop();
}

TEST(a_bad_chunk_never_completes_the_request)
{
    bench_start(INSPECTED);
    begin("PUT /a HTTP/1.1\r\nHost: @\r\nTransfer-Encoding: chunked\r\n\r\n");
    bench_send(client, "0\n\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "HTTP/1.1 400 ");
    CHECK_STR(bench_rest(server, STREAM_FAILED), "");
    bench_stop();
}

static void leave_in_pool(const char *request)
{
    begin(request);
    bench_pass(server, client, OK);
    stream_shutdown(client);
    CHECK_STR(bench_rest(client, STREAM_END), "");
    client = bench_captured();
}

TEST(a_stale_connection_is_retried_only_when_that_is_safe)
{
    bench_start(INSPECTED);
    leave_in_pool(GET);
    bench_pass(client, server, GET);
    bench_close(server);
    server = bench_accept();
    bench_expect(server, GET);
    bench_pass(server, client, OK);

    bench_pass(client, server, POST "data");
    bench_close(server);
    CHECK_STR(bench_rest(client, STREAM_END), "");
    CHECK_LOGGED("gave no response");
    bench_stop();
}

#define CALL_HEAD \
    "POST /a HTTP/1.1\r\nHost: @\r\nContent-Type: application/json\r\nContent-Length: 30\r\n\r\n"
#define CALL_BODY "{\"jsonrpc\":\"2.0\",\"method\":\"m\"}"

TEST(a_held_request_avoids_the_connection_that_its_server_gave_up_meanwhile)
{
    bench_start(", protocol: json-rpc, rules: [{allow: {method: m}}]");
    begin(CALL_HEAD CALL_BODY);
    bench_pass(server, client, OK);
    const struct client *inside = LIST_ITEM(bench.proxy->clients.first, struct client, link);
    bench_send(client, CALL_HEAD);
    RUN_UNTIL(inside->state == CLIENT_INSPECTING);
    bench_send(server, "HTTP/1.1 408 Idle\r\n\r\n");
    RUN_UNTIL(!inside->upstream || !upstream_is_quiet(inside->upstream));

    bench_send(client, CALL_BODY);
    CHECK_STR(bench_rest(server, STREAM_END), "");
    server = bench_accept();
    bench_expect(server, CALL_HEAD CALL_BODY);
    bench_pass(server, client, OK);
    bench_stop();
}

TEST(a_side_that_only_writes_learns_that_the_other_is_lost)
{
    bench_start(INSPECTED);
    for (int client_is_lost = 0; client_is_lost < 2; client_is_lost++) {
        begin("PUT /a HTTP/1.1\r\nHost: @\r\nContent-Length: 4000000000\r\n\r\n");
        bench_pass(server, client, "HTTP/1.1 200 OK\r\nContent-Length: 4000000000\r\n\r\n");
        test_fill_buffers(client, STR(""));
        test_fill_buffers(server, STR(""));
        bench_abort(client_is_lost ? client : server);
        bench_await_idleness();
        RUN_UNTIL(stream_error(client_is_lost ? server : client));
    }
    bench_stop();
}

TEST(a_signed_in_connection_is_not_shared)
{
    bench_start(INSPECTED);
    leave_in_pool("GET /a HTTP/1.1\r\nHost: @\r\nAuthorization: NTLM eA==\r\n\r\n");
    CHECK_STR(bench_rest(server, STREAM_END), "");
    bench_stop();
}

TEST(the_server_learns_that_the_client_has_left)
{
    bench_start(INSPECTED);
    begin(GET);
    bench_pass(server, client, CHUNKED);
    bench_abort(client);
    CHECK_STR(bench_rest(server, STREAM_END), "");
    bench_stop();
}

TEST(what_a_client_wrote_before_it_left_is_delivered)
{
    bench_start(INSPECTED);
    client = bench_captured();
    bench_send(client, POST "data");
    bench_abort(client);
    CHECK(proxy_is_delivering(bench.proxy));
    RUN_UNTIL(!proxy_is_delivering(bench.proxy));
    CHECK_LOGGED("HTTP:POST [INFO] ALLOWED");
    bench_expect(bench_accept(), POST "data");
    bench_stop();
}

TEST(an_upgrade_is_relayed_only_where_nothing_is_inspected)
{
    static const char upgrade[] =
        "GET /a HTTP/1.1\r\nHost: @\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
    bench_start("");
    begin(upgrade);
    bench_pass(server, client,
               "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n\x81hello");
    bench_pass(client, server, "\x81hi");

    bench_set_policy(INSPECTED);
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    bench_set_policy(", protocol: rest, access: read-only");
    client = bench_captured();
    bench_send(client, upgrade);
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "an upgrade to 'websocket'");
    bench_stop();
}

TEST(a_server_cannot_switch_protocols_unasked)
{
    bench_start(INSPECTED);
    begin(GET);
    bench_send(server, "HTTP/1.1 101 Go\r\nUpgrade: x\r\nConnection: Upgrade\r\n\r\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "HTTP/1.1 502 ");
    bench_stop();
}

TEST(a_faulty_websocket_handshake_is_not_mended)
{
    bench_start("");
    begin("GET /a HTTP/1.1\r\nHost: @\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
    bench_send(server, "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "lacks 'Connection: Upgrade'");
    bench_stop();
}

TEST(only_an_unfinished_head_is_timed)
{
    bench_start(INSPECTED);
    begin(GET);
    test_expire_timers();
    bench_pass(server, client, CHUNKED);
    test_expire_timers();
    bench_pass(server, client, "0\r\n\r\n");
    test_expire_timers();
    bench_send(client, GET "GET /slow");
    bench_expect(server, GET);
    bench_pass(server, client, OK);
    test_expire_timers();
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "HTTP/1.1 408 ");
    bench_stop();
}

TEST(a_server_that_stalls_its_handshake_is_given_up)
{
    bench_start(INSPECTED);
    client = bench_explicit();
    bench_send(client, "GET https://@/a HTTP/1.1\r\n\r\n");
    bench_expect(bench_accept(), "\x16");
    test_expire_timers();
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "the TLS handshake timed out");
    bench_stop();
}

TEST(a_new_policy_ends_only_what_lost_permission)
{
    bench_start(INSPECTED);
    begin(GET);
    struct stream *reader = client, *reader_server = server;
    bench_pass(server, client, CHUNKED);
    begin(POST "data");
    bench_pass(server, client, CHUNKED);

    bench_set_policy(", access: read-only");
    CHECK_STR(bench_rest(client, STREAM_FAILED), "");
    bench_pass(reader_server, reader, "1\r\na\r\n0\r\n\r\n");

    bench_set_policy(NULL);
    bench_set_policy(", access: read-only");
    bench_pass(reader, reader_server, GET);
    bench_pass(reader_server, reader, OK);
    bench_set_policy(NULL);
    bench_send(reader, GET);
    CHECK_CONTAINS(bench_rest(reader, STREAM_END), "\"error\":\"policy_denied\"");
    bench_stop();
}
