/* What a new policy does to requests that are under way. */
#include "tests/unit/check.h"
#include "tests/unit/proxy_support.h"

#include <stdio.h>

#define HALF_A_POST(path) "POST " path " HTTP/1.1\r\nHost: @\r\nContent-Length: 4\r\n\r\nda"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define MIDDLEWARE(hosts, more) \
    "network_middlewares: {m: {middleware: openshell/regex, endpoints: {include: ['" hosts \
    "']}" more "}}\n"

struct ends {
    struct stream *client, *server;
};

static struct ends begin(const char *request)
{
    struct ends ends = {.client = bench_captured()};
    bench_send(ends.client, request);
    ends.server = bench_accept();
    bench_expect(ends.server, request);
    return ends;
}

TEST(new_middleware_ends_an_upload_but_not_a_request_that_was_sent)
{
    bench_start(INSPECTED);
    struct ends sent = begin(HALF_A_POST("/a") "ta"), upload = begin(HALF_A_POST("/a"));
    bench_extend_policy(INSPECTED, MIDDLEWARE("other.test", ""));
    bench_extend_policy(INSPECTED, MIDDLEWARE(DOOR, ", on_error: fail_open"));
    bench_pass(upload.client, upload.server, "t");

    bench_extend_policy(INSPECTED, MIDDLEWARE(DOOR, ""));
    CHECK_LOGGED("middleware 'm' came into force");
    CHECK_CONTAINS(bench_rest(upload.client, STREAM_END), "middleware_required");
    bench_pass(sent.server, sent.client, OK);
    bench_stop();
}

/* The server never answers the handshake, so the request stays unsent. */
TEST(a_request_that_middleware_has_passed_ends_only_if_that_changes)
{
    bench_start(INSPECTED);
    bench_extend_policy(INSPECTED, MIDDLEWARE(DOOR, ""));
    struct stream *client = bench_explicit();
    bench_send(client, HALF_A_POST("https://@/a") "ta");
    bench_accept();
    bench_extend_policy(", access: read-write", MIDDLEWARE(DOOR, ""));
    CHECK(!str_contains(buf_str(&bench.log), STR("DENIED")));

    bench_extend_policy(INSPECTED, MIDDLEWARE(DOOR, ", order: 7"));
    CHECK_LOGGED("middleware 'm' came into force");
    CHECK_CONTAINS(bench_rest(client, STREAM_END), "middleware_required");
    bench_stop();
}

TEST(a_newly_inspected_path_ends_an_upload_to_another_spelling_of_it)
{
    bench_start(INSPECTED);
    struct ends spelt = begin(HALF_A_POST("/GraphQL")), other = begin(HALF_A_POST("/a"));
    struct ends bare = begin("GET /GraphQL HTTP/1.1\r\nHost: @\r\n\r\n");
    char endpoint[200];
    CHECK(snprintf(endpoint, sizeof endpoint,
                   "      - {host: " DOOR ", port: %u, path: /graphql, protocol: graphql, "
                   "access: read-only}\n",
                   bench.port) > 0);
    bench_extend_policy(INSPECTED, endpoint);
    CHECK_LOGGED("may take this path for '/graphql'");
    CHECK_CONTAINS(bench_rest(spelt.client, STREAM_END), "unsupported_l7_protocol");
    bench_pass(other.client, other.server, "ta");
    bench_pass(bare.server, bare.client, OK);
    bench_stop();
}
