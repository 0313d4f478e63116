#include "base/logcall.h"
#include "policy/preset.h"
#include "policy/prove/prove.h"
#include "policy/suggest.h"
#include "tests/unit/policy_support.h"

static struct preset parsed(struct arena *arena, const char *text)
{
    struct preset preset;
    struct err err;
    if (!preset_parse(arena, "mine.yaml", str_from(text), &preset, &err))
        FAIL("%s", err.text);
    return preset;
}

/* Gives the caller a reference. */
static const struct policy *layered(struct arena *arena, const struct policy *base,
                                    const struct preset *preset)
{
    struct policy_edit edit = policy_edit_begin(arena, base);
    const struct policy *result = NULL;
    struct err err;
    if (!policy_edit_add_preset(&edit, preset, &err) || !policy_edit_finish(&edit, &result, &err))
        FAIL("%s", err.text);
    return result;
}

TEST(the_built_in_presets_load_without_warning_and_name_no_host_for_npm_or_apt)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct str rest = STR(PRESET_NAMES), name; str_next(&rest, '|', &name);) {
        struct preset preset;
        struct err err;
        CHECK(preset_load(&arena, arena_cstr(&arena, name), &preset, &err));
        CHECK(str_eq(preset.about.name, name));
        CHECK_STR(preset.warnings, "");
        CHECK((str_choice("npm|apt", name) >= 0) == !preset.rules.items[0].endpoints.count);
    }
}

TEST(the_baseline_stands_where_a_preset_disagrees)
{
    AUTO_ARENA struct arena arena = {0};
    struct preset preset = parsed(&arena, WITH_ENDPOINTS("{host: a, port: 1, tls: skip},"
                                                         "{host: b, port: 1, access: read-only}"));
    AUTO_POLICY const struct policy *result =
        layered(&arena, loaded(WITH_ENDPOINTS("{host: a, port: 1}, {host: b, port: 1, tls: skip}")),
                &preset);
    const struct policy_rule *own = &result->rules.items[0], *added = &result->rules.items[1];
    CHECK_INT(own->endpoints.items[1].tls, POLICY_TLS_SKIP);
    CHECK_STR(added->key, "r_2");
    CHECK_STR(added->preset, "mine");
    CHECK_INT(added->endpoints.count, 1);
    CHECK_INT(added->endpoints.items[0].tls, POLICY_TLS_AUTO);

    struct policy_edit edit = policy_edit_begin(&arena, result);
    CHECK(!policy_edit_remove_preset(&edit, STR("")));
    CHECK(policy_edit_remove_preset(&edit, STR("mine")));
    CHECK_INT(edit.draft.rules.count, 1);
}

TEST(a_preset_for_some_addresses_never_becomes_one_for_all)
{
    AUTO_ARENA struct arena arena = {0};
    struct preset preset = parsed(&arena, WITH_ENDPOINTS("{port: 1, allowed_ips: [8.0.0.0/8]}"));
    struct policy_edit edit =
        policy_edit_begin(&arena, loaded(WITH_ENDPOINTS("{host: a, port: 1}")));
    struct err err;
    CHECK(!policy_edit_add_preset(&edit, &preset, &err));
    CHECK_CONTAINS(err.text, "differ in 'allowed_ips'");
}

