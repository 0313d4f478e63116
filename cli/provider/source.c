#include "cli/provider/source.h"

#include "base/text.h"
#include "cli/output.h"
#include "cli/provider/profile_fetch.h"
#include "providers/profile_call.h"

#include <sys/prctl.h>

void source_guard(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

bool source_pairs(struct args *args, const char *flag, struct json out, struct err *err)
{
    for (const char *const *pair = args_values(args, flag); *pair; pair++) {
        struct str key, value;
        if (!str_cut(str_from(*pair), '=', &key, &value) || !key.len)
            return fail(err, "--%s takes KEY=VALUE", flag);
        if (!utf8_valid(value) || yyjson_mut_obj_getn(out.value, key.ptr, key.len))
            return fail(err, "--%s has a key twice, or a value that is not UTF-8; check it", flag);
        json_add_str(out, arena_cstr(&args->arena, key), str_trim(value));
    }
    return true;
}

bool source_add_secret(struct json out, const char *key, struct str value, struct err *err)
{
    str_consume(&value, STR("\xef\xbb\xbf")); /* as in $(cat FILE), if an editor put it there */
    if (!utf8_valid(value))
        return fail(err, "the value of %s is not UTF-8 text; check where it came from", key);
    if (yyjson_mut_obj_get(out.value, key))
        return fail(err, "%s is given twice; keep one", key);
    json_add_str(out, key, str_trim(value));
    return true;
}

bool source_given(struct args *args, const struct profile *profile, struct json out,
                  struct err *err)
{
    for (const char *const *pair = args_values(args, "credential"); *pair; pair++) {
        const struct profile_credential *credential;
        struct str given, value;
        bool has_value = str_cut(str_from(*pair), '=', &given, &value);
        if (!profile_require_credential(profile, given, &credential, err))
            return fail_prefix(err, "--credential");
        const char *key = profile_credential_key(credential, given);
        if (!has_value)
            value = str_from(getenv(key));
        if (!has_value && !str_trim(value).len)
            return fail(err, "--credential %s: that variable is not set; export it", key);
        if (!source_add_secret(out, key, value, err))
            return false;
    }
    return true;
}

static bool is_discoverable(const struct profile *profile,
                            const struct profile_credential *credential)
{
    FOR_EACH(name, profile->discovery.credentials)
        if (str_eq(*name, credential->name))
            return true;
    return !profile->discovery.credentials.count && credential->refresh.strategy != STRATEGY_SCRIPT;
}

static bool ask_script(struct arena *arena, const struct profile *profile, yyjson_val *config,
                       struct json out, struct err *err)
{
    struct profile_call call = {profile, PROFILE_DISCOVER,
                                .context = profile_context(arena, profile, config)};
    yyjson_val *found, *key, *value;
    size_t i, count;
    if (!profile_call_wait(arena, &call, &found, err))
        return false;
    yyjson_obj_foreach(found, i, count, key, value)
        if (str_trim(json_str(value)).len &&
            !source_add_secret(out, json_str(key).ptr, json_str(value), err))
            return false;
    return true;
}

bool source_discover(struct arena *arena, const struct profile *profile, yyjson_val *config,
                     struct json out, struct err *err)
{
    AUTO_BUF struct buf tried = {0};
    source_guard();
    if (profile_has(profile, PROFILE_DISCOVER) && !ask_script(arena, profile, config, out, err))
        return false;
    FOR_EACH(credential, profile->credentials)
        FOR_EACH(variable, credential->env_vars) {
            if (!is_discoverable(profile, credential))
                continue;
            struct str value = str_trim(str_from(getenv(variable->ptr)));
            buf_printf(&tried, "%s%s", tried.len ? " or " : "", variable->ptr);
            if (value.len && !yyjson_mut_obj_get(out.value, variable->ptr) &&
                !source_add_secret(out, variable->ptr, value, err))
                return false;
        }
    return yyjson_mut_obj_size(out.value) || !tried.len ||
           fail(err, "found no existing key for '%s'; set %s", profile->id.ptr, buf_cstr(&tried));
}

static bool has_base_url(struct json config, const struct profile *profile)
{
    FOR_EACH(variable, profile->base_url.env_vars)
        if (yyjson_mut_obj_get(config.value, variable->ptr))
            return true;
    return yyjson_mut_obj_get(config.value, "base_url") != NULL;
}

bool source_existing(struct api *api, const char *type, bool global, struct json config,
                     struct json body, struct err *err)
{
    struct profile profile;
    if (!profile_fetch_unresolved(api, type, global, &profile, err))
        return false;
    const char *moved_by = NULL;
    FOR_EACH(variable, profile.base_url.env_vars) {
        struct str url = str_trim(str_from(getenv(variable->ptr)));
        if (!url.len || has_base_url(config, &profile))
            continue;
        json_add_str(config, "base_url", url);
        moved_by = variable->ptr;
    }
    yyjson_val *frozen = json_freeze(config);
    json_add_copy(body, "config", frozen);
    if (!profile_fetch(api, type, global, frozen, &profile, err))
        return moved_by && fail_prefix(err, "with base_url from $%s", moved_by);
    if (moved_by)
        output_line(stderr, "→ Binding to %s, from $%s", profile.base_url.url.ptr, moved_by);
    return source_discover(api->arena, &profile, frozen, json_add_object(body, "credentials"), err);
}
