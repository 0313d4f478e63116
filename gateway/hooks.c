#include "gateway/hooks.h"

#include "base/file.h"
#include "gateway/logs.h"
#include "gateway/queue.h"
#include "gateway/sandboxes.h"
#include "gateway/settings.h"
#include "policy/print.h"

enum { HOOKS_MAX = 64, NAME_LENGTH_MAX = 64 };

#define SELECT_HOOK "SELECT name, hash, source, added_ms FROM hooks "

static bool read_hook(struct db_rows *rows, struct arena *arena, struct hook *out, struct err *err)
{
    *out = (struct hook){0};
    if (db_next(rows))
        *out = (struct hook){arena_cstr(arena, db_str(rows, 0)), arena_cstr(arena, db_str(rows, 1)),
                             arena_str(arena, db_str(rows, 2)), (uint64_t)db_int(rows, 3)};
    return db_finish(rows, err);
}

bool hooks_next(struct db *db, struct arena *arena, const char *name, struct hook *out,
                struct err *err)
{
    DB_ROWS(rows, db, SELECT_HOOK "WHERE name > ? ORDER BY name LIMIT 1", name);
    return read_hook(&rows, arena, out, err);
}

bool hooks_prepare(struct footing *footing, const struct chunk *chunk, struct hook_turn *turn,
                   struct err *err)
{
    static const char *const shown[] = {"id",        "sandbox", "source",   "stage", "rule_name",
                                        "rationale", "sha256",  "findings", "notes"};
    struct arena *arena = &footing->arena;
    struct policy_rule rule;
    if (!draft_read(arena, chunk->rule, &rule, err))
        return false;
    struct json described = json_object(arena);
    chunk_describe(chunk, arena, described);
    yyjson_val *all = json_freeze(described);
    turn->proposal = json_object(arena);
    for (size_t i = 0; i < ARRAY_LEN(shown); i++)
        if (!yyjson_is_null(yyjson_obj_get(all, shown[i])))
            json_add_copy(turn->proposal, shown[i], yyjson_obj_get(all, shown[i]));
    hook_describe_rule(arena, &rule, turn->proposal);
    turn->candidate = footing_candidate(footing, arena, &rule).draft;
    return true;
}

static void describe(const struct hook *hook, struct json out)
{
    json_add_text(out, "name", hook->name);
    json_add_text(out, "hash", hook->hash);
    json_add_time(out, "added_at", hook->added_ms);
}

static bool add_mode(struct request *request)
{
    struct settings global;
    if (!settings_load(request->gateway->db, &request->arena, NULL, &global, &request->err))
        return false;
    json_add_text(request->reply, "mode", settings_text(&global, SETTING_PROPOSAL_APPROVAL_MODE));
    return true;
}

static bool list_hooks(struct request *request)
{
    if (!request_check(request))
        return false;
    struct json all = json_add_array(request->reply, "hooks");
    for (struct hook hook = {.name = ""};
         hooks_next(request->gateway->db, &request->arena, hook.name, &hook, &request->err);) {
        if (!hook.name)
            return add_mode(request);
        describe(&hook, json_add_object(all, NULL));
    }
    return false;
}

static bool check_name(struct request *request, const char *name)
{
    return (ascii_is_alnum(name[0]) && str_consists_of(str_from(name), "._-") &&
            strlen(name) <= NAME_LENGTH_MAX) ||
           refuse(request, 400,
                  "'%.80s' cannot name a hook; give --name of at most %d letters, digits, '.', '_' "
                  "and '-'",
                  name, NAME_LENGTH_MAX);
}

static bool check_script(struct request *request, const struct hook *hook)
{
    AUTO_CLOSE int host = -1;
    struct script_result result;
    if (!script_wait(&request->arena, &host,
                     &(struct script_call){.file = hook->name, .source = hook->source}, &result,
                     &request->err))
        return refuse_as(request, 400);
    yyjson_arr_iter names = yyjson_arr_iter_with(result.functions);
    for (yyjson_val *name; (name = yyjson_arr_iter_next(&names));)
        if (yyjson_equals_str(name, HOOK_FUNCTION))
            return true;
    return refuse(request, 400, "%s is not a hook; return a table with a function " HOOK_FUNCTION,
                  hook->name);
}

static void log_change(struct request *request, struct str message, const char *name,
                       const char *hash)
{
    gateway_log(
        request->gateway, NULL,
        &(struct event){.class = EVENT_CONFIG,
                        .activity = STR("UPDATED"),
                        .message = message,
                        .fields = {{"hook", str_from(name)},
                                   {"sha256", str_head(str_from(hash), POLICY_HASH_SHOWN)}}});
}

static bool store(struct request *request, struct hook *hook, bool *replaced)
{
    struct db *db = request->gateway->db;
    if (!check_name(request, hook->name) || !check_script(request, hook))
        return false;
    DB_ROWS(rows, db, "SELECT count(*), sum(name = ?) FROM hooks", hook->name);
    bool counted = db_next(&rows);
    *replaced = counted && db_int(&rows, 1);
    if (counted && !*replaced && db_int(&rows, 0) >= HOOKS_MAX)
        return refuse(request, 409, "there are %d hooks already; remove one", HOOKS_MAX);
    hook->hash = arena_cstr(&request->arena, str_from(digest_hex(hook->source).text));
    hook->added_ms = clock_wall_ms();
    return db_finish(&rows, &request->err) &&
           db_run(db, &request->err, "REPLACE INTO hooks VALUES (?, ?, ?, ?)", hook->name,
                  hook->hash, hook->added_ms, hook->source);
}

