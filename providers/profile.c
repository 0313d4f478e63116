#include "providers/profile_load.h"

bool profile_from_tree(struct arena *arena, const struct doc_node *tree, struct profile *out,
                       struct err *err)
{
    AUTO_BUF struct buf warnings = {0};
    struct err cause; /* warnings pass through it too, and must not reach the caller's */
    struct schema_reader reader = {
        .arena = arena, .file = out->file, .warnings = &warnings, .err = &cause};
    out->tree = profile_normalize(&reader, tree);
    if (!schema_read(&reader, &profile_type, &out->tree, out)) {
        *err = cause;
        return false;
    }
    out->warnings = arena_str(arena, buf_str(&warnings));
    return true;
}

bool profile_parse(struct arena *arena, const char *file, struct str text, struct profile *out,
                   struct err *err)
{
    struct doc_node tree;
    *out = (struct profile){.file = arena_cstr(arena, str_from(file))};
    return doc_parse(arena, file, text, &tree, err) && profile_from_tree(arena, &tree, out, err);
}

/* Undoes what reading did to share the structs of a policy. */
static void respell(struct json out)
{
    size_t i, count;
    yyjson_mut_val *item, *binaries = yyjson_mut_obj_remove_key(out.value, "binaries");
    struct json paths = json_add_array(out, "binaries");
    yyjson_mut_arr_foreach(binaries, i, count, item)
        json_add_text(paths, NULL, yyjson_mut_get_str(yyjson_mut_obj_get(item, "path")));
    yyjson_mut_val *endpoints = yyjson_mut_obj_get(out.value, "endpoints");
    yyjson_mut_arr_foreach(endpoints, i, count, item) {
        yyjson_mut_val *section = yyjson_mut_obj_remove_key(item, "json_rpc");
        yyjson_mut_obj_add_val(out.doc, item, "json_rpc_max_body_bytes",
                               yyjson_mut_obj_get(section, "max_body_bytes"));
    }
}

void profile_json(const struct profile *profile, struct json out)
{
    schema_write(&profile_type, profile, out);
    respell(out);
}

const char *profile_function_name(enum profile_function function)
{
    static const char *const names[] = {"configure", "placeholder", "discover",
                                        "verify",    "refresh",     "sign"};
    return names[function];
}

const struct profile_credential *profile_find_credential(const struct profile *profile,
                                                         struct str key)
{
    const struct profile_credential *named = NULL;
    FOR_EACH(credential, profile->credentials) {
        FOR_EACH(variable, credential->env_vars)
            if (str_eq(*variable, key))
                return credential;
        if (str_eq(credential->name, key))
            named = credential;
    }
    return named;
}

bool profile_require_credential(const struct profile *profile, struct str key,
                                const struct profile_credential **out, struct err *err)
{
    *out = profile_find_credential(profile, key);
    if (*out)
        return true;
    AUTO_BUF struct buf known = {0};
    FOR_EACH(credential, profile->credentials)
        buf_printf(&known, "%s%s", known.len ? ", " : "it has ",
                   profile_credential_key(credential, key));
    return fail(err, "profile '%s' has no such key; %s", profile->id.ptr,
                known.len ? buf_cstr(&known) : "it has none");
}

const char *profile_credential_key(const struct profile_credential *credential, struct str key)
{
    FOR_EACH(variable, credential->env_vars)
        if (str_eq(*variable, key))
            return variable->ptr;
    return credential->env_vars.count ? credential->env_vars.items[0].ptr : credential->name.ptr;
}

bool profile_binds(const struct profile_credential *credential,
                   const struct policy_endpoint *endpoint)
{
    struct str host = endpoint->host.text;
    FOR_EACH(allowed, credential->hosts)
        if (str_eq(allowed->text, host) ||
            (allowed->glob && !str_contains(host, STR("**")) && glob_match(allowed->glob, host)))
            return true;
    return !credential->hosts.count;
}
