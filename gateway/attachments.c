#include "gateway/attachments.h"

#include "base/random.h"
#include "gateway/logs.h"
#include "gateway/recent.h"
#include "gateway/revisions.h"
#include "plugins/script.h"
#include "providers/compose.h"

/* Providers, loaded, each with the form that composing and keyrings take. */
struct attached {
    struct provider *providers;
    struct keyring_source *sources;
    size_t count;
};

bool attachments_providers(struct db *db, struct arena *arena, const char *sandbox_id,
                           const char *const **names, struct err *err)
{
    const char **list = NULL;
    size_t count = 0;
    DB_ROWS(rows, db, "SELECT provider FROM attachments WHERE sandbox = ? ORDER BY rowid",
            sandbox_id);
    while (db_next(&rows))
        *ARENA_PUSH(arena, list, count) = arena_cstr(arena, db_str(&rows, 0));
    *ARENA_PUSH(arena, list, count) = NULL;
    *names = list;
    return db_finish(&rows, err);
}

bool attachments_users(struct db *db, struct arena *arena, const char *provider,
                       const struct provider_user **users, struct err *err)
{
    struct provider_user *list = NULL;
    size_t count = 0;
    DB_ROWS(rows, db,
            "SELECT id, name FROM attachments JOIN sandboxes ON id = sandbox "
            "WHERE provider = ? AND past_run_ms IS NULL ORDER BY name",
            provider);
    while (db_next(&rows))
        *ARENA_PUSH(arena, list, count) = (struct provider_user){
            arena_cstr(arena, db_str(&rows, 0)), arena_cstr(arena, db_str(&rows, 1))};
    *ARENA_PUSH(arena, list, count) = (struct provider_user){0};
    *users = list;
    return db_finish(&rows, err);
}

bool attachments_add(struct db *db, const char *sandbox_id, const char *const *names,
                     struct err *err)
{
    for (; *names; names++) {
        char seed[32];
        random_fill(seed, sizeof seed);
        if (!db_run(db, err, "INSERT OR IGNORE INTO attachments VALUES (?, ?, ?)", sandbox_id,
                    *names, db_blob((struct str){seed, sizeof seed})))
            return false;
    }
    return true;
}

static bool is_repeat(const char *const *names, size_t place)
{
    for (size_t i = 0; i < place; i++)
        if (strcmp(names[i], names[place]) == 0)
            return true;
    return false;
}

static bool load(struct gateway *gateway, struct arena *arena, const char *const *names,
                 struct attached *out, struct err *err)
{
    size_t count = cstr_list_count(names);
    if (count > ATTACHMENTS_MAX)
        return fail(err, "a sandbox has at most %d providers; leave some out", ATTACHMENTS_MAX);
    *out = (struct attached){.providers = arena_alloc(arena, count, sizeof *out->providers),
                             .sources = arena_alloc(arena, count, sizeof *out->sources)};
    for (size_t i = 0; i < count; i++) {
        struct provider *provider = &out->providers[out->count];
        if (is_repeat(names, i))
            continue;
        if (!provider_load(gateway, arena, names[i], provider, err))
            return false;
        out->sources[out->count++] =
            (struct keyring_source){.name = str_from(provider->name),
                                    .profile = &provider->profile,
                                    .config = json_object_text(arena, provider->config)};
    }
    return true;
}

static bool load_attached(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                          struct attached *out, struct err *err)
{
    const char *const *names;
    return attachments_providers(gateway->db, arena, sandbox_id, &names, err) &&
           load(gateway, arena, names, out, err);
}

/* Checking */

/* A variable holds one placeholder, so a second provider's key would silently go unused. */
static bool check_variables(const struct attached *all, struct err *err)
{
    for (const struct provider *a = all->providers; a < all->providers + all->count; a++)
        for (const struct provider *b = all->providers; b < a; b++)
            FOR_EACH(value, a->values) {
                const struct profile_credential *credential = provider_credential(a, value->key);
                if (credential && credential->env_vars.count && provider_value(b, value->key))
                    return fail(err, "providers '%s' and '%s' both set %s; attach only one",
                                b->name, a->name, value->key);
            }
    return true;
}

bool attachments_check(struct gateway *gateway, const char *const *names, const struct policy *own,
                       struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct attached all;
    return load(gateway, &arena, names, &all, err) && check_variables(&all, err) &&
           compose_check(own, all.sources, all.count, err);
}

bool attachments_check_sandbox(struct gateway *gateway, const char *sandbox_id,
                               const struct policy *own, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *saved = NULL;
    struct revision latest;
    const char *const *names;
    return (own || (revisions_find(gateway->db, &arena, sandbox_id, 0, &latest, err) &&
                    recent_parse(latest.text, &saved, err))) &&
           attachments_providers(gateway->db, &arena, sandbox_id, &names, err) &&
           attachments_check(gateway, names, own ? own : saved, err);
}

bool attachments_check_users(struct gateway *gateway, const char *provider, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const struct provider_user *user;
    if (!attachments_users(gateway->db, &arena, provider, &user, err))
        return false;
    for (; user->id; user++)
        if (!attachments_check_sandbox(gateway, user->id, NULL, err))
            return fail_prefix(err, "in sandbox '%s'", user->name);
    return true;
}

