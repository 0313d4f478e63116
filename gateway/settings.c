#include "gateway/settings.h"

#include "drivers/kubernetes/objects.h"
#include "gateway/logs.h"
#include "gateway/sandboxes.h"
#include "net/company.h"
#include "net/http_client.h"
#include "net/trust.h"
#include "policy/address.h"

/* What is stored for one sandbox or, with NULL, globally. Keys of other versions are skipped. */
static bool load_scope(struct db *db, struct arena *arena, const char *sandbox_id,
                       struct settings *onto, struct err *err)
{
    DB_ROWS(rows, db, "SELECT key, value FROM settings WHERE sandbox IS ?", sandbox_id);
    while (db_next(&rows)) {
        enum setting setting;
        struct err unknown;
        if (setting_find(db_text(&rows, 0), &setting, &unknown))
            onto->values[setting] = arena_cstr(arena, db_str(&rows, 1));
    }
    return db_finish(&rows, err);
}

bool settings_load(struct db *db, struct arena *arena, const char *sandbox_id, struct settings *out,
                   struct err *err)
{
    *out = (struct settings){0};
    return (!sandbox_id || load_scope(db, arena, sandbox_id, out, err)) &&
           load_scope(db, arena, NULL, out, err);
}

bool settings_insert(struct db *db, const char *sandbox_id, enum setting setting, const char *value,
                     struct err *err)
{
    return db_run(db, err, "INSERT INTO settings VALUES (?, ?, ?)", sandbox_id,
                  setting_kinds[setting].key, value);
}

/* Adds the value in force, and where it comes from. */
static bool describe(struct request *request, const char *sandbox_id, enum setting setting,
                     struct json out)
{
    struct db *db = request->gateway->db;
    struct settings effective, global;
    if (!settings_load(db, &request->arena, sandbox_id, &effective, &request->err) ||
        !settings_load(db, &request->arena, NULL, &global, &request->err))
        return false;
    const char *unless_global = effective.values[setting] ? "sandbox" : "default";
    json_add_text(out, "value",
                  setting_shown(&request->arena, setting, settings_text(&effective, setting)));
    json_add_text(out, "scope", global.values[setting] ? "global" : unless_global);
    return true;
}

static bool list_settings(struct request *request)
{
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id))
        return false;
    json_add_text(request->reply, "scope", id ? "sandbox" : "global");
    if (id)
        json_add_text(request->reply, "sandbox", request_param(request, "sandbox"));
    struct json all = json_add_object(request->reply, "settings");
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        const struct setting_kind *kind = &setting_kinds[each];
        if (!(id && kind->global_only) &&
            !describe(request, id, each, json_add_object(all, kind->key)))
            return false;
    }
    return true;
}

static bool find_target(struct request *request, const char **sandbox_id, enum setting *setting)
{
    if (!request_check(request) || !sandbox_of_request(request, sandbox_id))
        return false;
    if (!setting_find(request_param(request, "key"), setting, &request->err))
        return refuse_as(request, 400);
    if (*sandbox_id && setting_kinds[*setting].global_only)
        return refuse(request, 400, "%s does not belong to one sandbox; use --global",
                      setting_kinds[*setting].key);
    return true;
}

static void announce(struct gateway *gateway, const char *sandbox_id, enum setting setting,
                     const char *value)
{
    const char *key = setting_kinds[setting].key;
    /* A command may hold a secret, such as the URL of a webhook. */
    const char *shown = setting == SETTING_NOTIFY_COMMAND ? NULL : value;
    gateway_log(gateway, sandbox_id,
                &(struct event){.class = EVENT_CONFIG,
                                .activity = STR("UPDATED"),
                                .message = value ? STR("Setting changed") : STR("Setting deleted"),
                                .fields = {{"scope", sandbox_id ? STR("sandbox") : STR("global")},
                                           {"key", str_from(key)},
                                           {"value", str_from(shown)}}});
    gateway_reconfigure(gateway, sandbox_id);
}

/* A NULL value deletes. */
static bool store(struct request *request, const char *sandbox_id, enum setting setting,
                  const char *value)
{
    struct db *db = request->gateway->db;
    struct err *err = &request->err;
    const char *key = setting_kinds[setting].key;
    DB_TRANSACTION(change, db, DB_DURABLE);
    if (!db_run(db, err, "DELETE FROM settings WHERE sandbox IS ? AND key = ?", sandbox_id, key))
        return false;
    bool existed = db_changes(db) > 0;
    if (value && !settings_insert(db, sandbox_id, setting, value, err))
        return false;
    if (!db_commit(&change, err))
        return false;
    value = setting_shown(&request->arena, setting, value);
    if (value || existed)
        announce(request->gateway, sandbox_id, setting, value);

    json_add_text(request->reply, "key", key);
    if (value)
        json_add_text(request->reply, "value", value);
    else
        json_add_bool(request->reply, "deleted", existed);
    return describe(request, sandbox_id, setting, json_add_object(request->reply, "effective"));
}

