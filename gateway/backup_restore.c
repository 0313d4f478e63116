/* POST /v1/restore. Each item passes the checks of the command that would have made it, and all are
 * written in one transaction. */
#include "gateway/backup.h"

#include "gateway/hooks.h"
#include "gateway/logs.h"
#include "gateway/profiles.h"
#include "gateway/refresh.h"
#include "gateway/revisions.h"
#include "gateway/settings.h"
#include "providers/mint.h"

enum conflicts { CONFLICTS_REFUSE, CONFLICTS_REPLACE, CONFLICTS_KEEP };
enum { CONFLICTS_NAMED_BYTES = 600 };

struct item {
    const struct section *section;
    const char *name, *title; /* the title is SECTION/NAME */
    yyjson_val *value;
};

struct section {
    const char *name;
    bool (*write)(struct request *request, const struct item *item); /* NULL for a policy */
};

struct restore {
    struct request *request;
    enum conflicts conflicts;
    const char *const *skipped;
    bool dry_run;
    ARRAY_OF(struct item) writes;
    yyjson_val *policy;
    bool has_written; /* so a failure after it is not the policy's */
};

/* Writing one item */

static bool read_text(struct request *request, yyjson_val *value, const char **out)
{
    *out = yyjson_get_str(value);
    return (*out && strlen(*out) == yyjson_get_len(value)) ||
           refuse(request, 400, "it is not text; make the backup again");
}

static bool write_setting(struct request *request, const struct item *item)
{
    const char *typed;
    return read_text(request, item->value, &typed) && settings_stage(request, item->name, typed);
}

static bool write_profile(struct request *request, const struct item *item)
{
    return profiles_stage(request, item->name, item->value, false);
}

static bool write_global_profile(struct request *request, const struct item *item)
{
    return profiles_stage(request, item->name, item->value, true);
}

static bool write_hook(struct request *request, const struct item *item)
{
    const char *source;
    return read_text(request, item->value, &source) && hooks_stage(request, item->name, source);
}

/* It falls due when it would have, not at once: renewing may spend the other host's token. */
static bool write_refresh(struct request *request, const struct provider *provider, const char *key,
                          yyjson_val *refresh)
{
    struct err *err = &request->err;
    struct fields fields = {.arena = &request->arena, .object = refresh};
    yyjson_val *material = fields_text_map(&fields, "material");
    uint64_t next_ms = fields_number(&fields, "next_ms", 0, INT64_MAX);
    const struct profile_credential *credential = provider_credential(provider, key);
    if (!credential || !refresh_supports(credential->refresh.strategy))
        return refuse(request, 400,
                      "its profile here does not mint %.80s; restore that profile too", key);
    if (!fields_check(&fields, err) || !mint_check_material(&credential->refresh, material, err))
        return refuse_as(request, 400);
    return refresh_configure(request->gateway, provider, key, material, err) &&
           db_run(request->gateway->db, err,
                  "UPDATE refreshes SET next_ms = ? WHERE provider = ? AND key = ?", next_ms,
                  provider->name, key);
}

static bool write_provider(struct request *request, const struct item *item)
{
    struct fields record = {.arena = &request->arena,
                            .object = yyjson_obj_get(item->value, "record")};
    struct provider provider;
    if (strcmp(json_get_text(record.object, "name"), item->name) != 0)
        return refuse(request, 400, "it holds another provider; make the backup again");
    if (!providers_stage(request, &record, &provider))
        return false;
    size_t i, count;
    yyjson_val *refreshes = yyjson_obj_get(item->value, "refreshes"), *key, *refresh;
    yyjson_obj_foreach(refreshes, i, count, key, refresh)
        if (!write_refresh(request, &provider, yyjson_get_str(key), refresh))
            return false;
    return true;
}

/* In the order of writing: a provider needs its profile. */
static const struct section sections[] = {
    {"setting", write_setting},   {"global-profile", write_global_profile},
    {"profile", write_profile},   {"hook", write_hook},
    {"provider", write_provider}, {"policy", NULL},
};

/* Planning */

/* A profile that is new here would take the place of a built-in or global one, and move the keys of
 * this host's providers of its type. */
static bool find_rebinding(struct request *request, const struct item *item, bool *rebinds)
{
    bool global = item->section->write == write_global_profile;
    *rebinds = false;
    return (!global && item->section->write != write_profile) ||
           db_exists(request->gateway->db, rebinds, &request->err,
                     "SELECT 1 FROM providers WHERE type = ? AND (? OR NOT global_profile)",
                     item->name, global);
}

/* NULL for a conflict that the request does not settle. */
static const char *choose_action(struct restore *restore, const struct item *item, yyjson_val *here,
                                 bool rebinds)
{
    if (cstr_list_has(restore->skipped, item->title))
        return "skip";
    if (here && yyjson_equals(here, item->value))
        return "same";
    bool conflict = here || rebinds;
    if (conflict && restore->conflicts != CONFLICTS_REPLACE)
        return restore->conflicts == CONFLICTS_KEEP ? "keep" : NULL;
    if (item->section->write)
        *(struct item *)ARENA_PUSH(&restore->request->arena, restore->writes.items,
                                   restore->writes.count) = *item;
    else
        restore->policy = item->value;
    return conflict ? "replace" : "add";
}

