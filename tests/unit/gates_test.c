#include "tests/unit/policy_support.h"

#define AT_H(fields) WITH_ENDPOINTS("{host: h, port: 1, " fields "}")

static const struct gates *gates;
static struct gate_call call;
static struct err why;

/* `chain` is space-separated. */
static struct connect_verdict connect_as(const char *chain, const char *authority)
{
    static struct str members[8];
    static struct host host;
    call = (struct gate_call){members, 0, &host, 0};
    for (struct str rest = str_from(chain); str_next(&rest, ' ', &members[call.chain_length]);)
        call.chain_length++;
    CHECK(host_parse_authority(str_from(authority), 0, &host, &call.port, &why));
    struct connect_verdict verdict = gate_connect(gates, &call);
    gate_connect_why(&call, &verdict, &why);
    return verdict;
}

static enum reach_reason reach(const char *authority, const char *resolved)
{
    struct connect_verdict allowed = connect_as("/bin/c", authority);
    CHECK_INT(allowed.reason, CONNECT_ALLOWED);
    struct address address;
    CHECK(address_parse(str_from(resolved), &address));
    struct reach_verdict verdict =
        gate_address(&call, &allowed, &address, !strcmp(resolved, "9.9.9.9"));
    gate_reach_why(&call, &verdict, &why);
    return verdict.reason;
}

static struct request_verdict request(const char *method, const char *text)
{
    static struct target_space space;
    struct target target;
    CHECK(target_parse(str_from(text), &space, &target, &why));
    struct request_verdict verdict = gate_request(gates, &call, str_from(method), &target);
    gate_request_why(str_from(method), &target, &verdict, &why);
    return verdict;
}

static void open_h(const char *policy)
{
    gates = compiled(policy);
    CHECK_INT(connect_as("/bin/c", "h:1").mode, GATE_INSPECT);
}

TEST(a_denial_tells_host_from_port_from_binary)
{
    gates =
        compiled("network_policies:\n"
                 "  a: {endpoints: [{host: a.test, port: 1}], binaries: [path: /bin/a]}\n"
                 "  b: {endpoints: [{host: B.test., ports: [1, 2]}], binaries: [path: /bin/b]}\n"
                 "  c: {endpoints: [{host: c.test, port: 1}], binaries: []}\n");
    CHECK_INT(connect_as("/bin/b", "b.TEST:2").reason, CONNECT_ALLOWED);
    CHECK_INT(connect_as("/bin/a", "x.a.test:1").reason, CONNECT_NO_HOST);
    CHECK_CONTAINS(why.text, "host x.a.test is not in the policy");
    CHECK_INT(connect_as("/bin/a", "a.test:2").reason, CONNECT_NO_PORT);
    CHECK_CONTAINS(why.text, "port 2");
    CHECK_INT(connect_as("/bin/a", "b.test:1").reason, CONNECT_NO_BINARY);
    CHECK_STR(why.text, "binary /bin/a is not allowed to reach b.test:1; add it to rule 'b'");
    CHECK_INT(request("GET", "/").reason, REQUEST_NO_CONNECTION);
    CHECK_INT(connect_as("/bin/a", "c.test:1").reason, CONNECT_NO_BINARY);
    CHECK_INT(connect_as("", "a.test:1").reason, CONNECT_NO_BINARY);
}

TEST(a_denial_does_not_advise_editing_a_providers_rule)
{
    const struct policy *policy;
    CHECK(policy_parse_effective(
        "p.yaml",
        STR("network_policies:\n"
            "  _provider_a: {endpoints: [{host: a.test, port: 1}], binaries: [path: /bin/a]}\n"),
        &policy, &why));
    struct gates *own = gates_compile(policy, NULL, 0);
    gates = own;
    CHECK_INT(connect_as("/bin/b", "a.test:1").reason, CONNECT_NO_BINARY);
    CHECK_CONTAINS(why.text, "a rule of your own, or to the profile behind '_provider_a'");
    CHECK_INT(connect_as("/bin/a", "a.test:2").reason, CONNECT_NO_PORT);
    CHECK_CONTAINS(why.text, "a rule of your own");
    gates_release(own);
    policy_release(policy);
}

