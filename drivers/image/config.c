#include "drivers/image/config.h"

#include "policy/edit.h"
#include "policy/print.h"

enum { LONGEST_USER = 32 };

/* A line of /etc/passwd or, with no `group`, of /etc/group. */
struct account {
    struct str name;
    uint64_t id, group;
};

static bool parse_id(struct str text, uint64_t *id)
{
    return str_to_u64(text, UINT32_MAX - 1, id);
}

static bool parse_account(struct str line, struct account *out)
{
    struct str password, id, group;
    *out = (struct account){0};
    if (!str_next(&line, ':', &out->name) || !str_next(&line, ':', &password) ||
        !str_next(&line, ':', &id) || !parse_id(id, &out->id))
        return false;
    if (!str_next(&line, ':', &group) || !parse_id(group, &out->group))
        out->group = 0;
    return true;
}

/* A number needs no line of its own. */
static bool find_account(struct arena *arena, const struct image_files *files, const char *path,
                         struct str wanted, struct account *out, struct err *err)
{
    AUTO_BUF struct buf text = {0};
    bool found;
    if (!files->read(files, path, &text, &found, err))
        return false;
    uint64_t id = 0;
    bool numeric = parse_id(wanted, &id);
    for (struct str rest = buf_str(&text), line; str_next(&rest, '\n', &line);) {
        if (parse_account(line, out) && (numeric ? out->id == id : str_eq(out->name, wanted))) {
            out->name = arena_str(arena, out->name);
            return true;
        }
    }
    *out = (struct account){.id = id};
    return numeric || str_eq(wanted, STR("root")) ||
           fail(err, "the image's USER names '%.*s', whom its %s lacks; rebuild it with a number",
                STR_ARG(str_head(wanted, 80)), path);
}

static bool is_plain_name(struct str name)
{
    return name.len && name.len <= LONGEST_USER && str_consists_of(name, "-_.") &&
           !str_eq(name, STR("root"));
}

static bool read_user(struct arena *arena, struct str text, const struct image_files *files,
                      struct image_config *out, struct err *err)
{
    struct str user_text, group_text;
    struct account user = {0}, group = {0};
    str_cut(text, ':', &user_text, &group_text);
    if (user_text.len && !find_account(arena, files, "/etc/passwd", user_text, &user, err))
        return false;
    if (!user.id)
        return true;
    if (group_text.len && !find_account(arena, files, "/etc/group", group_text, &group, err))
        return false;
    out->uid = (uint32_t)user.id;
    out->gid = (uint32_t)(group_text.len ? group.id : user.group);
    out->user = is_plain_name(user.name) ? user.name.ptr : NULL;
    return true;
}

static const char *const *read_env(struct arena *arena, yyjson_val *given)
{
    const char **env = NULL;
    size_t count = 0, i, most;
    yyjson_val *item;
    yyjson_arr_foreach(given, i, most, item) {
        struct str variable = json_str(item), name, value;
        if (str_cut(variable, '=', &name, &value) && name.len && !str_has(variable, '\0') &&
            !str_starts(name, STR("OPENSHELL_")))
            *ARENA_PUSH(arena, env, count) = arena_cstr(arena, variable);
    }
    *ARENA_PUSH(arena, env, count) = NULL;
    return env;
}

bool image_config_read(struct arena *arena, yyjson_val *config, const struct image_files *files,
                       struct image_config *out, struct err *err)
{
    *out = (struct image_config){.env = read_env(arena, yyjson_obj_get(config, "Env"))};
    return read_user(arena, json_str(yyjson_obj_get(config, "User")), files, out, err);
}

/* The option by which an endpoint would send a key where its profile does not; or NULL. */
static const char *key_option(const struct policy_endpoint *e)
{
    if (e->credential_binding.at.line)
        return "credential_binding";
    if (e->request_body_credential_rewrite)
        return "request_body_credential_rewrite";
    return e->websocket_credential_rewrite ? "websocket_credential_rewrite" : NULL;
}

/* Whoever built the image also wrote the workload. */
static bool check_strangers_policy(const struct policy *policy, struct err *err)
{
    FOR_EACH(rule, policy->rules)
        FOR_EACH(e, rule->endpoints)
            if (key_option(e))
                return fail(err, "rule '%.80s' has %s, and an image may not say where a key goes",
                            rule->key.ptr, key_option(e));
    FOR_EACH(middleware, policy->middlewares)
        if (middleware->kind == MIDDLEWARE_LUA)
            return fail(err, "middleware '%.80s' would run the image's Lua outside the sandbox",
                        middleware->key.ptr);
    return !policy->overrides.at.line ||
           fail(err, "it has network_overrides, which would also govern your providers' rules");
}

bool image_policy(struct arena *arena, const struct image_files *files, struct str *yaml,
                  struct err *err)
{
    AUTO_BUF struct buf text = {0};
    AUTO_POLICY const struct policy *policy = NULL;
    bool found;
    *yaml = STR("");
    if (!files->read(files, IMAGE_POLICY_FILE, &text, &found, err))
        return false;
    if (!found)
        return true;
    if (!policy_parse(IMAGE_POLICY_FILE, buf_str(&text), &policy, err) ||
        !policy_check_enforceable(policy, err))
        return fail_prefix(err, "the image's policy is invalid (--policy takes its place)");
    if (!check_strangers_policy(policy, err))
        return fail_prefix(err, "the image's " IMAGE_POLICY_FILE " is refused (if you trust it, "
                                "give a copy with --policy)");
    struct policy_edit edit = policy_edit_begin(arena, policy);
    for (size_t i = 0; i < edit.draft.rules.count; i++)
        edit.rules[i].public_only = true;
    *yaml = policy_yaml(&edit.draft, arena);
    return true;
}
