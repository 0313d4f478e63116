#include "tests/unit/policy_support.h"

#define AT_H(fields) WITH_ENDPOINTS("{host: h.test, port: 1, " fields "}")
#define PAIR(a, b) WITH_ENDPOINTS("{port: 1, " a "}, {ports: [2, 1], " b "}")
#define MIDDLEWARE(fields) "network_middlewares: {m: {middleware: x, " fields "}}\n"

/* Writable paths are marked '+', implied ones '?'. */
static const char *paths_of(const struct policy *policy)
{
    static struct buf text;
    text.len = 0;
    FOR_EACH(path, policy->paths)
        buf_printf(&text, "%s%s%s ", path->path.ptr, path->writable ? "+" : "",
                   path->implied ? "?" : "");
    return buf_cstr(&text);
}

TEST(the_default_has_files_and_no_network)
{
    AUTO_POLICY const struct policy *policy = policy_default();
    CHECK_STR(paths_of(policy),
              "/bin? /usr? /lib? /proc? /dev/urandom? /etc? /var/log? /tmp+? /dev/null+? ");
    CHECK(policy->filesystem.include_workdir && !policy->rules.count);
}

TEST(a_preset_gets_the_default_for_the_rest)
{
    const struct policy *policy = loaded("preset: {name: p}\n" AT_H(""));
    CHECK(policy->filesystem.include_workdir && !policy->filesystem.at.line);
    CHECK_CONTAINS(paths_of(policy),
                   "/bin? /usr? /lib? /proc? /dev/urandom? /etc? /var/log? /app? /tmp+?");
    CHECK_STR(policy->rules.items[0].name, "r");
    CHECK_INT(policy->rules.items[0].endpoints.items[0].at.line, 2);
    CHECK_STR(policy->warnings, "");
}

TEST(the_baseline_comes_with_a_rule_and_widens_nothing_listed)
{
#define FILES "version: 1\nfilesystem_policy: {read_only: [/tmp/, /a], read_write: [//a/./]}\n"
    CHECK_STR(paths_of(loaded(FILES)), "/a+ /tmp ");
    CHECK(!loaded(FILES)->filesystem.include_workdir);
    CHECK_STR(paths_of(loaded(FILES AT_H(""))),
              "/a+ /tmp /usr? /lib? /proc? /dev/urandom? /etc? /var/log? /app? /dev/null+? ");
}

TEST(limits_imply_rest_and_enforcement)
{
    static const char *const limited[] = {AT_H("access: read-only"), AT_H("rules: []"),
                                          AT_H("rules: [allow: {method: GET, path: /}]"),
                                          AT_H("access: full, deny_rules: [method: PUT]")};
    for (size_t i = 0; i < ARRAY_LEN(limited); i++) {
        const struct policy_endpoint *endpoint = loaded(limited[i])->rules.items->endpoints.items;
        CHECK(endpoint->protocol == PROTOCOL_REST && endpoint->enforcement == ENFORCEMENT_ENFORCE);
    }
    CHECK_INT(loaded(AT_H("access: full"))->rules.items->endpoints.items->protocol, PROTOCOL_NONE);
}

