#include "gateway/profiles.h"

#include "gateway/attachments.h"
#include "providers/builtin.h"
#include "providers/profile_resolve.h"

/* A profile's file, and where it is from. */
struct origin {
    const char *file; /* NULL if there is none */
    struct str text;
    const char *scope;
    uint32_t version; /* 0 for a built-in one */
};

/* The results of scripts are kept in the store, where losing one costs only time. */

static bool recall_result(void *db, struct arena *arena, struct str key, struct str *result)
{
    DB_ROWS(rows, db, "SELECT result FROM script_results WHERE key = ?", db_blob(key));
    if (!db_next(&rows))
        return false;
    *result = arena_str(arena, db_str(&rows, 0));
    return true;
}

static void keep_result(void *db, struct str key, struct str result)
{
    struct err err;
    DB_TRANSACTION(change, db, DB_FLEETING);
    if (!db_run(db, &err, "REPLACE INTO script_results VALUES (?, ?)", db_blob(key), result) ||
        !db_commit(&change, &err))
        report("%s", err.text);
}

#define EVALUATOR(name, db) PROFILE_EVALUATOR(name, recall_result, keep_result, db)

static const char *scope_name(bool global)
{
    return global ? "global" : "workspace";
}

static bool find(struct db *db, struct arena *arena, const char *id, bool global,
                 struct origin *out, struct err *err)
{
    const struct builtin_profile *builtin = builtin_find(id);
    *out = builtin ? (struct origin){builtin->file, str_from(builtin->source), "built-in", 0}
                   : (struct origin){0};
    DB_ROWS(rows, db,
            "SELECT file, text, global, version FROM profiles WHERE id = ? AND global >= ? "
            "ORDER BY global",
            id, global);
    if (db_next(&rows))
        *out =
            (struct origin){arena_cstr(arena, db_str(&rows, 0)), arena_str(arena, db_str(&rows, 1)),
                            scope_name(db_int(&rows, 2)), (uint32_t)db_int(&rows, 3)};
    return db_finish(&rows, err);
}

static bool fail_absent(const char *id, struct err *err)
{
    return fail(err, "there is no profile '%.128s'; see 'ultari profile list', or import one", id);
}

bool profiles_resolve(struct gateway *gateway, struct arena *arena, const char *id, bool global,
                      yyjson_val *config, struct profile *out, struct err *err)
{
    EVALUATOR(evaluator, gateway->db);
    struct origin origin;
    struct profile profile;
    if (!find(gateway->db, arena, id, global, &origin, err))
        return false;
    if (!origin.file)
        return fail_absent(id, err);
    if (!profile_read(arena, &evaluator, origin.file, origin.text, &profile, err))
        return false;
    profile.resource_version = origin.version;
    return profile_resolve(arena, &evaluator, &profile, config, out, err);
}

static bool describe(struct request *request, struct profile_evaluator *evaluator,
                     const struct origin *origin, struct json out)
{
    struct profile profile;
    if (!profile_read(&request->arena, evaluator, origin->file, origin->text, &profile,
                      &request->err))
        return false;
    profile.resource_version = origin->version;
    profile.source = origin->version ? STR("user") : STR("builtin");
    profile.scope = str_from(origin->version ? origin->scope : NULL);
    profile_json(&profile, out);
    return true;
}

