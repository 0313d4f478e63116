#include "base/event.h"
#include "base/ocsf.h"
#include "tests/unit/check.h"

static struct str shorthand(struct event event)
{
    static struct buf out;
    out.len = 0;
    event_format(&event, &out);
    return buf_str(&out);
}

TEST(a_denied_connection)
{
    struct event event = {.class = EVENT_NET,
                          .activity = STR("OPEN"),
                          .severity = SEVERITY_MEDIUM,
                          .action = ACTION_DENIED,
                          .binary = STR("/usr/bin/curl"),
                          .pid = 64,
                          .host = STR("2001:db8::1"),
                          .port = 443,
                          .engine = STR("opa"),
                          .reason = STR("no rule")};
    CHECK_STR(shorthand(event), "NET:OPEN [MED] DENIED /usr/bin/curl(64) -> [2001:db8::1]:443 "
                                "[policy:- engine:opa] [reason:no rule]");
}

TEST(a_url_shows_its_port_unless_the_scheme_implies_it)
{
    struct event event = {.class = EVENT_HTTP,
                          .activity = STR("GET"),
                          .action = ACTION_ALLOWED,
                          .scheme = STR("https"),
                          .host = STR("a.example"),
                          .port = 443,
                          .path = STR("/zen"),
                          .policy = STR("api"),
                          .engine = STR("l7")};
    CHECK_STR(shorthand(event),
              "HTTP:GET [INFO] ALLOWED GET https://a.example/zen [policy:api engine:l7]");
    event.scheme = STR("http");
    CHECK_CONTAINS(shorthand(event), " http://a.example:443/zen ");
}

TEST(a_file_name_cannot_forge_a_field_or_a_line)
{
    struct event event = {.class = EVENT_PROC,
                          .activity = STR("TERMINATE"),
                          .binary = STR("x(1) [exit:0]\n\x1b"),
                          .pid = 9,
                          .exited = true,
                          .exit_code = 3};
    CHECK_STR(shorthand(event),
              "PROC:TERMINATE [INFO] x(1)\\u{20}\\[exit:0\\]\\u{a}\\u{1b}(9) [exit:3]");
}

static struct str request_record(const char *method, const char *path)
{
    static struct buf out;
    out.len = 0;
    struct event event = {
        .class = EVENT_HTTP, .activity = str_from(method), .path = str_from(path)};
    ocsf_write(&out, &event, &(struct log_stamp){.sandbox_id = "id", .sandbox_name = "demo"});
    return buf_str(&out);
}

TEST(a_record_keeps_to_the_schemas_methods_and_urls)
{
    CHECK_CONTAINS(request_record("GET", "/a"), "\"activity_id\":3,\"activity_name\":\"Get\"");
    CHECK_CONTAINS(request_record("GET", "/a"), "{\"http_method\":\"GET\",\"url\":");
    CHECK_CONTAINS(request_record("GET", ""), "{\"http_method\":\"GET\"}");
    CHECK_CONTAINS(request_record("PURGE", "/a"), "\"activity_id\":99,\"activity_name\":\"PURGE\"");
    CHECK(!str_contains(request_record("PURGE", "/a"), STR("http_method")));
    CHECK(!str_contains(request_record("get", "/a"), STR("http_method")));
}

TEST(a_record_names_the_sandbox_where_the_schema_has_containers)
{
    CHECK_CONTAINS(request_record("GET", "/a"),
                   "\"device\":{\"container\":{\"uid\":\"id\",\"name\":\"demo\"}");
}