TEST(errors_give_place_cause_and_remedy)
{
    static const char *const cases[][2] = {
        {"version: 1\nnetwork_polices: {}",
         "p.yaml:2:1: unknown key 'network_polices'; did you mean 'network_policies'?"},
        {"version: 1\nzzz: 1", "valid here: version, preset,"},
        {"", "p.yaml:1:1: the document is empty"},
        {"version: 2", "p.yaml:1:10: 'version' is '2'; write 1"},
        {"landlock: {}", "'version' is missing"},
        {"version: 1\nprocess:", "'process' is empty; write a map"},
        {"version: 1\nprocess: {run_as_user: root}", "cannot run as 'root'"},
        {"version: 1\nprocess: {run_as_group: 0}", "cannot run as '0'"},
        {"version: 1\nfilesystem_policy: {include_workdir: yes}", "write true or false"},
        {"version: 1\nfilesystem_policy: {read_only: /a}", "write a list"},
        {"version: 1\nfilesystem_policy: {read_only: [~/a]}", "not absolute"},
        {"version: 1\nfilesystem_policy: {read_only: [/a/..]}", "'..' part"},
        {"version: 1\nfilesystem_policy: {read_only: [\"/a\\0b\"]}", "control character"},
        {"version: 1\nfilesystem_policy: {read_write: [/./]}", "'/' cannot be writable"},
        {"network_policies: {_provider_x: {}}", "reserved"},
        {"network_policies: {\"a\\r\\nb\": {}}", "control character"},
        {"network_policies: {r: {binaries: [/bin/c]}}", "such as {path: ...}"},
        {WITH_ENDPOINTS("{port: 1}"), "no 'host'"},
        {WITH_ENDPOINTS("{host: h}"), "no port"},
        {WITH_ENDPOINTS("{host: h, port: 65536}"), "from 1 to 65535"},
        {WITH_ENDPOINTS("{host: h, port: 0443}"), "from 1 to 65535"},
        {WITH_ENDPOINTS("{host: 'https://h', port: 1}"), "leave out any scheme"},
        {WITH_ENDPOINTS("{host: '*.com', port: 1}"), "three labels"},
        {WITH_ENDPOINTS("{host: 10.0.0.1, port: 1, protocol: tcp}"), "needs a host name"},
        {WITH_ENDPOINTS("{host: h., port: 1, protocol: tcp}"), "ends in a dot"},
        {AT_H("ports: [2]"), "keep one"},
        {AT_H("protocol: https"), "unknown protocol 'https' (valid here: tcp, rest,"},
        {"version: 1\nnetwork: {}", "did you mean 'network_policies'?"},
        {"{network: {allowedDomains: []}}", "srt's settings, not a policy"},
        {"{filesystem: {allowWrite: [.]}}", "'ultari policy convert'"},
        {"network: allowedDomains", "did you mean 'network_policies'?"},
        {"id: acme\ndisplay_name: Acme", "a provider's profile, not a policy"},
        {AT_H("access: readonly"), "unknown access 'readonly'; did you mean 'read-only'?"},
        {AT_H("path: v1"), "start it with '/'"},
        {AT_H("protocol: tcp, enforcement: enforce"), "'enforcement' is about requests"},
        {AT_H("protocol: rest"), "add 'access' or 'rules'"},
        {AT_H("access: full, rules: [allow: {method: GET}]"), "keep one"},
        {AT_H("deny_rules: [method: GET]"), "nothing is allowed"},
        {AT_H("rules: [allow: {}]"), "every 'allow' here is empty"},
        {AT_H("rules: [method: GET]"), "unknown key 'method'"},
        {AT_H("rules: [allow: {method: 'GET,PUT'}]"), "not a method"},
        {AT_H("rules: [allow: {method: GET, query: {a: {any: []}}}]"), "'any' is empty"},
        {AT_H("rules: [allow: {method: GET, query: {a: ''}}]"), "a glob is empty"},
        {AT_H("rules: [allow: {method: GET, tool: t}]"), "'tool' means nothing to protocol rest"},
        {AT_H("access: read-only, tls: skip"), "hides the requests"},
        {AT_H("mcp: {}"), "add 'protocol: mcp'"},
        {AT_H("credential_signing: sigv4"), "'signing_service'"},
        {AT_H("protocol: sql, enforcement: enforce"), "write 'audit'"},
        {AT_H("protocol: graphql, rules: [allow: {fields: [a]}]"), "needs 'operation_type'"},
        {AT_H("protocol: websocket, rules: [allow: {method: GET, operation_type: query}]"),
         "split"},
        {AT_H("protocol: json-rpc, access: full"), "has no 'access'"},
        {AT_H("protocol: json-rpc, rules: [allow: {method: a*}]"), "an exact name"},
        {AT_H("protocol: mcp"), "needs 'rules'"},
        {AT_H("protocol: mcp, mcp: {versions: [2025-11-26]}"), "did you mean '2025-11-25'?"},
        {AT_H("protocol: mcp, mcp: {versions: [2025-11-25, 2025-11-25]}"), "twice"},
        {AT_H("protocol: mcp, rules: [allow: {tool: t}]"), "needs 'method'"},
        {AT_H("protocol: mcp, rules: [allow: {method: '*'}]"), "only after 'tools/'"},
        {AT_H("protocol: mcp, rules: [allow: {method: ping, tool: t}]"), "only in a call"},
        {AT_H("protocol: mcp, rules: [allow: {method: tools/call, params: {a: b}}]"),
         "only 'name'"},
        {AT_H("protocol: mcp, mcp: {strict_tool_names: false}, "
              "rules: [allow: {method: tools/call, tool: a*}]"),
         "'strict_tool_names'"},
        {AT_H("protocol: mcp, rules: [allow: {method: tools/*}, allow: {method: tools/call, tool: "
              "t}]"),
         "allows every tool"},
        {MIDDLEWARE(""), "'endpoints' is missing"},
        {MIDDLEWARE("endpoints: {include: [a]}}, n: {middleware: y, endpoints: {include: [b]}"),
         "order 0"},
        {MIDDLEWARE("endpoints: {include: ['*.TEST']}") AT_H("tls: skip"), "fails closed"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_CONTAINS(load_error(cases[i][0]), cases[i][1]);
}

TEST(warns_of_what_has_no_effect)
{
    static const char *const cases[][2] = {
        {"network_policies: {r: {endpoints: [{host: localhost, port: 80}]}}",
         "'localhost' is the sandbox's own loopback"},
        {AT_H("tls: terminate"), "p.yaml:1:93: warning: 'tls: terminate' is obsolete"},
        {AT_H("tls: passthrough"), "obsolete"},
        {AT_H("tls: none"), "obsolete"},
        {"network_policies: {r: {binaries: [{path: /c, harness: true}]}}", "'harness' is obsolete"},
        {"network_policies: {r: {binaries: [path: curl]}}", "no executable has the path 'curl'"},
        {"network_policies: {r: {endpoints: [{host: h, port: 1}]}}", "lists no binaries"},
        {AT_H("allowed_ips: [0.0.0.0/0]"), "refuses every connection"},
        {AT_H("rules: [allow: {method: GET, path: '/[\xd8\x9c'}]"), "glob '/[\\u{61c}'"},
        {AT_H("rules: [allow: {path: /}]"), "without a method"},
        {AT_H("path: /v1"), "limits nothing"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_CONTAINS(loaded(cases[i][0])->warnings, cases[i][1]);
}

TEST(overlapping_endpoints_must_agree)
{
    static const char *const ambiguous[][2] = {
        {PAIR("host: a.b.c", "host: A.b.c, tls: skip"), "'tls'"},
        {PAIR("host: a.b.c", "host: '*.b.c', protocol: tcp"), "'protocol'"},
        {PAIR("host: 'a*.b.c'", "host: '*z.*.c', tls: skip"), "'tls'"},
        {PAIR("host: a.b.c", "allowed_ips: [8.8.8.8]"), "'allowed_ips'"},
        {PAIR("host: h, access: read-only", "host: h, access: read-only, enforcement: audit"),
         "'enforcement'"},
        {PAIR("host: h, access: read-only, path: /a*",
              "host: h, protocol: graphql, access: full, path: /*b"),
         "'protocol'"},
    };
    for (size_t i = 0; i < ARRAY_LEN(ambiguous); i++)
        CHECK_CONTAINS(load_error(ambiguous[i][0]), ambiguous[i][1]);
    static const char *const clear[] = {
        PAIR("host: b.c", "host: '**.b.c', tls: skip"),
        PAIR("host: 'a*.b.c'", "host: 'z*.b.c', tls: skip"),
        PAIR("host: h", "host: h, access: read-only"),
        PAIR("host: h, allowed_ips: [10.0.0.0/8, 8.8.8.8]",
             "allowed_ips: [8.8.8.8/32, 10.0.0.1/8]"),
        PAIR("host: h, access: read-only", "host: h, protocol: graphql, access: full, path: /g"),
        WITH_ENDPOINTS("{host: h, port: 1}, {host: h, port: 2, tls: skip}"),
    };
    for (size_t i = 0; i < ARRAY_LEN(clear); i++)
        CHECK_INT(loaded(clear[i])->rules.items->endpoints.count, 2);
}

TEST(endpoints_that_need_comparing_pair_by_pair_are_limited)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("network_policies: {r: {endpoints: ["));
    for (int i = 0; i < 2200; i++)
        buf_printf(&text,
                   "{host: h, port: 1, path: '/*/%04d', access: read-only, enforcement: %s},", i,
                   i % 2 ? "audit" : "enforce");
    buf_add(&text, STR("]}}"));
    CHECK_CONTAINS(load_error(buf_cstr(&text)), "too many endpoints on port 1");
}

static bool loads_with(const struct str *endpoints, size_t count, uint32_t chosen)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("network_policies: {r: {endpoints: ["));
    for (size_t i = 0; i < count; i++)
        if (chosen >> i & 1)
            buf_printf(&text, "{%s},", endpoints[i].ptr);
    buf_add(&text, STR("]}}"));
    AUTO_POLICY const struct policy *policy = NULL;
    struct err err;
    if (policy_parse("p", buf_str(&text), &policy, &err))
        return true;
    CHECK_CONTAINS(err.text, "ambiguous");
    return false;
}