TEST(ancestors_match_and_the_smallest_key_is_named)
{
    gates = compiled("network_policies:\n"
                     "  z: {endpoints: [{host: a.b.c, port: 1}], binaries: [path: /bin/c]}\n"
                     "  m: {endpoints: [{host: '*.b.c', port: 1}], binaries: [path: /opt/**]}\n");
    struct connect_verdict verdict = connect_as("/bin/c /bin/sh /opt/x/agent", "a.b.c:1");
    CHECK_STR(verdict.rule->key, "m");
    CHECK_INT(verdict.matched, 5);
    CHECK_INT(verdict.mode, GATE_TERMINATE);
    CHECK(request("DELETE", "/a%2Fb").pass);
}

TEST(an_alias_adds_a_target)
{
    AUTO_ARENA struct arena arena = {0};
    const struct policy *policy = loaded("network_policies: {r: {endpoints: [{host: h, port: 1}], "
                                         "binaries: [path: /py, path: /x*, path: /py]}}");
    struct texts literals = policy_literal_binaries(policy, &arena);
    CHECK_INT(literals.count, 1);
    struct gates *own =
        gates_compile(policy, &(struct gates_alias){literals.items[0], STR("/py3.*")}, 1);
    gates = own;
    (void)loaded("version: 1"); /* the gates keep their policy alive */
    CHECK_INT(connect_as("/py3.*", "h:1").reason, CONNECT_ALLOWED);
    CHECK_INT(connect_as("/py", "h:1").reason, CONNECT_ALLOWED);
    CHECK_INT(connect_as("/py3.1", "h:1").reason, CONNECT_NO_BINARY);
    gates_release(own);
}

TEST(skip_and_tcp_are_raw)
{
    gates = compiled(WITH_ENDPOINTS(
        "{host: a, port: 1, tls: skip, access: full}, {host: b, port: 1, protocol: tcp}"));
    CHECK_INT(connect_as("/bin/c", "a:1").mode, GATE_RAW);
    CHECK_INT(connect_as("/bin/c", "b:1").mode, GATE_RAW);
}

