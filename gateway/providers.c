#include "gateway/providers.h"

#include "gateway/profiles.h"
#include "plugins/script.h"

#include <time.h>

#define SELECT_RECORD \
    "SELECT rowid, name, type, global_profile, config, labels, created_ms, resource_version " \
    "FROM providers "

static bool read_values(struct db *db, struct arena *arena, struct provider *out, struct err *err)
{
    DB_ROWS(rows, db,
            "SELECT key, sealed, expires_ms FROM credentials WHERE provider = ? ORDER BY key",
            out->name);
    while (db_next(&rows))
        *(struct provider_value *)ARENA_PUSH(arena, out->values.items, out->values.count) =
            (struct provider_value){arena_cstr(arena, db_str(&rows, 0)),
                                    arena_str(arena, db_str(&rows, 1)), (uint64_t)db_int(&rows, 2)};
    return db_finish(&rows, err);
}

static bool read_record(struct db_rows *rows, struct arena *arena, struct provider *out,
                        struct err *err)
{
    struct db *db = rows->db;
    *out = (struct provider){0};
    if (!db_next(rows))
        return db_finish(rows, err);
    *out = (struct provider){
        .row = db_int(rows, 0),
        .name = arena_cstr(arena, db_str(rows, 1)),
        .type = arena_cstr(arena, db_str(rows, 2)),
        .global_profile = db_int(rows, 3),
        .created_ms = (uint64_t)db_int(rows, 6),
        .resource_version = (uint64_t)db_int(rows, 7),
    };
    if (!json_parse(arena, db_str(rows, 4), &out->config, err) ||
        !json_parse(arena, db_str(rows, 5), &out->labels, err))
        return fail_prefix(err, "the record of provider '%s' is damaged", out->name);
    return db_finish(rows, err) && read_values(db, arena, out, err);
}

bool provider_find(struct db *db, struct arena *arena, const char *name, struct provider *out,
                   struct err *err)
{
    DB_ROWS(rows, db, SELECT_RECORD "WHERE name = ?", name);
    return read_record(&rows, arena, out, err);
}

bool provider_next(struct db *db, struct arena *arena, int64_t row, struct provider *out,
                   struct err *err)
{
    DB_ROWS(rows, db, SELECT_RECORD "WHERE rowid > ? ORDER BY rowid LIMIT 1", row);
    return read_record(&rows, arena, out, err);
}

bool provider_resolve(struct gateway *gateway, struct arena *arena, struct provider *provider,
                      struct err *err)
{
    return profiles_resolve(gateway, arena, provider->type, provider->global_profile,
                            provider->config, &provider->profile, err) ||
           fail_prefix(err, "provider '%s'", provider->name);
}

bool provider_load(struct gateway *gateway, struct arena *arena, const char *name,
                   struct provider *out, struct err *err)
{
    return provider_find(gateway->db, arena, name, out, err) &&
           (out->name ||
            fail(err, "there is no provider '%.80s'; see 'ultari provider list', or create it",
                 name)) &&
           provider_resolve(gateway, arena, out, err);
}

bool provider_of_request(struct request *request, struct provider *out)
{
    return provider_load(request->gateway, &request->arena, request_param(request, "provider"), out,
                         &request->err) ||
           refuse_as(request, out->name ? 409 : 404);
}

const struct provider_value *provider_value(const struct provider *provider, const char *key)
{
    FOR_EACH(value, provider->values)
        if (strcmp(value->key, key) == 0)
            return value;
    return NULL;
}

const struct profile_credential *provider_credential(const struct provider *provider,
                                                     const char *key)
{
    return profile_find_credential(&provider->profile, str_from(key));
}

const struct provider_value *provider_value_for(const struct provider *provider,
                                                const struct profile_credential *credential)
{
    FOR_EACH(value, provider->values)
        if (provider_credential(provider, value->key) == credential)
            return value;
    return NULL;
}

bool provider_key(const struct provider *provider, const char *given, const char **key,
                  struct err *err)
{
    const struct profile_credential *credential;
    if (!profile_require_credential(&provider->profile, str_from(given), &credential, err))
        return false;
    *key = profile_credential_key(credential, str_from(given));
    return true;
}