TEST(keeping_a_preset_to_reading_never_widens_it)
{
    static const char *const texts[] = {
        WITH_ENDPOINTS("{host: a, port: 1, tls: skip}, {host: b, port: 1, protocol: tcp}"),
        WITH_ENDPOINTS("{host: a, port: 1, access: read-write, enforcement: audit}"),
        WITH_ENDPOINTS("{host: a, port: 1, rules: [{allow: {method: '*', path: /x}},"
                       "{allow: {method: POST, path: /y}}]}"),
        WITH_ENDPOINTS("{host: a, port: 1, protocol: graphql, access: full}"),
        WITH_ENDPOINTS("{host: a, port: 1, protocol: websocket, access: read-write}"),
    };
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *base = policy_default();
    const struct prove_limits limits = {0};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        struct preset preset = parsed(&arena, texts[i]);
        CHECK(preset_keep_to_reading(&arena, &preset));
        CHECK(!preset_keep_to_reading(&arena, &preset));
        AUTO_POLICY const struct policy *narrow = layered(&arena, base, &preset);
        const struct policy *written = loaded(texts[i]);
        CHECK_INT(prove_within(&arena, narrow, written, &limits).result, PROOF_WITHIN);
        CHECK_INT(prove_within(&arena, written, narrow, &limits).result, PROOF_EXCEEDS);
    }
}

TEST(few_globs_cover_any_paths)
{
    for (size_t round = 0; round < 30; round++) {
        AUTO_ARENA struct arena arena = {0};
        struct str paths[300];
        for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
            AUTO_BUF struct buf path = {0};
            buf_add_char(&path, '/');
            add_random_words(&path, "a/ b/ c/ a b .json", 1 + 2 * round);
            paths[i] = arena_str(&arena, buf_str(&path));
        }
        struct texts cover = suggest_cover_paths(&arena, paths, ARRAY_LEN(paths));
        CHECK(cover.count <= SUGGEST_PATHS_MAX);
        struct glob globs[SUGGEST_PATHS_MAX];
        for (size_t k = 0; k < cover.count; k++)
            CHECK(glob_compile(&arena, cover.items[k], GLOB_PATH, &globs[k], &(struct err){""}));
        for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
            bool covered = false;
            for (size_t k = 0; k < cover.count; k++)
                covered |= glob_match(&globs[k], paths[i]);
            CHECK(covered);
        }
    }
}

static struct str awkward(struct arena *arena, const char *start)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, str_from(start));
    add_random_words(&text, "a _ , [ ] \\ \\u{ ( \n \xff \xe2\x80\xa8 _call=raw,,/x, [count:9]", 8);
    for (size_t i = 0; i < text.len; i++)
        text.ptr[i] = (char)(text.ptr[i] == '_' ? ' ' : text.ptr[i]);
    return arena_str(arena, buf_str(&text));
}

TEST(a_logged_call_reads_back_whatever_its_names_hold)
{
    for (size_t round = 0; round < 2000; round++) {
        AUTO_ARENA struct arena arena = {0};
        const struct str chain[] = {awkward(&arena, "/c"), awkward(&arena, "/p")};
        struct event event = {.class = EVENT_HTTP,
                              .activity = STR("PUT"),
                              .action = ACTION_DENIED,
                              .scheme = STR("https"),
                              .host = STR("h"),
                              .port = 443,
                              .engine = STR("l7"),
                              .binary = chain[0],
                              .ancestors = chain + 1,
                              .ancestor_count = 1};
        event.path = awkward(&arena, "/");
        event.reason = awkward(&arena, "");
        event.mode = round % 2 ? STR("inspect") : STR("");
        event.repeats = round % 3 * 5;
        AUTO_BUF struct buf text = {0};
        logline_write(&text, LOG_TEXT, &event, &(struct log_stamp){.flood = round % 5 == 0});
        struct logline line;
        struct logcall call;
        CHECK(logline_read(str_head(buf_str(&text), text.len - 1), &line));
        CHECK(line.flood == (round % 5 == 0));
        CHECK(logcall_read(&line, &call));
        CHECK(str_eq(logcall_unescape(&arena, call.path), event.path));
        CHECK_INT(call.count, event.repeats ?: 1);
        struct str caller;
        for (size_t i = 0; event.mode.len && i < ARRAY_LEN(chain); i++)
            CHECK(logcall_next_caller(&arena, &call.chain, &caller) && str_eq(caller, chain[i]));
        CHECK(!logcall_next_caller(&arena, &call.chain, &caller));
    }
}
