#include "providers/profile_call.h"
#include "providers/profile_resolve.h"
#include "tests/unit/check.h"

static struct arena arena;
static struct profile profile;
static struct err err;

static bool parse(const char *text)
{
    const char *whole = arena_printf(&arena, "id: p\ndisplay_name: P\n%s\n", text);
    return profile_parse(&arena, "p.yaml", str_from(whole), &profile, &err);
}

static bool resolve(const char *text, const char *config)
{
    PROFILE_EVALUATOR(evaluator);
    yyjson_val *settings;
    CHECK(parse(text) && json_parse(&arena, str_from(config), &settings, &err));
    struct profile written = profile;
    return profile_resolve(&arena, &evaluator, &written, settings, &profile, &err);
}

TEST(faults_are_named_with_their_line)
{
    static const char *const cases[][2] = {
        {"credentials: [{name: a}, {name: a}]", "twice"},
        {"credentials: [{name: a, env_vars: [K]}, {name: b, env_vars: [K]}]", "twice"},
        {"credentials: [{name: a, env_vars: [v1_K]}]", "cannot name a variable"},
        {"credentials: [{name: a, auth_style: bearer, header_name: ''}]", "needs 'header_name'"},
        {"credentials: [{name: a, auth_style: path, path_template: /x}]", "{credential}"},
        {"credentials: [{name: a, placeholder: sk-}]", "invalid placeholder"},
        {"credentials: [{name: a, hosts: []}]", "'hosts' is empty"},
        {"credentials: [{name: a, refresh: {strategy: static, max_lifetime: 0s}}]", "zero"},
        {"credentials: [{name: a, refresh: {strategy: static, max_lifetime: 5m}}]", "duration"},
        {"credentials: [{name: a, refresh: {strategy: script}}]", "function 'refresh'"},
        {"discovery: {credentials: [a]}", "not a credential's name"},
        {"endpoints: [{host: a.example, port: 1}]\ncredentials: [{name: a}]", "not inspected"},
        {"endpoints: [{host: a.example, port: 1, protocol: rest, rules: []}]", "is empty"},
        {"endpoints: [{port: 1, allowed_ips: [10.0.0.0/8]}]", "no 'host'"},
        {"endpoints: [{host: a.example, port: 1, protocol: mcp, mcp: {typo: 1}}]", "unknown key"},
        {"files: [{path: a/../b}]", "invalid file path"},
        {"binaries: ['@ruby']", "no set"},
        {"capabilities: {files: [key.txt]}", "relative"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(!parse(cases[i][0]));
        CHECK_CONTAINS(err.text, cases[i][1]);
        CHECK_CONTAINS(err.text, "p.yaml:3:");
    }
}

TEST(other_spellings_mean_the_same)
{
    CHECK(parse("credentials: [{name: a, refresh: {strategy: oauth2-refresh-token,\n"
                "  refresh_before: 1.5s, max_lifetime_seconds: 60}}]\n"
                "endpoints: [{host: a.example, port: 1, json_rpc_max_body_bytes: 9, path: '',\n"
                "  rules: [{allow: {method: GET, path: /, query: {q: {glob: 'x*'}}}}]}]\n"
                "binaries: [/a, {path: /b}]"));
    const struct profile_refresh *refresh = &profile.credentials.items->refresh;
    CHECK_INT(refresh->strategy, STRATEGY_OAUTH2_REFRESH_TOKEN);
    CHECK_INT(refresh->refresh_before.ms, 1500);
    CHECK_INT(refresh->max_lifetime.ms, 60000);
    CHECK_INT(profile.endpoints.items->json_rpc.max_body_bytes, 9);
    CHECK_STR(profile.endpoints.items->rules.items->allow.query.items->any.items->text, "x*");
    CHECK_STR(profile.binaries.items[1].path.text, "/b");
    CHECK_STR(profile.warnings, "");
}

#define MODEL \
    "credentials: [{name: a, hosts: [api.example]}, {name: b, hosts: [stats.example]}]\n" \
    "endpoints: [{host: stats.example, port: 443, access: read-only},\n" \
    "  {host: api.example, port: 443, access: full, deny_rules: [{method: '*', path: " \
    "/v1/keys}]}]\n"

TEST(a_key_is_bound_only_to_its_hosts)
{
    CHECK(parse(MODEL));
    CHECK(!profile_binds(profile.credentials.items, &profile.endpoints.items[0]));
    CHECK(profile_binds(profile.credentials.items, &profile.endpoints.items[1]));
}

TEST(a_base_url_takes_the_api_and_its_rules_along)
{
    CHECK(resolve(MODEL "base_url: {url: 'https://api.example/v1', env_vars: [URL]}",
                  "{\"base_url\": \"https://LLM.example:8443/x/\"}"));
    CHECK_INT(profile.endpoints.count, 1);
    CHECK_STR(profile.endpoints.items->host.text, "llm.example");
    CHECK_INT(profile.endpoints.items->ports.items[0], 8443);
    CHECK_STR(profile.endpoints.items->deny_rules.items->path.text, "/x/keys");
    CHECK_STR(profile.env.items->value, "https://llm.example:8443/x");
    CHECK_INT(profile.credentials.count, 1);
    CHECK(profile_binds(profile.credentials.items, profile.endpoints.items));
}

TEST(a_key_for_another_server_is_bound_to_nothing)
{
    CHECK(resolve(MODEL, "{\"X_BASE_URL\": \"https://other.example\"}"));
    CHECK_INT(profile.endpoints.count, 0);
}

TEST(files_take_settings)
{
    static const char text[] = "files: [{path: a, content: 'id={{config.id}};'}]";
    CHECK(resolve(text, "{\"id\": \"{{config.id}}7\"}"));
    CHECK_STR(profile.files.items->content, "id={{config.id}}7;");
    CHECK(!resolve(text, "{}"));
    CHECK_CONTAINS(err.text, "add --config id=VALUE");
}

TEST(a_secret_goes_in_the_clear_only_nearby)
{
    static const struct {
        const char *address;
        bool plain, encrypted;
    } cases[] = {{"127.0.0.1", true, true},
                 {"10.1.2.3", true, true},
                 {"8.8.8.8", false, true},
                 {"169.254.169.254", false, false},
                 {"fe80::1", false, false}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct address address;
        CHECK(address_parse(str_from(cases[i].address), &address));
        CHECK_INT(profile_may_dial(&address, false), cases[i].plain);
        CHECK_INT(profile_may_dial(&address, true), cases[i].encrypted);
    }
}