bool attachments_check_type(struct gateway *gateway, const char *type, struct err *err)
{
    for (struct provider provider = {0};;) {
        AUTO_ARENA struct arena arena = {0};
        if (!provider_next(gateway->db, &arena, provider.row, &provider, err))
            return false;
        if (!provider.name)
            return true;
        if (strcmp(provider.type, type) == 0 &&
            (!provider_resolve(gateway, &arena, &provider, err) ||
             !attachments_check_users(gateway, provider.name, err)))
            return false;
    }
}

/* One that cannot be read stays empty. */
static bool open_values(struct gateway *gateway, struct arena *arena,
                        const struct provider *provider, struct keyring_source *source,
                        struct err *err)
{
    struct keyring_value *values = arena_alloc(arena, provider->values.count, sizeof *values);
    bool all = true;
    source->values.items = values;
    FOR_EACH(stored, provider->values) {
        struct keyring_value *value = &values[source->values.count++];
        *value = (struct keyring_value){str_from(stored->key), .expires_ms = stored->expires_ms};
        all &= secret_open(gateway, arena,
                           (struct secret_name){SECRET_VALUE, provider->name, stored->key},
                           stored->sealed, &value->value, err);
    }
    return all;
}

bool attachments_check_values(struct gateway *gateway, const char *const *names, struct err *err)
{
    for (; *names; names++) {
        AUTO_SECRET_ARENA struct arena arena = {0};
        struct provider provider;
        if (!provider_find(gateway->db, &arena, *names, &provider, err) ||
            !open_values(gateway, &arena, &provider, &(struct keyring_source){0}, err))
            return false;
    }
    return true;
}

/* What a sandbox gets */

bool attachments_add_rules(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                           struct str *policy, struct err *err)
{
    AUTO_ARENA struct arena scratch = {0};
    AUTO_POLICY const struct policy *own = NULL;
    struct attached all;
    if (!load_attached(gateway, &scratch, sandbox_id, &all, err))
        return false;
    if (!all.count)
        return true;
    if (!recent_parse(*policy, &own, err))
        return false;
    struct policy_edit edit = policy_edit_begin(&scratch, own);
    compose_rules(&edit, all.sources, all.count);
    *policy = policy_yaml(&edit.draft, arena);
    return true;
}

static bool read_seed(struct db *db, struct arena *arena, const char *sandbox_id,
                      struct keyring_source *source, struct err *err)
{
    DB_ROWS(rows, db, "SELECT seed FROM attachments WHERE sandbox = ? AND provider = ?", sandbox_id,
            source->name);
    if (db_next(&rows))
        source->attachment = arena_str(arena, db_str(&rows, 0));
    return db_finish(&rows, err);
}

static void log_provider(struct gateway *gateway, const char *sandbox_id, const char *provider,
                         const char *message, const char *failure)
{
    gateway_log(gateway, sandbox_id,
                &(struct event){.class = EVENT_CONFIG,
                                .activity = failure ? STR("DEGRADED") : STR("UPDATED"),
                                .severity = failure ? SEVERITY_HIGH : SEVERITY_INFO,
                                .message = str_from(message),
                                .reason = str_from(failure),
                                .fields = {{"provider", str_from(provider)}}});
}

bool attachments_configure(struct gateway *gateway, struct arena *arena, const char *sandbox_id,
                           struct msg_configure *message, struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    AUTO_BUF struct buf keyring = {.secret = true};
    struct attached all;
    bool runs_lua = false;
    if (!load_attached(gateway, arena, sandbox_id, &all, err))
        return false;
    if (!all.count && !str_contains(message->policy, STR(MIDDLEWARE_LUA_NAME)))
        return true;
    for (size_t i = 0; i < all.count; i++) {
        struct err why;
        if (!read_seed(gateway->db, arena, sandbox_id, &all.sources[i], err))
            return false;
        if (!open_values(gateway, arena, &all.providers[i], &all.sources[i], &why))
            log_provider(gateway, sandbox_id, all.providers[i].name, "gateway withheld a key",
                         why.text);
        runs_lua = runs_lua || profile_has(all.sources[i].profile, PROFILE_SIGN);
    }
    if (!recent_parse(message->policy, &policy, err))
        return false;
    keyring_encode(&keyring, all.sources, all.count, policy);
    message->keyring = arena_str(arena, buf_str(&keyring));
    FOR_EACH(m, policy->middlewares)
        runs_lua = runs_lua || m->kind == MIDDLEWARE_LUA;
    return !runs_lua || script_host_start(&message->script_host, err);
}

void attachments_announce(struct gateway *gateway, const char *provider, const char *what,
                          const char *failure)
{
    AUTO_ARENA struct arena arena = {0};
    const struct provider_user *user;
    struct err err;
    if (!attachments_users(gateway->db, &arena, provider, &user, &err)) {
        report("%s", err.text);
        gateway_reconfigure(gateway, NULL);
        return;
    }
    for (; user->id; user++) {
        log_provider(gateway, user->id, provider, what, failure);
        gateway_reconfigure(gateway, user->id);
    }
}
