#include "providers/profile_resolve.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "plugins/message.h"
#include "providers/profile_call.h"
#include "providers/profile_load.h"

/* A script's result on its way into a tree. */
struct conversion {
    struct arena *arena;
    const char *file;
    yyjson_arr_iter lines;
    struct err *err;
};

void profile_evaluator_close(struct profile_evaluator *evaluator)
{
    fd_close(&evaluator->host);
}

static struct digest key_of(struct arena *arena, const struct script_call *call)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, ULTARI_VERSION " %s ", call->function ? call->function : "");
    message_write(&text, call->argument.value ? call->argument : json_object(arena));
    buf_add(&text, call->source);
    return digest_sha256(buf_str(&text));
}

static bool evaluate(struct arena *arena, struct profile_evaluator *evaluator,
                     const struct script_call *call, struct script_result *out, struct err *err)
{
    struct digest key = key_of(arena, call);
    struct str text;
    yyjson_val *kept;
    struct err damaged;
    if (evaluator->recall && evaluator->recall(evaluator->store, arena, digest_str(&key), &text) &&
        message_read(arena, text, &kept, &damaged)) {
        *out = (struct script_result){yyjson_arr_get(kept, 0), yyjson_arr_get(kept, 1),
                                      yyjson_arr_get(kept, 2)};
        return true;
    }
    if (!script_wait(arena, &evaluator->host, call, out, err))
        return false;
    if (evaluator->keep) {
        struct json parts = json_add_array(json_object(arena), "result");
        json_add_copy(parts, NULL, out->values);
        json_add_copy(parts, NULL, out->functions);
        json_add_copy(parts, NULL, out->lines);
        AUTO_BUF struct buf line = {0};
        message_write(&line, parts);
        evaluator->keep(evaluator->store, digest_str(&key), buf_str(&line));
    }
    return true;
}

static struct str scalar_text(struct arena *arena, yyjson_val *value)
{
    if (yyjson_is_bool(value))
        return yyjson_is_true(value) ? STR("true") : STR("false");
    if (yyjson_is_num(value))
        return str_from(arena_printf(arena, "%.15g", yyjson_get_num(value)));
    return json_str(value);
}

/* A value that is not a table is said to stand where its table was made. */
static bool convert(struct conversion *c, yyjson_val *value, struct position at, size_t depth,
                    struct doc_node *out)
{
    if (!yyjson_is_ctn(value)) {
        *out = tree_scalar(scalar_text(c->arena, value), at);
        return utf8_valid(out->text) ||
               doc_fail(c->err, c->file, at, "a text here is not UTF-8; encode it");
    }
    at.line = (uint32_t)size_max(yyjson_get_uint(yyjson_arr_iter_next(&c->lines)), 1);
    size_t count = yyjson_get_len(value);
    if (depth > DOC_DEPTH_MAX || count > DOC_ENTRIES_MAX)
        return doc_fail(c->err, c->file, at, "this table is too large or too deep; shorten it");
    struct doc_node *items = arena_alloc(c->arena, count, sizeof *items);
    bool is_map = yyjson_is_obj(value);
    *out = (struct doc_node){is_map ? DOC_MAP : DOC_LIST, at, .items = items, .count = count};
    yyjson_obj_iter members = yyjson_obj_iter_with(value);
    yyjson_arr_iter entries = yyjson_arr_iter_with(value);
    for (size_t i = 0; i < count; i++) {
        yyjson_val *key = is_map ? yyjson_obj_iter_next(&members) : NULL;
        yyjson_val *item = key ? yyjson_obj_iter_get_val(key) : yyjson_arr_iter_next(&entries);
        if (!convert(c, item, at, depth + 1, &items[i]))
            return false;
        items[i].key = json_str(key);
        items[i].key_at = items[i].at;
    }
    return true;
}

/* The first value that the function returned; an empty tree if there was none. */
static bool evaluate_tree(struct arena *arena, struct profile_evaluator *evaluator,
                          const struct script_call *call, struct script_result *result,
                          struct doc_node *tree, struct err *err)
{
    if (!evaluate(arena, evaluator, call, result, err))
        return false;
    struct conversion c = {arena, call->file, yyjson_arr_iter_with(result->lines), err};
    return convert(&c, yyjson_arr_get(result->values, 0), (struct position){1, 1}, 0, tree);
}

/* A misspelt `sign` or `verify` must not pass for a profile that has none. */
static bool note_functions(struct profile *profile, yyjson_val *names, struct err *err)
{
    size_t i, count;
    yyjson_val *name;
    yyjson_arr_foreach(names, i, count, name) {
        unsigned known = 0;
        while (known < PROFILE_FUNCTION_COUNT &&
               !str_eq(json_str(name), str_from(profile_function_name(known))))
            known++;
        if (known == PROFILE_FUNCTION_COUNT)
            return fail(err,
                        "%s: a profile has no function '%.80s'; it may have configure, "
                        "placeholder, discover, verify, refresh and sign",
                        profile->file, json_str(name).ptr);
        profile->functions |= 1U << known;
    }
    return true;
}

bool profile_read(struct arena *arena, struct profile_evaluator *evaluator, const char *file,
                  struct str text, struct profile *out, struct err *err)
{
    if (text.len > PROFILE_BYTES_MAX)
        return fail(err, "%s: larger than %d MiB; shorten it", file, PROFILE_BYTES_MAX >> 20);
    if (!utf8_valid(text) || str_has(text, '\0'))
        return fail(err, "%s: not UTF-8, or holds a NUL; save the file as plain UTF-8 text", file);
    struct str name = str_from(file);
    if (!str_eq_nocase(str_skip(name, str_find_last(name, '.')), STR(".lua")))
        return profile_parse(arena, file, text, out, err);
    *out = (struct profile){.file = arena_cstr(arena, name), .script = arena_str(arena, text)};
    struct script_call call = {.file = file, .source = text};
    struct script_result result;
    struct doc_node tree;
    return evaluate_tree(arena, evaluator, &call, &result, &tree, err) &&
           note_functions(out, result.functions, err) && profile_from_tree(arena, &tree, out, err);
}