TEST(how_a_host_is_written_decides_its_addresses)
{
    gates = compiled(
        WITH_ENDPOINTS("{host: exact, ports: [1, 6443]}, {host: '*.*.*.*', ports: [1, 6443]},"
                       "{host: 10.0.0.1, port: 1}, {host: 127.0.0.1, port: 1},"
                       "{host: draft, ports: [1, 6443], public_only: true},"
                       "{port: 2, allowed_ips: [10.0.0.0/8, 96.0.0.0/4]},"
                       "{host: wide, port: 3, allowed_ips: [0.0.0.0/0]},"
                       "{host: image, port: 4, allowed_ips: [10.0.0.0/8], public_only: true}"));
    static const struct {
        const char *authority, *address;
        enum reach_reason reason;
    } cases[] = {
        {"exact:1", "10.0.0.1", REACH_ALLOWED},
        {"exact:1", "9.9.9.9", REACH_ALLOWED},
        {"exact:1", "::ffff:127.0.0.1", REACH_CLOSED},
        {"exact:1", "169.254.169.254", REACH_CLOSED},
        {"exact:6443", "8.8.8.8", REACH_CONTROL_PORT},
        {"a.b.c.d:6443", "8.8.8.8", REACH_ALLOWED},
        {"a.b.c.d:1", "10.0.0.1", REACH_PRIVATE},
        {"a.b.c.d:1", "9.9.9.9", REACH_PRIVATE}, /* the host's own */
        {"10.0.0.1:1", "10.0.0.1", REACH_ALLOWED},
        {"127.0.0.1:1", "127.0.0.1", REACH_CLOSED},
        {"draft:6443", "8.8.8.8", REACH_ALLOWED},
        {"draft:1", "10.0.0.1", REACH_PRIVATE},
        {"any:2", "10.0.0.1", REACH_ALLOWED},
        {"any:2", "8.8.8.8", REACH_NOT_LISTED},
        {"any:2", "100.100.100.200", REACH_CLOSED},
        {"wide:3", "8.8.8.8", REACH_BAD_RANGE},
        {"image:4", "10.0.0.1", REACH_PRIVATE},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (reach(cases[i].authority, cases[i].address) != cases[i].reason)
            FAIL("%s at %s: %s", cases[i].authority, cases[i].address, why.text);
    CHECK_INT(connect_as("/bin/c", "8.8.8.8:1").reason, CONNECT_NO_HOST);
}

TEST(only_a_hand_written_name_opens_the_door)
{
    gates = compiled(
        WITH_ENDPOINTS("{host: host.docker.internal, ports: [1, 2379], allowed_ips: [10.0.0.0/8]},"
                       "{host: '*.docker.internal', port: 2}, {port: 3, allowed_ips: [10.0.0.0/8]},"
                       "{host: host.docker.internal, port: 4, public_only: true}"));
    CHECK(connect_as("/bin/c", "host.docker.internal:1").door);
    CHECK_INT(reach("host.docker.internal:1", "127.0.0.1"), REACH_ALLOWED);
    CHECK_INT(reach("host.docker.internal:1", "::1"), REACH_ALLOWED);
    CHECK_INT(reach("host.docker.internal:1", "10.0.0.1"), REACH_CLOSED);
    CHECK_INT(reach("host.docker.internal:2379", "127.0.0.1"), REACH_CONTROL_PORT);
    CHECK_INT(reach("host.docker.internal:2", "127.0.0.1"), REACH_DOOR_SHUT);
    CHECK_INT(reach("host.docker.internal:3", "10.0.0.1"), REACH_DOOR_SHUT);
    CHECK_INT(reach("host.docker.internal:4", "127.0.0.1"), REACH_DOOR_SHUT);
    gates = compiled("network_policies: {r: {public_only: true, binaries: [path: /bin/c],"
                     " endpoints: [{host: host.openshell.internal, port: 1}]}}");
    CHECK_INT(reach("host.openshell.internal:1", "127.0.0.1"), REACH_DOOR_SHUT);
}

TEST(access_levels_and_audit)
{
    open_h(AT_H("access: read-only"));
    CHECK(request("GET", "/").pass && request("HEAD", "/a").pass && request("OPTIONS", "/").pass);
    CHECK(!request("POST", "/x?secret").pass);
    CHECK_STR(why.text, "POST /x not permitted by policy");
    open_h(AT_H("access: read-write"));
    CHECK(request("PATCH", "/").pass && !request("DELETE", "/").pass);
    open_h(AT_H("rules: []"));
    CHECK(!request("GET", "/").pass);
    open_h(AT_H("access: read-only, enforcement: audit, path: /v1/**"));
    struct request_verdict audited = request("POST", "/v1/x");
    CHECK(audited.pass && audited.reason == REQUEST_NOT_ALLOWED);
    CHECK(!request("GET", "/v2").pass);
}

TEST(deny_rules_work_across_the_rules_whose_binaries_match)
{
    open_h(
        "network_policies:\n"
        "  a: {binaries: [path: /bin/*], endpoints: [{host: h, port: 1, access: full}]}\n"
        "  b: {binaries: [path: /bin/c], endpoints: [{host: h, port: 1, access: read-only,\n"
        "      deny_rules: [{method: get, path: /admin/**}, {path: /%40x}, {method: PURGE}]}]}\n");
    CHECK_STR(request("DELETE", "/admin/x").rule->key, "a");
    struct request_verdict denied = request("HEAD", "/x/../%61dmin//y");
    CHECK(!denied.pass && denied.matcher->at.line == 4);
    CHECK_STR(denied.rule->key, "b");
    CHECK_STR(why.text, "HEAD /admin/y blocked by deny rule");
    CHECK(!request("PUT", "/@x").pass && !request("PURGE", "/any").pass);
    connect_as("/bin/other", "h:1");
    CHECK(request("GET", "/admin/x").pass);
}

TEST(selectors_choose_options_and_bare_endpoints_add_nothing)
{
    open_h(WITH_ENDPOINTS(
        "{host: h, port: 1}, {host: h, port: 1, path: /v1/**, access: read-only},"
        "{host: h, port: 1, path: /v1/beta/**, access: read-only, enforcement: audit},"
        "{host: h, port: 1, path: /v1/g, access: full, protocol: graphql}"));
    CHECK(request("GET", "/v1/a").pass && !request("PUT", "/v1/a").pass);
    CHECK(request("PUT", "/v1/beta/a").pass);
    CHECK_INT(request("GET", "/v1").reason, REQUEST_NOT_ALLOWED);
    CHECK_INT(request("GET", "/v2").reason, REQUEST_NO_SELECTOR);
    CHECK_INT(request("GET", "/v1/g").reason, REQUEST_UNSUPPORTED);
}

TEST(query_matchers)
{
    open_h(AT_H("rules: [allow: {method: '*', path: /a, query: {k: {any: [x*, y]}}},"
                "        allow: {method: GET, path: /d}],"
                "deny_rules: [{path: /d, query: {force: 'tr*'}}]"));
    CHECK(request("PUT", "/a?k=x1&other=1&%6b=y").pass);
    CHECK(!request("PUT", "/a").pass && !request("PUT", "/a?k=y&k=z").pass);
    CHECK(!request("PUT", "/a?k=x.1").pass && !request("PUT", "/a?k=y&%zz").pass);
    CHECK(request("GET", "/d").pass && request("GET", "/d?force=no").pass);
    CHECK(!request("GET", "/d?force=no&force=tru%65").pass && !request("GET", "/d?%ff").pass);
}

TEST(an_encoded_separator_needs_both_readings)
{
    open_h(AT_H("access: read-only, deny_rules: [path: /admin/**]"));
    CHECK(request("GET", "/@scope%2fname").pass);
    CHECK(request("GET", "/admin%2Fx").by_decoded_path);
    CHECK_STR(why.text, "GET /admin%2Fx blocked by deny rule, as a server may read it as /admin/x");
    CHECK(!request("GET", "/admin%3B/x").pass && !request("GET", "/admin%5Cx").pass);
    open_h(AT_H("rules: [allow: {method: GET, path: /p/*}, allow: {method: GET, path: /q/*/*}]"));
    CHECK(!request("GET", "/p/a%2Fb").pass && !request("GET", "/q/a%2Fb").pass);
    open_h(AT_H("rules: [allow: {method: GET, path: /p/*}], allow_encoded_slash: true"));
    CHECK(request("GET", "/p/a%2Fb").pass && !request("GET", "/p/a%5Cb").pass);
}

TEST(malformed_globs_fail_closed)
{
    open_h(AT_H(
        "rules: [allow: {method: GET, path: '/['}, allow: {method: GET}, allow: {path: /**}]"));
    CHECK(!request("GET", "/[").pass && !request("GET", "/").pass);
    open_h(AT_H("access: full, deny_rules: [{method: PUT, path: '/{a'}]"));
    CHECK(request("GET", "/x").pass && !request("PUT", "/x").pass);
}

/* In turn, rules differ by host, by wildcard, by binary and by path alone. */
TEST(ten_thousand_rules_each_decide_their_own_calls)
{
    AUTO_BUF struct buf text = {0};
    AUTO_ARENA struct arena arena = {0};
    buf_add(&text, STR("network_policies:\n"));
    for (int i = 0; i < 10000; i++) {
        int own[4] = {0};
        own[i % 4] = i + 1;
        buf_printf(&text,
                   " r%d: {binaries: [path: /b%d], endpoints: [{host: '%s.h%d.t', port: 1, "
                   "rules: [allow: {method: GET, path: /%d/*}]}]}\n",
                   i, own[2], own[1] ? "*" : "a", own[0] + own[1], own[3]);
    }
    gates = compiled(buf_cstr(&text));
    for (int i = 0; i < 10000; i += 7) {
        int own[4] = {0};
        own[i % 4] = i + 1;
        connect_as(arena_printf(&arena, "/b%d", own[2]),
                   arena_printf(&arena, "a.h%d.t:1", own[0] + own[1]));
        struct request_verdict verdict = request("GET", arena_printf(&arena, "/%d/x", own[3]));
        CHECK(verdict.pass && !request("GET", "/-1/x").pass);
        CHECK_STR(verdict.rule->key, arena_printf(&arena, "r%d", i));
    }
}

TEST(any_public_keeps_the_floor_and_yields_to_other_rules)
{
    gates = compiled("network_policies:\n"
                     "  a: {endpoints: [any_public: true], binaries: [path: /bin/c]}\n"
                     "  b: {endpoints: [{host: h, port: 1}], binaries: [path: /bin/b]}\n");
    CHECK_INT(reach("x.test:22", "8.8.8.8"), REACH_ALLOWED);
    CHECK_INT(reach("8.8.8.8:53", "8.8.8.8"), REACH_ALLOWED);
    CHECK_INT(reach("h:2", "8.8.8.8"), REACH_ALLOWED);
    CHECK_INT(reach("x.test:1", "10.0.0.1"), REACH_PRIVATE);
    CHECK_INT(reach("10.0.0.1:1", "10.0.0.1"), REACH_PRIVATE);
    CHECK_INT(reach("x.test:1", "9.9.9.9"), REACH_PRIVATE);
    CHECK_INT(reach("x.test:1", "127.0.0.1"), REACH_CLOSED);
    CHECK_INT(reach("x.test:80", "169.254.169.254"), REACH_CLOSED);
    CHECK_INT(reach("x.test:6443", "8.8.8.8"), REACH_CONTROL_PORT);
    CHECK_INT(reach("host.openshell.internal:1", "127.0.0.1"), REACH_DOOR_SHUT);
    CHECK_INT(connect_as("/bin/c", "h:1").reason, CONNECT_NO_BINARY);
    CHECK_INT(connect_as("/bin/b", "x.test:1").reason, CONNECT_NO_BINARY);
}

/* As the DNS of some VPNs does, for every name. */
TEST(made_up_addresses_need_an_exact_name_or_a_trusted_range)
{
    const char *text = WITH_ENDPOINTS("{host: h, port: 1}, {host: '*.b.c', port: 1}");
    gates = compiled(text);
    CHECK_INT(reach("h:1", "198.18.0.5"), REACH_ALLOWED);
    CHECK_INT(reach("a.b.c:1", "198.18.0.5"), REACH_PRIVATE);
    CHECK_CONTAINS(why.text, "trusted_private_ranges");

    struct gates *trusting = gates_compile_under(
        loaded(text), &(struct gates_conditions){.trusted_ranges = STR("198.18.0.0/15")});
    gates = trusting;
    CHECK_INT(reach("a.b.c:1", "198.18.0.5"), REACH_ALLOWED);
    CHECK_INT(reach("a.b.c:1", "10.0.0.5"), REACH_PRIVATE);
    gates_release(trusting);
}

TEST(any_port_opens_neither_the_door_nor_a_way_round_the_rules)
{
    gates = compiled(WITH_ENDPOINTS("{host: '**.a.test', any_port: true, allow_private: true},"
                                    "{host: x.a.test, port: 1, access: read-only},"
                                    "{host: host.docker.internal, any_port: true}"));
    CHECK_INT(reach("y.a.test:65535", "10.0.0.1"), REACH_ALLOWED);
    CHECK_INT(reach("y.a.test:6443", "10.0.0.1"), REACH_CONTROL_PORT);
    CHECK_INT(reach("host.docker.internal:1", "127.0.0.1"), REACH_DOOR_SHUT);
    CHECK_INT(connect_as("/bin/c", "x.a.test:1").mode, GATE_INSPECT);
    CHECK(!request("POST", "/").pass);

    const struct policy *policy;
    CHECK(!policy_parse("p",
                        STR(WITH_ENDPOINTS("{host: h, any_port: true, tls: skip},"
                                           "{host: h, port: 7, access: read-only}")),
                        &policy, &why));
    CHECK_CONTAINS(why.text, "on port 7, but differ in 'tls'");
}

#define OVERRIDDEN(section) \
    "network_policies: {r: {binaries: [path: /bin/c], endpoints: [" \
    "{host: '**.a.test', any_port: true, allow_private: true}, {host: 10.0.0.1, port: 1}]}}\n" \
    "network_overrides: " section

TEST(a_denied_host_or_address_beats_every_rule)
{
    gates = compiled(OVERRIDDEN(
        "{deny: [{host: '*.X.a.test', reason: not there}, {host: '*', port: 22},"
        " {host: 8.8.4.4, port: 2}, {host: 'api*', unless: [{host: api1.a.test}]}],"
        " deny_addresses: [10.0.0.0/8], deny_own_addresses: true, tls_skip: [raw.a.test]}"));
    CHECK_INT(connect_as("/bin/c", "deep.er.x.a.test:1").reason, CONNECT_DENIED);
    CHECK_CONTAINS(why.text, "not there");
    CHECK_INT(connect_as("/bin/c", "unlisted.test:22").reason, CONNECT_DENIED);
    CHECK_INT(connect_as("/bin/c", "api2.a.test:1").reason, CONNECT_DENIED);
    CHECK_INT(connect_as("/bin/c", "api1.a.test:1").mode, GATE_TERMINATE);
    CHECK_INT(connect_as("/bin/c", "raw.a.test:1").mode, GATE_RAW);
    CHECK_INT(reach("x.a.test:1", "8.8.4.4"), REACH_ALLOWED);
    CHECK_INT(reach("x.a.test:2", "8.8.4.4"), REACH_DENIED);
    CHECK_INT(reach("x.a.test:2", "64:ff9b::808:404"), REACH_DENIED);
    CHECK_INT(reach("x.a.test:1", "10.0.0.1"), REACH_DENIED);
    CHECK_INT(reach("x.a.test:1", "9.9.9.9"), REACH_DENIED);
    CHECK_INT(reach("10.0.0.1:1", "10.0.0.1"), REACH_ALLOWED);
}

TEST(a_denied_path_holds_however_it_is_spelled)
{
    gates = compiled(OVERRIDDEN("{tls_skip: ['*'], deny: [{host: '*.a.test', path: /Admin/**,"
                                " unless: [{host: x.a.test, path: /admin/open}]},"
                                " {host: x.a.test, path: '/r/*/push', writes_only: true}]}"));
    CHECK_INT(connect_as("/bin/c", "x.a.test:1").mode, GATE_INSPECT);
    static const char *const denied[] = {"/admin",   "/ADMIN/x",    "/admin.json", "/admin;x",
                                         "/%41dmin", "/x/../admin", "/admin%2Fx",  "/admin/OPEN"};
    for (size_t i = 0; i < ARRAY_LEN(denied); i++)
        if (request("GET", denied[i]).pass)
            FAIL("%s passed", denied[i]);
    CHECK(request("GET", "/admins").pass && request("PUT", "/admin/open").pass);
    CHECK(request("HEAD", "/r/a/b/push").pass && !request("OPTIONS", "/r/a/b/push").pass);
}
