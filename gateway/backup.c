#include "gateway/backup.h"

#include "base/encode.h"
#include "base/pathname.h"
#include "gateway/providers.h"
#include "gateway/revisions.h"
#include "gateway/server.h"
#include "gateway/settings.h"
#include "providers/vault.h"

/* A restore is one request. */
enum { LARGEST_CONTENTS = SERVER_LARGEST_BODY - (1 << 20) };

struct collection {
    struct gateway *gateway;
    struct arena *arena;
    struct err *err;
    enum backup_secrets secrets;
    struct json contents, left_out;
};

static void leave_out(struct collection *c, const char *section, const char *name)
{
    json_add_text(c->left_out, NULL, arena_printf(c->arena, "%s/%s", section, name));
}

static bool add_settings(struct collection *c)
{
    struct settings global;
    if (!settings_load(c->gateway->db, c->arena, NULL, &global, c->err))
        return false;
    struct json section = json_add_object(c->contents, "setting");
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        const char *value = global.values[each];
        if (!value)
            continue;
        /* A command may hold the URL of a webhook, and a proxy's URL a password. */
        bool secret = each == SETTING_NOTIFY_COMMAND ||
                      strcmp(value, setting_shown(c->arena, each, value)) != 0;
        if (secret && c->secrets == BACKUP_NO_SECRETS)
            leave_out(c, "setting", setting_kinds[each].key);
        else
            json_add_text(section, setting_kinds[each].key, value);
    }
    return true;
}

static bool add_profiles(struct collection *c, const char *name, bool global)
{
    struct json section = json_add_object(c->contents, name);
    DB_ROWS(rows, c->gateway->db,
            "SELECT id, file, text FROM profiles WHERE global = ? ORDER BY id", global);
    while (db_next(&rows)) {
        struct json profile = json_add_object(section, db_text(&rows, 0));
        json_add_str(profile, "file", pathname_last(db_str(&rows, 1)));
        json_add_str(profile, "text", db_str(&rows, 2));
    }
    return db_finish(&rows, c->err);
}

/* The query gives names and texts. */
static bool add_texts(struct collection *c, const char *name, struct db_rows *rows)
{
    struct json section = json_add_object(c->contents, name);
    while (db_next(rows))
        json_add_str(section, db_text(rows, 0), db_str(rows, 1));
    return db_finish(rows, c->err);
}

static bool add_hooks(struct collection *c)
{
    DB_ROWS(rows, c->gateway->db, "SELECT name, source FROM hooks ORDER BY name");
    return add_texts(c, "hook", &rows);
}

static bool add_policies(struct collection *c)
{
    DB_ROWS(global, c->gateway->db,
            "SELECT 'global', policy FROM revisions WHERE sandbox IS NULL AND status = ?",
            REVISION_LOADED);
    DB_ROWS(own, c->gateway->db,
            "SELECT name, (SELECT policy FROM revisions WHERE sandbox = id ORDER BY version DESC) "
            "FROM sandboxes WHERE past_run_ms IS NULL ORDER BY name");
    return add_texts(c, "policy", &global) && add_texts(c, BACKUP_SANDBOX_POLICIES, &own);
}

static bool add_record(struct collection *c, const struct provider *provider, struct json out)
{
    json_add_text(out, "name", provider->name);
    json_add_text(out, "type", provider->type);
    json_add_bool(out, "global_profile", provider->global_profile);
    json_add_copy(out, "config", provider->config);
    json_add_copy(out, "labels", provider->labels);
    struct json values = json_add_object(out, "credentials");
    struct json expiries = json_add_object(out, "credential_expires_at");
    FOR_EACH(value, provider->values) {
        struct str plain;
        if (!value->sealed.len || !provider_credential(provider, value->key))
            continue; /* not minted yet, or its profile has dropped it */
        if (!secret_open(c->gateway, c->arena,
                         (struct secret_name){SECRET_VALUE, provider->name, value->key},
                         value->sealed, &plain, c->err))
            return false;
        json_add_str(values, value->key, plain);
        if (value->expires_ms)
            json_add_text(expiries, value->key,
                          arena_printf(c->arena, "%ju", (uintmax_t)value->expires_ms));
    }
    return true;
}