static bool read_again(struct arena *arena, struct doc_node tree, struct profile *profile,
                       struct err *err)
{
    struct profile was = *profile;
    *profile = (struct profile){.file = was.file, .script = was.script, .functions = was.functions};
    if (!profile_from_tree(arena, &tree, profile, err))
        return false;
    profile->resource_version = was.resource_version;
    return true;
}

static struct script_call call_of(struct arena *arena, const struct profile *profile,
                                  enum profile_function function, yyjson_val *config)
{
    return (struct script_call){.file = profile->file,
                                .source = profile->script,
                                .function = profile_function_name(function),
                                .argument = profile_context(arena, profile, config)};
}

static bool configure(struct arena *arena, struct profile_evaluator *evaluator, yyjson_val *config,
                      struct profile *profile, struct err *err)
{
    struct script_call call = call_of(arena, profile, PROFILE_CONFIGURE, config);
    struct script_result result;
    struct doc_node changes, tree = profile->tree;
    if (!evaluate_tree(arena, evaluator, &call, &result, &changes, err))
        return false;
    if (changes.text.len)
        return fail(err, "%s: configure must return a table, or nothing", profile->file);
    FOR_EACH(change, changes) {
        if (str_choice("endpoints|binaries|env|files|credentials", change->key) < 0)
            return doc_fail(err, profile->file, changes.at,
                            "configure may return only endpoints, binaries, env, files and "
                            "credentials; remove '%.80s'",
                            change->key.ptr);
        tree_set(arena, &tree, change->key.ptr, change);
    }
    return read_again(arena, tree, profile, err);
}

static bool shape_placeholders(struct arena *arena, struct profile_evaluator *evaluator,
                               yyjson_val *config, struct profile *profile, struct err *err)
{
    FOR_EACH(credential, profile->credentials) {
        struct script_call call = call_of(arena, profile, PROFILE_PLACEHOLDER, config);
        struct script_result result;
        json_add_str(call.argument, "credential", credential->name);
        if (!evaluate(arena, evaluator, &call, &result, err))
            return false;
        yyjson_val *shape = yyjson_arr_get(result.values, 0);
        if (!shape || yyjson_is_null(shape))
            continue;
        if (!profile_check_placeholder(json_str(shape), err))
            return fail_prefix(err, "%s: placeholder()", profile->file);
        ((struct profile_credential *)credential)->placeholder = json_str(shape);
    }
    return true;
}

static bool fill_in(struct arena *arena, yyjson_val *config, struct str *text, struct err *err)
{
    AUTO_BUF struct buf filled = {0};
    for (struct str rest = *text; rest.len;) {
        if (!str_consume(&rest, STR("{{"))) {
            buf_add_char(&filled, *rest.ptr);
            rest = str_skip(rest, 1);
            continue;
        }
        struct str key;
        str_cut(rest, '}', &key, &rest);
        key = str_trim(key);
        if (!str_consume(&key, STR("config.")) || !str_consume(&rest, STR("}")))
            return fail(err, "only {{config.KEY}} may stand in double braces; correct it");
        yyjson_val *value = yyjson_obj_getn(config, key.ptr, key.len);
        if (!value)
            return fail(err, "it needs a setting; add --config %.*s=VALUE", STR_ARG(key));
        buf_add(&filled, json_str(value));
        if (filled.len > PROFILE_FILE_MAX)
            return fail(err, "it grows past %d KiB; shorten its settings", PROFILE_FILE_MAX >> 10);
    }
    *text = arena_str(arena, buf_str(&filled));
    return true;
}

static bool fill_all_in(struct arena *arena, yyjson_val *config, struct profile *profile,
                        struct err *err)
{
    size_t total = 0;
    FOR_EACH(file, profile->files) {
        if (!fill_in(arena, config, (struct str *)&file->content, err))
            return fail_prefix(err, "the file '%s' of profile '%s'", file->path.ptr,
                               profile->id.ptr);
        total += file->content.len;
        if (total > PROFILE_FILES_MAX)
            return fail(err, "the files of profile '%s' grow past %d KiB; shorten their settings",
                        profile->id.ptr, PROFILE_FILES_MAX >> 10);
    }
    FOR_EACH(pair, profile->env)
        if (!fill_in(arena, config, (struct str *)&pair->value, err))
            return fail_prefix(err, "the variable %s of profile '%s'", pair->key.ptr,
                               profile->id.ptr);
    return true;
}

/* *out is always read anew, so its arrays are ours to complete. */
bool profile_resolve(struct arena *arena, struct profile_evaluator *evaluator,
                     const struct profile *profile, yyjson_val *config, struct profile *out,
                     struct err *err)
{
    struct doc_node tree = profile->tree;
    if (!profile_rebase(arena, profile, config, &tree, err))
        return false;
    *out = *profile;
    return read_again(arena, tree, out, err) &&
           (!profile_has(out, PROFILE_CONFIGURE) ||
            configure(arena, evaluator, config, out, err)) &&
           (!profile_has(out, PROFILE_PLACEHOLDER) ||
            shape_placeholders(arena, evaluator, config, out, err)) &&
           fill_all_in(arena, config, out, err);
}