bool hooks_stage(struct request *request, const char *name, const char *source)
{
    bool replaced;
    return store(request, &(struct hook){.name = name, .source = str_from(source)}, &replaced);
}

static bool put_hook(struct request *request)
{
    struct hook hook = {.name = request_param(request, "name"),
                        .source = str_from(fields_required_text(&request->body, "source"))};
    bool replaced;
    if (!request_check(request) || !store(request, &hook, &replaced))
        return false;
    log_change(request, STR("Hook added"), hook.name, hook.hash);
    describe(&hook, request->reply);
    json_add_bool(request->reply, "replaced", replaced);
    return add_mode(request);
}

static bool delete_hook(struct request *request)
{
    struct db *db = request->gateway->db;
    const char *name = request_param(request, "name");
    if (!request_check(request) ||
        !db_run(db, &request->err, "DELETE FROM hooks WHERE name = ?", name))
        return false;
    bool deleted = db_changes(db) > 0;
    json_add_bool(request->reply, "deleted", deleted);
    if (deleted)
        log_change(request, STR("Hook removed"), name, NULL);
    return true;
}

/* Trying one out */

struct trial {
    const char *source, *sandbox, *chunk_id;
    struct msg_denial denial;
};

static bool read_trial(struct request *request, struct trial *out)
{
    struct fields *body = &request->body;
    *out = (struct trial){
        .source = fields_text(body, "source"),
        .sandbox = fields_text(body, "sandbox"),
        .chunk_id = fields_text(body, "chunk_id"),
        .denial = {.binary = str_from(fields_text(body, "binary")),
                   .host = str_from(fields_text(body, "host")),
                   .port = (uint16_t)fields_number(body, "port", 443, UINT16_MAX),
                   .method = str_from(fields_text(body, "method")),
                   .path = str_from(fields_text(body, "path"))},
    };
    out->denial.kind =
        out->denial.method.len || out->denial.path.len ? DENIAL_REQUEST : DENIAL_CONNECTION;
    if (out->chunk_id && !out->sandbox)
        fields_reject(body, "chunk_id", "needs 'sandbox'");
    return request_check(request);
}

static bool find_source(struct request *request, const struct trial *trial, struct hook_turn *turn)
{
    struct hook stored;
    turn->name = request_param(request, "name");
    turn->source = str_from(trial->source);
    if (trial->source)
        return true;
    DB_ROWS(rows, request->gateway->db, SELECT_HOOK "WHERE name = ?", turn->name);
    if (!read_hook(&rows, &request->arena, &stored, &request->err))
        return false;
    turn->source = stored.source;
    return stored.name ||
           refuse(request, 404, "there is no file or hook '%.80s'; see 'ultari hook list'",
                  turn->name);
}

static bool find_subject(struct request *request, struct trial *trial, struct footing *footing,
                         struct chunk *out)
{
    struct err *err = &request->err;
    struct sandbox_record record = {.name = "example"};
    if (trial->sandbox && !sandbox_require(request, trial->sandbox, &record))
        return false;
    footing->sandbox_id = record.id;
    if (!footing_load(footing, err))
        return false;
    if (trial->chunk_id)
        return chunk_require(request, &record, trial->chunk_id, out);
    if (!draft_check_denial(&request->arena, &trial->denial, err) ||
        !queue_draft(footing, &trial->denial, out, err))
        return refuse(request, 400, "such a denial gets no draft: %s",
                      arena_cstr(&request->arena, str_from(err->text)));
    out->sandbox = record.name;
    return true;
}

/* What would come of the answer. */
static void add_outcome(struct footing *footing, const struct chunk *chunk,
                        const struct hook_answer *answer, struct json out)
{
    static const char *const words[] = {"pending", "approve", "reject"};
    struct review review;
    struct err err;
    bool stands =
        answer->verdict != HOOK_APPROVE ||
        (review_make(footing, chunk, &(struct draft_terms){.read_only = answer->read_only}, &review,
                     &err) &&
         review_check(&review, answer->accepted, &err));
    json_add_text(out, "verdict", words[stands ? answer->verdict : HOOK_PENDING]);
    json_add_text(out, "reason", stands ? answer->reason : err.text);
    json_add_bool(out, "read_only", answer->read_only);
}

static bool test_hook(struct request *request)
{
    AUTO_FOOTING struct footing footing = {.gateway = request->gateway};
    struct trial trial;
    struct hook_turn turn = {0};
    struct chunk chunk;
    if (!read_trial(request, &trial) || !find_source(request, &trial, &turn) ||
        !find_subject(request, &trial, &footing, &chunk) ||
        !hooks_prepare(&footing, &chunk, &turn, &request->err))
        return false;
    AUTO_CLOSE int host = -1;
    struct script_call call = hook_call(&turn);
    struct script_result result;
    struct hook_answer answer;
    if (!script_wait(&request->arena, &host, &call, &result, &request->err) ||
        !hook_read_answer(&request->arena, result.values, &answer, &request->err))
        return refuse_as(request, 400);
    json_add_copy(request->reply, "proposal", json_freeze(turn.proposal));
    add_outcome(&footing, &chunk, &answer, request->reply);
    return true;
}

const struct feature feature_hooks = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/hooks", list_hooks},
            {"PUT", "/v1/hooks/{name}", put_hook},
            {"DELETE", "/v1/hooks/{name}", delete_hook},
            {"POST", "/v1/hooks/{name}/test", test_hook},
            {0},
        },
};