/* A switch or a number may also come in its own JSON type. */
static const char *read_value(struct request *request)
{
    yyjson_val *value = yyjson_obj_get(request->body.object, "value");
    if (!yyjson_is_bool(value) && !yyjson_is_uint(value))
        return fields_required_text(&request->body, "value");
    value = fields_any(&request->body, "value");
    if (yyjson_is_bool(value))
        return yyjson_is_true(value) ? "true" : "false";
    return arena_printf(&request->arena, "%ju", (uintmax_t)yyjson_get_uint(value));
}

/* What setting_parse cannot know. */
static bool is_usable(struct arena *arena, enum setting setting, const char *value, struct err *err)
{
    struct address_ranges ranges;
    struct company_proxy proxy;
    if (setting == SETTING_TRUSTED_PRIVATE_RANGES)
        return address_ranges_parse(arena, str_from(value), &ranges, err);
    if (setting == SETTING_DNS_ADDRESS_RANGE)
        return address_range_for_names(value, &(struct address_range){0}, err);
    if (setting == SETTING_UPSTREAM_PROXY && value[0])
        return company_parse_url(arena, str_from(value), &proxy, err) ||
               fail_prefix(err, "upstream_proxy is unusable");
    if (setting != SETTING_UPSTREAM_CA_FILE || !value[0])
        return objects_check_setting(setting, value, err);
    AUTO_BUF struct buf pem = {0};
    return trust_read(&(struct trust){.extra = value}, &pem, err);
}

static bool check_value(struct request *request, enum setting setting, const char *typed,
                        const char **value)
{
    return (setting_parse(&request->arena, setting, typed, value, &request->err) &&
            is_usable(&request->arena, setting, *value, &request->err)) ||
           refuse_as(request, 400);
}

bool settings_stage(struct request *request, const char *key, const char *typed)
{
    struct db *db = request->gateway->db;
    struct err *err = &request->err;
    const char *value;
    enum setting setting;
    return (setting_find(key, &setting, err) || refuse_as(request, 400)) &&
           check_value(request, setting, typed, &value) &&
           db_run(db, err, "DELETE FROM settings WHERE sandbox IS NULL AND key = ?",
                  setting_kinds[setting].key) &&
           settings_insert(db, NULL, setting, value, err);
}

static bool set_setting(struct request *request)
{
    const char *typed = read_value(request);
    const char *id, *value;
    enum setting setting;
    return find_target(request, &id, &setting) && check_value(request, setting, typed, &value) &&
           store(request, id, setting, value);
}

static bool delete_setting(struct request *request)
{
    const char *id;
    enum setting setting;
    return find_target(request, &id, &setting) && store(request, id, setting, NULL);
}

bool settings_add_upstream(struct db *db, struct arena *arena, struct json object, struct err *err)
{
    struct settings global;
    if (!settings_load(db, arena, NULL, &global, err))
        return false;
    for (enum setting each = 0; each < SETTING_COUNT; each++)
        if (str_starts(str_from(setting_kinds[each].key), STR("upstream_")))
            json_add_text(object, setting_kinds[each].key, settings_text(&global, each));
    return true;
}

static bool show_upstream(struct request *request)
{
    return request_check(request) && settings_add_upstream(request->gateway->db, &request->arena,
                                                           request->reply, &request->err);
}

static bool load_global(void *gateway, struct arena *arena, struct settings *out, struct err *err)
{
    return settings_load(((struct gateway *)gateway)->db, arena, NULL, out, err);
}

static bool start(struct gateway *gateway, struct err *err)
{
    (void)err;
    http_client_take_settings(load_global, gateway);
    return true;
}

const struct feature feature_settings = {
    .start = start,
    .routes =
        (const struct route[]){
            {"GET", "/v1/settings", list_settings},
            {"GET", "/v1/upstream", show_upstream},
            {"PUT", "/v1/settings/{key}", set_setting},
            {"DELETE", "/v1/settings/{key}", delete_setting},
            {"GET", "/v1/sandboxes/{sandbox}/settings", list_settings},
            {"PUT", "/v1/sandboxes/{sandbox}/settings/{key}", set_setting},
            {"DELETE", "/v1/sandboxes/{sandbox}/settings/{key}", delete_setting},
            {0},
        },
};
