/* From the attached providers to what their sandbox is given. */
#include "base/msg_setup.h"
#include "providers/placeholder.h"
#include "providers/profile_call.h"

#define APPEND(arena, array, type) (*(type *)ARENA_PUSH(arena, (array).items, (array).count))

static void bind_to(struct arena *arena, struct keyring_key *key,
                    const struct policy_endpoint *endpoint)
{
    FOR_EACH(port, endpoint->ports)
        APPEND(arena, key->bindings, struct keyring_binding) =
            (struct keyring_binding){endpoint->host, endpoint->path, (uint16_t)*port};
}

static void add_bindings(struct arena *arena, struct keyring_key *key,
                         const struct keyring_source *source,
                         const struct profile_credential *credential, const struct policy *policy)
{
    FOR_EACH(endpoint, source->profile->endpoints)
        if (profile_binds(credential, endpoint))
            bind_to(arena, key, endpoint);
    if (source->profile->endpoints.count)
        return;
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (str_eq(endpoint->credential_binding.provider, source->name) &&
                profile_binds(credential, endpoint))
                bind_to(arena, key, endpoint);
}

static struct str place_of(const struct profile_credential *credential)
{
    if (credential->auth_style == AUTH_QUERY)
        return credential->query_param;
    return credential->auth_style == AUTH_PATH ? credential->path_template
                                               : credential->header_name;
}

static bool is_variable_of(const struct profile_credential *credential, struct str key)
{
    FOR_EACH(variable, credential->env_vars)
        if (str_eq(*variable, key))
            return true;
    return false;
}

static void add_key(struct keyring *keyring, struct keyring_provider *provider,
                    const struct keyring_source *source, const struct keyring_value *value,
                    const struct policy *policy)
{
    struct arena *arena = &keyring->arena;
    const struct profile_credential *credential =
        profile_find_credential(source->profile, value->key);
    if (!credential)
        return;
    AUTO_BUF struct buf placeholder = {0};
    placeholder_make(&placeholder, source->attachment, value->key, credential->placeholder);
    struct keyring_key key = {
        .provider = (uint32_t)keyring->providers.count,
        .name = credential->name,
        .variable = value->key,
        .placeholder = arena_str(arena, buf_str(&placeholder)),
        .value = value->value,
        .expires_ms = value->expires_ms,
        .auth_style = credential->auth_style,
        .place = place_of(credential),
    };
    add_bindings(arena, &key, source, credential, policy);
    if (!key.bindings.count)
        return;
    APPEND(arena, keyring->keys, struct keyring_key) = key;
    if (is_variable_of(credential, value->key))
        APPEND(arena, provider->env, struct profile_pair) =
            (struct profile_pair){.key = value->key, .value = key.placeholder};
}

static void add_file(struct arena *arena, struct keyring_provider *provider,
                     const struct profile_file *file)
{
    const char *path = arena_printf(arena, SETUP_FILES_FOLDER "/%.*s/%.*s", STR_ARG(provider->name),
                                    STR_ARG(file->path));
    APPEND(arena, provider->files, struct profile_pair) = (struct profile_pair){
        .key = str_from(path + strlen(SETUP_FILES_FOLDER "/")), .value = file->content};
    if (file->env_var.len)
        APPEND(arena, provider->env, struct profile_pair) =
            (struct profile_pair){.key = file->env_var, .value = str_from(path)};
}

static void add_signer(struct arena *arena, struct keyring_provider *provider,
                       const struct keyring_source *source)
{
    yyjson_val *config;
    struct err ignored;
    if (!json_parse(arena, source->config, &config, &ignored))
        config = NULL;
    AUTO_BUF struct buf context = {0};
    json_write(&context, profile_context(arena, source->profile, config));
    provider->context = arena_str(arena, buf_str(&context));
    provider->script = source->profile->script;
    provider->script_file = str_from(source->profile->file);
    provider->sign_body = source->profile->sign_body;
}

static void add_provider(struct keyring *keyring, const struct keyring_source *source,
                         const struct policy *policy)
{
    struct arena *arena = &keyring->arena;
    struct keyring_provider provider = {.name = source->name};
    FOR_EACH(pair, source->profile->env)
        APPEND(arena, provider.env, struct profile_pair) = *pair;
    FOR_EACH(file, source->profile->files)
        add_file(arena, &provider, file);
    FOR_EACH(value, source->values)
        add_key(keyring, &provider, source, value, policy);
    if (profile_has(source->profile, PROFILE_SIGN))
        add_signer(arena, &provider, source);
    APPEND(arena, keyring->providers, struct keyring_provider) = provider;
}

void keyring_encode(struct buf *out, const struct keyring_source *sources, size_t count,
                    const struct policy *policy)
{
    struct keyring keyring = {0};
    for (size_t i = 0; i < count; i++)
        add_provider(&keyring, &sources[i], policy);
    keyring_layout(&(struct wire){.out = out}, &keyring);
    arena_free(&keyring.arena);
}