static bool get_profile(struct request *request)
{
    const char *id = request_param(request, "id");
    bool global = fields_switch(&request->query, "global");
    EVALUATOR(evaluator, request->gateway->db);
    struct origin origin;
    if (!request_check(request) ||
        !find(request->gateway->db, &request->arena, id, global, &origin, &request->err))
        return false;
    if (!origin.file)
        return fail_absent(id, &request->err) || refuse_as(request, 404);
    json_add_text(request->reply, "file", origin.file);
    json_add_str(request->reply, "text", origin.text);
    return describe(request, &evaluator, &origin, json_add_object(request->reply, "profile"));
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool list_profiles(struct request *request)
{
    struct db *db = request->gateway->db;
    bool global = fields_switch(&request->query, "global");
    if (!request_check(request))
        return false;
    const char **ids = NULL;
    size_t count = 0;
    for (const struct builtin_profile *each = builtin_profiles; each->id; each++)
        *ARENA_PUSH(&request->arena, ids, count) = each->id;
    DB_ROWS(rows, db, "SELECT DISTINCT id FROM profiles WHERE global >= ?", global);
    while (db_next(&rows))
        if (!builtin_find(db_text(&rows, 0)))
            *ARENA_PUSH(&request->arena, ids, count) =
                arena_cstr(&request->arena, db_str(&rows, 0));
    if (!db_finish(&rows, &request->err))
        return false;
    if (count)
        qsort((void *)ids, count, sizeof *ids, compare_ids);

    EVALUATOR(evaluator, db);
    struct json list = json_add_array(request->reply, "profiles");
    for (size_t i = 0; i < count; i++) {
        struct origin origin;
        if (!find(db, &request->arena, ids[i], global, &origin, &request->err) ||
            !describe(request, &evaluator, &origin, json_add_object(list, NULL)))
            return false;
    }
    return true;
}

/* A file on its way into the store. */
struct arrival {
    struct str text;
    struct profile profile;
    bool global;
    struct origin before; /* what its id stood for */
    bool replaces;        /* that is in the same scope */
};

static bool read_arrival(struct request *request, struct profile_evaluator *evaluator,
                         struct fields *fields, struct arrival *out)
{
    const char *file = fields_required_text(fields, "file");
    out->text = str_from(fields_required_text(fields, "text"));
    if (!fields_check(fields, &request->err) ||
        !profile_read(&request->arena, evaluator, file, out->text, &out->profile, &request->err))
        return refuse_as(request, 400);
    if (!find(request->gateway->db, &request->arena, out->profile.id.ptr, out->global, &out->before,
              &request->err))
        return false;
    out->replaces = out->before.file && strcmp(out->before.scope, scope_name(out->global)) == 0;
    return true;
}

static bool store(struct request *request, const struct arrival *arrival, struct json out)
{
    const struct profile *profile = &arrival->profile;
    bool same = arrival->replaces && str_eq(arrival->before.text, arrival->text);
    uint32_t version = arrival->replaces ? arrival->before.version + !same : 1;
    json_add_str(out, "id", profile->id);
    json_add_int(out, "resource_version", version);
    json_add_bool(out, "replaced", arrival->replaces);
    json_add_bool(out, "hides_builtin", builtin_find(profile->id.ptr));
    return db_run(request->gateway->db, &request->err,
                  "REPLACE INTO profiles VALUES (?, ?, ?, ?, ?)", profile->id, arrival->global,
                  version, profile->file, arrival->text) &&
           (attachments_check_type(request->gateway, profile->id.ptr, &request->err) ||
            refuse_as(request, 409));
}

bool profiles_stage(struct request *request, const char *id, yyjson_val *file, bool global)
{
    EVALUATOR(evaluator, request->gateway->db);
    struct arrival arrival = {.global = global};
    struct fields fields = {.arena = &request->arena, .object = file};
    return read_arrival(request, &evaluator, &fields, &arrival) &&
           (str_eq(arrival.profile.id, str_from(id)) ||
            refuse(request, 400, "its id is '%s'; make them agree", arrival.profile.id.ptr)) &&
           store(request, &arrival, json_object(&request->arena));
}

static bool commit(struct request *request, struct db_transaction *change)
{
    if (!db_commit(change, &request->err))
        return false;
    gateway_reconfigure(request->gateway, NULL);
    return true;
}

/* All or none. */
static bool import_profiles(struct request *request)
{
    bool global = fields_switch(&request->query, "global");
    bool replace = fields_switch(&request->body, "replace");
    yyjson_val *files = fields_any(&request->body, "files"), *file;
    if (!yyjson_arr_size(files))
        fields_reject(&request->body, "files", "must be a list of {file, text}");
    if (!request_check(request))
        return false;
    EVALUATOR(evaluator, request->gateway->db);
    DB_TRANSACTION(change, request->gateway->db, DB_DURABLE);
    struct json imported = json_add_array(request->reply, "profiles");
    size_t i, count;
    yyjson_arr_foreach(files, i, count, file) {
        struct arrival arrival = {.global = global};
        struct fields fields = {.arena = &request->arena, .object = file};
        if (!read_arrival(request, &evaluator, &fields, &arrival))
            return false;
        if (arrival.replaces && !replace)
            return refuse(request, 409,
                          "the profile '%s' exists already; add --replace to replace it",
                          arrival.profile.id.ptr);
        if (!store(request, &arrival, json_add_object(imported, NULL)))
            return false;
    }
    return commit(request, &change);
}

static bool update_profile(struct request *request)
{
    const char *id = request_param(request, "id");
    struct arrival arrival = {.global = fields_switch(&request->query, "global")};
    const struct profile *profile = &arrival.profile;
    EVALUATOR(evaluator, request->gateway->db);
    if (!read_arrival(request, &evaluator, &request->body, &arrival) || !request_check(request))
        return false;
    if (!str_eq(profile->id, str_from(id)))
        return refuse(request, 400, "%s is the profile '%s', not '%.128s'; make them agree",
                      profile->file, profile->id.ptr, id);
    if (!arrival.replaces)
        return refuse(request, 404, "there is no %s profile '%s' to update; import it",
                      scope_name(arrival.global), id);
    /* A script is exported as it was written, so it need not carry a version. */
    if (profile->resource_version != arrival.before.version &&
        (profile->resource_version || !profile->script.len))
        return refuse(request, 409,
                      "%s has resource_version %u, but the profile is at %u; edit a fresh "
                      "'profile export', or use 'profile import --replace'",
                      profile->file, profile->resource_version, arrival.before.version);
    DB_TRANSACTION(change, request->gateway->db, DB_DURABLE);
    return store(request, &arrival, request->reply) && commit(request, &change);
}

/* Even if another of its id is left: a provider's keys must not come to be bound elsewhere. */
static bool check_unused(struct request *request, const char *id, bool global)
{
    DB_ROWS(rows, request->gateway->db,
            "SELECT name FROM providers WHERE type = ?1 AND ?2 = (global_profile OR "
            "?2 AND NOT EXISTS (SELECT 1 FROM profiles WHERE id = ?1 AND NOT global))",
            id, global);
    if (db_next(&rows))
        return refuse(request, 409, "provider '%s' is of type '%s'; delete the provider first",
                      db_text(&rows, 0), id);
    return db_finish(&rows, &request->err);
}

static bool delete_profile(struct request *request)
{
    struct db *db = request->gateway->db;
    const char *id = request_param(request, "id");
    bool global = fields_switch(&request->query, "global");
    if (!request_check(request))
        return false;
    DB_TRANSACTION(change, db, DB_DURABLE);
    if (!db_run(db, &request->err, "DELETE FROM profiles WHERE id = ? AND global = ?", id, global))
        return false;
    if (!db_changes(db))
        return refuse(request, 404, "there is no %s profile '%.128s'; %s", scope_name(global), id,
                      builtin_find(id) ? "a built-in one cannot be deleted"
                                       : "see 'ultari profile list'");
    json_add_text(request->reply, "id", id);
    if (!check_unused(request, id, global))
        return false;
    return db_run(db, &request->err, "DELETE FROM script_results") && commit(request, &change);
}

const struct feature feature_profiles = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/profiles", list_profiles},
            {"POST", "/v1/profiles", import_profiles},
            {"GET", "/v1/profiles/{id}", get_profile},
            {"PUT", "/v1/profiles/{id}", update_profile},
            {"DELETE", "/v1/profiles/{id}", delete_profile},
            {0},
        },
};