bool provider_add_secrets(struct gateway *gateway, struct arena *arena,
                          const struct provider *provider, struct json context, struct err *err)
{
    struct json secrets = json_add_object(context, "credentials");
    FOR_EACH(value, provider->values) {
        const struct profile_credential *credential = provider_credential(provider, value->key);
        struct str plain;
        if (!secret_open(gateway, arena,
                         (struct secret_name){SECRET_VALUE, provider->name, value->key},
                         value->sealed, &plain, err))
            return false;
        if (credential && plain.len && !yyjson_mut_obj_get(secrets.value, credential->name.ptr))
            script_add_bytes(secrets, credential->name.ptr, plain);
    }
    return true;
}

bool provider_store(struct db *db, const struct provider *provider, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    return db_run(db, err,
                  "INSERT INTO providers VALUES (?1, ?2, ?3, ?4, ?5, ?6, 1) ON CONFLICT DO UPDATE "
                  "SET type = ?2, global_profile = ?3, config = ?4, labels = ?5, "
                  "resource_version = resource_version + 1",
                  provider->name, provider->type, provider->global_profile,
                  json_object_text(&arena, provider->config),
                  json_object_text(&arena, provider->labels), clock_wall_ms());
}

bool provider_store_value(struct gateway *gateway, const struct provider *provider, const char *key,
                          struct str value, uint64_t expires_ms, bool aliases, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct str sealed;
    if (!secret_seal(gateway, &arena, (struct secret_name){SECRET_VALUE, provider->name, key},
                     value, &sealed, err) ||
        !db_run(gateway->db, err, "REPLACE INTO credentials VALUES (?, ?, ?, ?)", provider->name,
                key, db_blob(sealed), expires_ms))
        return false;
    FOR_EACH(other, provider->values)
        if (aliases && strcmp(other->key, key) != 0 &&
            provider_credential(provider, other->key) == provider_credential(provider, key) &&
            !provider_store_value(gateway, provider, other->key, value, expires_ms, false, err))
            return false;
    return true;
}

static bool parse_rfc3339(const char *text, uint64_t *ms)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (!rest || !*rest || !strchr("Z+-", *rest))
        return false;
    const char *end = *rest == 'Z' ? rest + 1 : strptime(rest + 1, "%H:%M", &zone);
    time_t offset = ((time_t)zone.tm_hour * 60 + zone.tm_min) * (*rest == '-' ? -60 : 60);
    int day = parts.tm_mday;
    time_t seconds = timegm(&parts) - offset;
    *ms = (uint64_t)seconds * 1000;
    return end && !*end && seconds > 0 && parts.tm_mday == day;
}

bool provider_store_expiry(struct db *db, const struct provider *provider, const char *key,
                           struct str time, struct err *err)
{
    /* 1973, and the year 9999. A smaller number is surely in seconds. */
    const uint64_t earliest_ms = 100000000000, latest_ms = 253402300799000;
    uint64_t ms;
    if (!(str_to_u64(time, latest_ms, &ms) || parse_rfc3339(time.ptr, &ms)) ||
        (ms && ms < earliest_ms))
        return fail(err,
                    "the expiry of %s is not a time; write it like 2030-01-31T12:00:00Z or in "
                    "milliseconds since 1970, or 0 for never",
                    key);
    bool found = false;
    FOR_EACH(value, provider->values) {
        if (!value->sealed.len ||
            provider_credential(provider, value->key) != provider_credential(provider, key))
            continue;
        found = true;
        if (!db_run(db, err, "UPDATE credentials SET expires_ms = ? WHERE provider = ? AND key = ?",
                    ms, provider->name, value->key))
            return false;
    }
    return found ||
           fail(err, "provider '%s' has no value of %s to expire; give one", provider->name, key);
}

void provider_describe(const struct provider *provider, struct json out)
{
    json_add_text(out, "name", provider->name);
    json_add_text(out, "type", provider->type);
    json_add_bool(out, "global_profile", provider->global_profile);
    json_add_copy(out, "labels", provider->labels);
    json_add_int(out, "resource_version", (int64_t)provider->resource_version);
    json_add_time(out, "created_at", provider->created_ms);
    json_add_copy(out, "config", provider->config);
    struct json keys = json_add_array(out, "credential_keys");
    struct json expiries = json_add_object(out, "credential_expires_at");
    FOR_EACH(value, provider->values) {
        json_add_text(keys, NULL, value->key);
        if (value->expires_ms)
            json_add_time(expiries, value->key, value->expires_ms);
    }
}
