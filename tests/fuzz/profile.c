/* A provider profile that loads is the same profile once it has been exported. */
#include "providers/profile.h"
#include "tests/fuzz/fuzz.h"

static struct str exported(struct arena *arena, const struct profile *profile)
{
    struct json json = json_object(arena);
    profile_json(profile, json);
    return json_object_text(arena, json_freeze(json));
}

static void seed_profiles(void)
{
    static const char *const bodies[] = {
        "category: agent\ndescription: a\ninference_capable: true\nannotations: {a: b}\n"
        "credentials: [{name: a, env_vars: [A, B], required: true, auth_style: bearer, "
        "header_name: authorization, placeholder: 'sk-{token}', hosts: ['*.a.test']}, "
        "{name: q, auth_style: query, query_param: key}, "
        "{name: p, auth_style: path, path_template: '/bot{credential}'}]\n"
        "discovery: {credentials: [a]}\nbinaries: [/a, {path: '/b/*'}, '@node']\n"
        "endpoints: [{host: b.a.test, port: 443, protocol: rest, access: read-write}]",
        "credentials: [{name: a, env_vars: [A], refresh: {strategy: oauth2-refresh-token, "
        "token_url: 'https://a.test/t', scopes: [s], refresh_before: 1.5s, "
        "max_lifetime_seconds: 60, material: [{name: client_id, required: true}, "
        "{name: refresh_token, secret: true}]}}]",
        "endpoints: [{host: a.test, port: 443, json_rpc_max_body_bytes: 9, path: '', "
        "rules: [{allow: {method: GET, path: /, query: {q: {glob: 'x*'}}}}]}]\n"
        "base_url: {url: 'https://a.test/v1', env_vars: [U]}\nenv: {E: e}\n"
        "files: [{path: a/b, content: c, env_var: F}]\n"
        "capabilities: {env: [V], files: ['~/a'], commands: [[a, b]], hosts: ['a.test:1']}",
    };
    AUTO_ARENA struct arena arena = {0};
    for (size_t i = 0; i < ARRAY_LEN(bodies); i++) {
        struct str text = str_from(arena_printf(&arena, "id: p\ndisplay_name: P\n%s\n", bodies[i]));
        struct profile profile;
        struct err err;
        if (!profile_parse(&arena, "seed", text, &profile, &err))
            FAIL("%s in:\n%s", err.text, text.ptr);
        fuzz_seed(text);
    }
}

FUZZ(profile, "tests/unit/profile_test.c", seed_profiles)
{
    AUTO_ARENA struct arena arena = {0};
    struct profile profile, again;
    struct err err = {""};
    if (!profile_parse(&arena, "input", input, &profile, &err)) {
        CHECK(str_starts(str_from(err.text), STR("input:")));
        return;
    }
    FOR_EACH(file, profile.files)
        CHECK(!str_starts(file->path, STR("/")) &&
              !strstr(arena_printf(&arena, "/%s/", file->path.ptr), "/../"));
    struct str text = exported(&arena, &profile);
    if (!profile_parse(&arena, "exported", text, &again, &err))
        FAIL("%s in:\n%.*s", err.text, STR_ARG(text));
    CHECK_STR(exported(&arena, &again), text);
}