static bool add_refreshes(struct collection *c, const struct provider *provider, struct json out)
{
    DB_ROWS(rows, c->gateway->db,
            "SELECT key, sealed, next_ms FROM refreshes WHERE provider = ? ORDER BY key",
            provider->name);
    while (db_next(&rows)) {
        const char *key = db_text(&rows, 0);
        struct str plain;
        yyjson_val *material;
        if (!provider_credential(provider, key))
            continue;
        if (!secret_open(c->gateway, c->arena,
                         (struct secret_name){SECRET_MATERIAL, provider->name, key},
                         db_str(&rows, 1), &plain, c->err) ||
            !json_parse(c->arena, plain, &material, c->err))
            return false;
        struct json refresh = json_add_object(out, key);
        json_add_copy(refresh, "material", material);
        json_add_int(refresh, "next_ms", db_int(&rows, 2));
    }
    return db_finish(&rows, c->err);
}

static bool add_providers(struct collection *c)
{
    struct json section = json_add_object(c->contents, "provider");
    for (struct provider provider = {0};;) {
        if (!provider_next(c->gateway->db, c->arena, provider.row, &provider, c->err))
            return false;
        if (!provider.name)
            return true;
        if (c->secrets != BACKUP_ALL_SECRETS) {
            leave_out(c, "provider", provider.name);
            continue;
        }
        struct json item = json_add_object(section, provider.name);
        if (!provider_resolve(c->gateway, c->arena, &provider, c->err) ||
            !add_record(c, &provider, json_add_object(item, "record")) ||
            !add_refreshes(c, &provider, json_add_object(item, "refreshes")))
            return false;
    }
}

bool backup_collect(struct request *request, enum backup_secrets secrets, struct json left_out,
                    yyjson_val **out)
{
    struct collection c = {
        request->gateway, &request->arena, &request->err, secrets, json_object(&request->arena),
        left_out};
    if (!add_settings(&c) || !add_profiles(&c, "global-profile", true) ||
        !add_profiles(&c, "profile", false) || !add_hooks(&c) || !add_providers(&c) ||
        !add_policies(&c))
        return false;
    *out = json_freeze(c.contents);
    return true;
}

static void add_counts(yyjson_val *contents, struct json out)
{
    size_t i, count;
    yyjson_val *name, *section;
    yyjson_obj_foreach(contents, i, count, name, section)
        json_add_int(out, yyjson_get_str(name), (int64_t)yyjson_obj_size(section));
}

/* Secrets are sealed here, so that still no reply holds one. */
static bool make_backup(struct request *request)
{
    const char *secret = fields_text(&request->body, "secret");
    if (secret && strlen(secret) < VAULT_KEY_FILE_MIN)
        fields_reject(&request->body, "secret", "must have %d characters or more",
                      VAULT_KEY_FILE_MIN);
    yyjson_val *contents;
    if (!request_check(request) ||
        !backup_collect(request, secret ? BACKUP_ALL_SECRETS : BACKUP_NO_SECRETS,
                        json_add_array(request->reply, "left_out"), &contents))
        return false;
    struct str text = json_object_text(&request->arena, contents);
    if (text.len > LARGEST_CONTENTS)
        return refuse(request, 413,
                      "the backup would pass %d MiB; delete some profiles, hooks or sandboxes",
                      LARGEST_CONTENTS >> 20);
    add_counts(contents, json_add_object(request->reply, "counts"));
    if (!secret) {
        json_add_copy(request->reply, "contents", contents);
        return true;
    }
    AUTO_VAULT struct vault vault = {0};
    vault_derive(str_from(secret), &vault);
    AUTO_BUF struct buf sealed = {0};
    base64_encode(&sealed, vault_seal(&vault, &request->arena, BACKUP_LABEL, text));
    json_add_str(request->reply, "sealed", buf_str(&sealed));
    return true;
}

const struct feature feature_backup = {
    .routes =
        (const struct route[]){
            {"POST", "/v1/backup", make_backup},
            {"POST", "/v1/restore", backup_restore},
            {0},
        },
};