TEST(a_policy_is_ambiguous_exactly_when_a_pair_is)
{
    static const char *const hosts[] = {"a.x.y",  "b.x.y", "ba.x.y", "x.y",    "*.x.y",
                                        "*a.x.y", "a.*.y", "b.*.y",  "a*.x.y", "a.z.y"};
    static const char *const options[] = {"",
                                          "",
                                          "tls: skip",
                                          "access: read-only",
                                          "access: read-only, enforcement: audit",
                                          "access: read-only, enforcement: audit, path: /a",
                                          "access: read-only, path: /a*",
                                          "access: read-only, path: /b",
                                          "access: read-only, path: /*a",
                                          "credential_binding: {provider: p}"};
    AUTO_ARENA struct arena arena = {0};
    for (int round = 0; round < 600; round++) {
        struct str endpoints[5];
        bool clear = true;
        for (size_t i = 0; i < ARRAY_LEN(endpoints); i++) {
            endpoints[i] = str_from(arena_printf(
                &arena, "host: '%s', port: %zu, %s", hosts[check_random_below(ARRAY_LEN(hosts))],
                1 + check_random_below(2), options[check_random_below(ARRAY_LEN(options))]));
            for (size_t j = 0; j < i; j++)
                clear = clear && loads_with(endpoints, i + 1, 1U << i | 1U << j);
        }
        CHECK_INT(loads_with(endpoints, ARRAY_LEN(endpoints), UINT32_MAX), clear);
    }
}