static bool check_shape(struct restore *restore, yyjson_val *contents)
{
    struct request *request = restore->request;
    struct fields fields = {.arena = &request->arena, .object = contents};
    (void)fields_text_map(&fields, BACKUP_SANDBOX_POLICIES);
    for (size_t i = 0; i < ARRAY_LEN(sections); i++) {
        yyjson_val *items = fields_any(&fields, sections[i].name);
        if (items && !yyjson_is_obj(items))
            fields_reject(&fields, sections[i].name, "must be an object");
    }
    yyjson_val *policies = yyjson_obj_get(contents, "policy");
    if (yyjson_obj_size(policies) != (yyjson_obj_get(policies, "global") ? 1 : 0))
        fields_reject(&fields, "policy", "must have only 'global'");
    if (!fields_check(&fields, &request->err))
        return fail_prefix(&request->err, "in the backup") || refuse_as(request, 400);
    for (const char *const *title = restore->skipped; *title; title++) {
        struct str section, name;
        str_cut(str_from(*title), '/', &section, &name);
        if (!yyjson_obj_getn(yyjson_obj_getn(contents, section.ptr, section.len), name.ptr,
                             name.len))
            return refuse(request, 400,
                          "the backup has no '%.80s' to skip; write it as in 'hook/NAME'", *title);
    }
    return true;
}

static bool plan(struct restore *restore, yyjson_val *contents, yyjson_val *present)
{
    struct request *request = restore->request;
    AUTO_BUF struct buf conflicts = {0};
    struct json actions = json_add_object(request->reply, "actions");
    for (const struct section *s = sections; s < sections + ARRAY_LEN(sections); s++) {
        size_t i, count;
        yyjson_val *items = yyjson_obj_get(contents, s->name), *key, *value;
        yyjson_obj_foreach(items, i, count, key, value) {
            const char *name = json_str(key).ptr;
            struct item item = {s, name, arena_printf(&request->arena, "%s/%s", s->name, name),
                                value};
            bool rebinds;
            if (!find_rebinding(request, &item, &rebinds))
                return false;
            const char *action = choose_action(
                restore, &item, yyjson_obj_get(yyjson_obj_get(present, s->name), name), rebinds);
            json_add_text(actions, item.title, action);
            if (!action)
                buf_printf(&conflicts, "%s%s", conflicts.len ? ", " : "", item.title);
        }
    }
    return !conflicts.len ||
           refuse(request, 409,
                  "this host has its own %.*s%s; add --replace to take the backup's, or --keep to "
                  "restore only the rest",
                  CONFLICTS_NAMED_BYTES, buf_cstr(&conflicts),
                  conflicts.len > CONFLICTS_NAMED_BYTES ? "..." : "");
}

/* Writing them all */

static bool blame(struct request *request, const char *title)
{
    return fail_prefix(&request->err, "cannot restore %s (--skip leaves it out)", title);
}

static bool write_items(struct restore *restore)
{
    restore->has_written = true;
    FOR_EACH(item, restore->writes)
        if (!item->section->write(restore->request, item))
            return blame(restore->request, item->title);
    return true;
}

static bool write_without_policy(struct restore *restore)
{
    DB_TRANSACTION(change, restore->request->gateway->db, DB_DURABLE);
    return write_items(restore) && (restore->dry_run || db_commit(&change, &restore->request->err));
}

static bool write_beside_policy(struct db *db, const struct revision_change *change,
                                struct err *err)
{
    (void)db, (void)err;
    return write_items(change->subject);
}

/* The items join the policy's transaction, which pushes it only once all are in. */
static bool write_with_policy(struct restore *restore)
{
    struct request *request = restore->request;
    AUTO_POLICY const struct policy *policy = NULL;
    if (!policy_parse("policy", json_str(restore->policy), &policy, &request->err))
        return blame(request, "policy/global") || refuse_as(request, 400);
    struct revision_change change = {
        .apply = revisions_replace,
        .context = policy,
        .event = {.activity = STR("UPDATED"), .message = STR("gateway restored the global policy")},
        .dry_run = restore->dry_run,
        .save_with = write_beside_policy,
        .subject = restore,
    };
    if (!revisions_change(request->gateway, &request->arena, NULL, &change, &request->err))
        return !restore->has_written &&
               (blame(request, "policy/global") || refuse_as(request, change.refusal));
    return restore->has_written || write_without_policy(restore);
}

static void announce(struct restore *restore)
{
    struct gateway *gateway = restore->request->gateway;
    secrets_forget_replaced(gateway->db);
    FOR_EACH(item, restore->writes)
        gateway_log(gateway, NULL,
                    &(struct event){.class = EVENT_CONFIG,
                                    .activity = STR("UPDATED"),
                                    .message = STR("Restored from a backup"),
                                    .fields = {{"item", str_from(item->title)}}});
    refresh_review(gateway);
    gateway_reconfigure(gateway, NULL);
}

/* Reading this host's keys can fail, so they are read only to compare them with the backup's. */
static bool collect_present(struct request *request, yyjson_val *contents, yyjson_val **out)
{
    bool keys = yyjson_obj_size(yyjson_obj_get(contents, "provider"));
    return backup_collect(request, keys ? BACKUP_ALL_SECRETS : BACKUP_SECRET_SETTINGS,
                          json_add_array(json_object(&request->arena), "unused"), out);
}

bool backup_restore(struct request *request)
{
    struct fields *body = &request->body;
    struct restore restore = {
        .request = request,
        .conflicts = fields_choice(body, "conflicts", "refuse|replace|keep"),
        .skipped = fields_texts(body, "skip"),
        .dry_run = fields_switch(body, "dry_run"),
    };
    yyjson_val *contents = fields_any(body, "contents"), *present;
    if (!yyjson_is_obj(contents))
        fields_reject(body, "contents", "must be the object that a backup holds");
    if (!request_check(request) || !check_shape(&restore, contents) ||
        !collect_present(request, contents, &present) || !plan(&restore, contents, present) ||
        !(restore.policy ? write_with_policy(&restore) : write_without_policy(&restore)))
        return false;
    if (!restore.dry_run && restore.writes.count)
        announce(&restore);
    return true;
}