TEST(names_what_a_sandbox_cannot_enforce)
{
    static const char *const cases[][2] = {
        {AT_H("protocol: sql"), "'protocol: sql'"},
        {MIDDLEWARE("endpoints: {include: ['**'], exclude: [h.test]}") AT_H("tls: skip"),
         "middleware 'x'"},
    };
    struct err err;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(!policy_check_enforceable(loaded(cases[i][0]), &err));
        CHECK_CONTAINS(err.text, cases[i][1]);
    }
    CHECK(policy_check_enforceable(loaded(AT_H("protocol: tcp")), &err));
}

TEST(scrambled_input_loads_or_is_refused_with_a_place)
{
    AUTO_BUF struct buf text = {0};
    for (int round = 0; round < 3000; round++, text.len = 0) {
        buf_add(&text, STR("network_policies: {r: {endpoints: [{host: h, port: 1"));
        add_random_words(
            &text,
            ",\"protocol\": ,\"rules\": ,\"deny_rules\": ,\"mcp\": ,\"path\": mcp rest "
            "[{\"allow\":{\"tool\":{}}}] [{}] [] {} ~ \"/{\" [~] &a *a",
            4);
        buf_add(&text, STR("}]}}"));
        AUTO_POLICY const struct policy *policy = NULL;
        struct err err;
        if (policy_parse("p", buf_str(&text), &policy, &err))
            gates_release(gates_compile(policy, NULL, 0));
        else
            CHECK(str_starts(str_from(err.text), STR("p:1:")));
    }
}
