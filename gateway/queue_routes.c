/* /v1/sandboxes/{sandbox}/proposals (docs/api.md). */
#include "gateway/notify.h"
#include "gateway/queue.h"
#include "gateway/recent.h"
#include "gateway/revisions_wait.h"
#include "gateway/sandboxes_link.h"
#include "policy/near.h"

enum {
    PAGE_SIZE_DEFAULT = 1000,
    LOAD_MS = 30000,
    REASON_LENGTH_MAX = 4000,
    SECONDS_MAX = 366 * 86400
};

static bool list_chunks(struct request *request)
{
    enum chunk_status status =
        fields_choice(&request->query, "status", "all|pending|approved|rejected");
    bool watch = fields_switch(&request->query, "watch");
    struct page page = page_read(request, PAGE_SIZE_DEFAULT);
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id))
        return false;
    upkeep_catch_up(request->gateway);
    if (watch)
        return news_watch(request, id);
    struct json all = json_add_array(request->reply, "chunks");
    CHUNK_ROWS(rows, request->gateway->db,
               "sandbox BETWEEN ?1 AND ?2 AND ?3 IN (0, status) AND serial > ?4 ORDER BY serial",
               id ? id : "", id ? id : "~", status, page.last);
    for (struct chunk chunk; chunk_next(&rows, &request->arena, &chunk, &request->err);) {
        if (!chunk.row || !page_admit(&page, chunk.row)) {
            page_finish(&page, request);
            return true;
        }
        chunk_describe(&chunk, &request->arena, json_add_object(all, NULL));
    }
    return false;
}

static bool list_history(struct request *request)
{
    struct page page = page_read(request, PAGE_SIZE_DEFAULT);
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id))
        return false;
    struct json all = json_add_array(request->reply, "history");
    DB_ROWS(rows, request->gateway->db,
            "SELECT rowid, time_ms, event, chunk, rule_name, detail FROM chunk_history WHERE "
            "sandbox = ? AND rowid > ? ORDER BY rowid",
            id, page.last);
    while (db_next(&rows) && page_admit(&page, db_int(&rows, 0))) {
        struct json entry = json_add_object(all, NULL);
        json_add_time(entry, "time", (uint64_t)db_int(&rows, 1));
        json_add_str(entry, "event", db_str(&rows, 2));
        json_add_str(entry, "chunk_id", db_str(&rows, 3));
        json_add_str(entry, "rule_name", db_str(&rows, 4));
        json_add_str(entry, "detail", db_str(&rows, 5));
    }
    page_finish(&page, request);
    return db_finish(&rows, &request->err);
}

/* Deciding */

struct loading {
    struct revision_wait wait;
    struct request *request;
};

static void on_loaded(struct revision_wait *wait, enum wait_outcome outcome, const char *error)
{
    struct request *request = CONTAINER_OF(wait, struct loading, wait)->request;
    if (outcome == WAIT_FAILED)
        request_finish(request, refuse(request, 409,
                                       "it is approved, but the policy did not load: %s", error));
    else if (outcome == WAIT_TIMED_OUT)
        request_finish(
            request,
            refuse(request, 504,
                   "it is approved, but not yet in force; 'ultari policy list' shows when it is"));
    else
        request_finish(request, true);
}

/* Answers once the sandbox has taken all that it was sent, from push `serial` on. */
static bool answer_when_loaded(struct request *request, const char *sandbox_id, uint64_t version,
                               uint64_t serial)
{
    struct loading *loading = ARENA_NEW(&request->arena, struct loading);
    *loading = (struct loading){
        {.sandbox_id = sandbox_id, .version = version, .done = on_loaded, .serial = serial},
        request};
    request_defer(request, revisions_cancel_wait, &loading->wait);
    revisions_await(request->gateway, &loading->wait, LOAD_MS);
    return true;
}

static bool find_chunk(struct request *request, struct chunk *out)
{
    struct sandbox_record sandbox;
    return request_check(request) &&
           sandbox_require(request, request_param(request, "sandbox"), &sandbox) &&
           chunk_require(request, &sandbox, request_param(request, "id"), out);
}

static bool approve(struct request *request)
{
    struct fields *body = &request->body;
    struct verdict verdict = {.by = "user",
                              .token = fields_text(body, "review_token"),
                              .terms = {.allowed_ips = fields_texts(body, "allowed_ips"),
                                        .read_only = fields_switch(body, "read_only")}};
    uint64_t seconds = fields_number(body, "seconds", UINT64_MAX, SECONDS_MAX);
    if (!seconds)
        fields_reject(body, "seconds", "must not be 0");
    if (seconds != UINT64_MAX)
        verdict.terms.expires_at = (clock_wall_ms() + 999) / 1000 + seconds;
    struct chunk chunk;
    if (!find_chunk(request, &chunk))
        return false;
    AUTO_FOOTING struct footing footing = {.gateway = request->gateway,
                                           .sandbox_id = chunk.sandbox_id};
    uint64_t serial = link_next_serial(chunk.sandbox_id);
    if (!queue_approve(&footing, &chunk, &verdict, &request->err))
        return refuse_as(request, verdict.refusal);
    chunk_describe(&chunk, &request->arena, json_add_object(request->reply, "chunk"));
    json_add_int(request->reply, "policy_version", (int64_t)chunk.policy_version);
    json_add_text(request->reply, "policy_hash", verdict.policy_hash);
    return chunk.stage == STAGE_COMMAND ||
           answer_when_loaded(request, chunk.sandbox_id, chunk.policy_version, serial);
}

static bool reject(struct request *request)
{
    struct verdict verdict = {.by = "user", .reason = fields_text(&request->body, "reason")};
    if (str_from(verdict.reason).len > REASON_LENGTH_MAX)
        fields_reject(&request->body, "reason", "is longer than %d bytes", REASON_LENGTH_MAX);
    struct chunk chunk;
    if (!find_chunk(request, &chunk))
        return false;
    if (chunk.status == CHUNK_APPROVED && chunk.stage == STAGE_COMMAND)
        return refuse(request, 409,
                      "chunk %s is approved already; if its command still runs, 'ultari sandbox "
                      "list' shows the sibling to stop",
                      chunk.id);
    if (chunk.status == CHUNK_APPROVED)
        return refuse(request, 409,
                      "chunk %s is approved already; take its rule away with 'ultari policy update "
                      "%s --remove-rule'",
                      chunk.id, chunk.sandbox);
    if (!queue_reject(request->gateway, &chunk, &verdict, &request->err))
        return false;
    chunk_describe(&chunk, &request->arena, json_add_object(request->reply, "chunk"));
    return true;
}

/* The routes for all that is pending */

/* Moves *chunk on to the next pending one; start with one that has only its sandbox_id. */
static bool next_pending(struct request *request, struct chunk *chunk)
{
    CHUNK_ROWS(rows, request->gateway->db,
               "sandbox = ? AND status = ? AND serial > ? ORDER BY serial", chunk->sandbox_id,
               CHUNK_PENDING, chunk->row);
    return chunk_first(&rows, &request->arena, chunk, &request->err);
}

static void add_skipped(struct json skipped, const struct chunk *chunk, const char *reason)
{
    struct json entry = json_add_object(skipped, NULL);
    json_add_text(entry, "id", chunk->id);
    json_add_text(entry, "summary", chunk->summary);
    json_add_text(entry, "reason", reason);
}

static bool check_unflagged(const struct chunk *chunk, bool include_flagged, struct err *why)
{
    return include_flagged || !chunk_is_flagged(chunk) ||
           fail(why, "it has findings or notes; review it, or add --include-security-flagged");
}

/* All that approve-all takes. */
struct batch {
    struct footing *footing;
    bool include_flagged;
    struct approvals rules;
    struct json approved, skipped;
    uint64_t version, serial; /* of the last change and its push; 0 if there was none */
};

/* It is judged as if those ahead of it were in force. Nothing is stored until all are saved. */
static bool take_rule(struct batch *batch, struct chunk chunk, struct err *why)
{
    struct footing *footing = batch->footing;
    struct review review;
    if (!review_make(footing, &chunk, &(struct draft_terms){0}, &review, why))
        return false;
    chunk.review = review.json;
    if (review.covered)
        return fail(why, NOTHING_NEW);
    if (!check_unflagged(&chunk, batch->include_flagged, why) || !review_check(&review, NULL, why))
        return false;
    *ARENA_PUSH(&footing->arena, batch->rules.items, batch->rules.count) =
        queue_prepare(&footing->arena, &chunk, &(struct verdict){.by = "user"}, &review);
    *ARENA_PUSH(&footing->arena, footing->ahead.items, footing->ahead.count) = review.rule;
    return true;
}

static bool take_executable(struct batch *batch, struct chunk chunk, struct err *why)
{
    uint64_t serial = link_next_serial(chunk.sandbox_id);
    struct review review;
    if (!queue_recheck(batch->footing, &chunk, &review, why) ||
        !check_unflagged(&chunk, batch->include_flagged, why))
        return false;
    struct verdict verdict = {.by = "user", .token = json_get_text(chunk.review, "review_token")};
    if (!queue_approve(batch->footing, &chunk, &verdict, why))
        return false;
    json_add_text(batch->approved, NULL, chunk.id);
    batch->version = chunk.policy_version;
    batch->serial = serial;
    return true;
}

static bool take_chunk(struct batch *batch, const struct chunk *chunk, struct err *why)
{
    if (chunk->stage == STAGE_COMMAND)
        return fail(why, "a command is approved only by itself; use 'ultari rule approve'");
    if (chunk->deciding)
        return fail(why, "the hooks have yet to see it, and may reject it; try again in a moment");
    return (chunk->stage == DENIAL_EXECUTABLE ? take_executable : take_rule)(batch, *chunk, why);
}

static void save_rules(struct batch *batch)
{
    uint64_t serial = link_next_serial(batch->footing->sandbox_id);
    struct err why;
    bool saved =
        batch->rules.count && queue_save(batch->footing, &batch->rules, &(struct verdict){0}, &why);
    FOR_EACH(each, batch->rules) {
        if (!saved) {
            add_skipped(batch->skipped, &each->chunk, why.text);
            continue;
        }
        json_add_text(batch->approved, NULL, each->chunk.id);
        batch->version = each->chunk.policy_version;
        batch->serial = serial;
    }
}

static bool approve_all(struct request *request)
{
    bool include_flagged = fields_switch(&request->body, "include_security_flagged");
    bool chooses = yyjson_is_arr(yyjson_obj_get(request->body.object, "ids"));
    const char *const *ids = fields_texts(&request->body, "ids");
    const char *sandbox_id;
    uint64_t global;
    if (!request_check(request) || !sandbox_of_request(request, &sandbox_id) ||
        !revisions_active(request->gateway->db, NULL, &global, &request->err))
        return false;
    if (global)
        return refuse(request, 409, UNDER_GLOBAL_POLICY);
    AUTO_FOOTING struct footing footing = {.gateway = request->gateway, .sandbox_id = sandbox_id};
    if (!footing_load(&footing, &request->err))
        return false;
    struct batch batch = {&footing, include_flagged,
                          .approved = json_add_array(request->reply, "approved")};
    batch.skipped = json_add_array(request->reply, "skipped");
    for (struct chunk chunk = {.sandbox_id = sandbox_id};;) {
        if (!next_pending(request, &chunk))
            return false;
        if (!chunk.row)
            break;
        struct err why;
        if ((!chooses || cstr_list_has(ids, chunk.id)) && !take_chunk(&batch, &chunk, &why))
            add_skipped(batch.skipped, &chunk, why.text);
    }
    save_rules(&batch);
    struct revision latest;
    if (!revisions_find(request->gateway->db, &request->arena, sandbox_id, 0, &latest,
                        &request->err))
        return false;
    json_add_int(request->reply, "policy_version", (int64_t)latest.version);
    return !batch.version || answer_when_loaded(request, sandbox_id, batch.version, batch.serial);
}

static bool clear(struct request *request)
{
    struct db *db = request->gateway->db;
    struct chunk chunk = {0};
    if (!request_check(request) || !sandbox_of_request(request, &chunk.sandbox_id))
        return false;
    for (int64_t count = 0; next_pending(request, &chunk); count++) {
        if (!chunk.row) {
            json_add_int(request->reply, "cleared", count);
            return true;
        }
        DB_TRANSACTION(change, db, DB_FLEETING);
        if (!db_run(db, &request->err, "DELETE FROM chunks WHERE serial = ?", chunk.row) ||
            !chunk_remember(db, &chunk, "cleared", &request->err) ||
            !db_commit(&change, &request->err))
            return false;
        chunk.status = CHUNK_REJECTED;
        chunk.deciding = false;
        chunk.reason = "a person cleared the queue";
        news_announce(&chunk, "cleared");
    }
    return false;
}

static bool export_one(struct policy_edit *edit, const struct chunk *chunk, bool include_flagged,
                       struct err *why)
{
    AUTO_POLICY const struct policy *trial = NULL;
    struct policy_rule rule;
    const char *obstacle = json_get_text(chunk->review, "application_error");
    if (chunk->stage == DENIAL_EXECUTABLE)
        return fail(why, "a new sandbox trusts the file that it finds, and needs no rule");
    if (chunk->stage == STAGE_COMMAND)
        return fail(why, "it is one command, and no rule");
    if (*obstacle)
        return fail(why, "%s", obstacle);
    if (!check_unflagged(chunk, include_flagged, why) ||
        !draft_read(edit->arena, chunk->rule, &rule, why))
        return false;
    struct policy_edit near = policy_edit_near(edit->arena, &edit->draft, &rule);
    draft_apply(&near, &rule);
    if (!policy_edit_finish(&near, &trial, why))
        return false;
    draft_apply(edit, &rule);
    return true;
}

static bool export(struct request *request)
{
    bool include_flagged = fields_switch(&request->query, "include_security_flagged");
    AUTO_POLICY const struct policy *own = NULL;
    struct chunk chunk = {0};
    struct revision latest;
    if (!request_check(request) || !sandbox_of_request(request, &chunk.sandbox_id))
        return false;
    upkeep_catch_up(request->gateway);
    if (!revisions_find(request->gateway->db, &request->arena, chunk.sandbox_id, 0, &latest,
                        &request->err) ||
        !recent_parse(latest.text, &own, &request->err))
        return false;
    struct policy_edit edit = policy_edit_begin(&request->arena, own);
    policy_edit_remove_expired(&edit, UINT64_MAX);
    struct json added = json_add_array(request->reply, "added"),
                skipped = json_add_array(request->reply, "skipped");
    for (struct err why; next_pending(request, &chunk);) {
        if (!chunk.row) {
            json_add_str(request->reply, "policy", policy_yaml(&edit.draft, &request->arena));
            return true;
        }
        if (export_one(&edit, &chunk, include_flagged, &why))
            json_add_text(added, NULL, chunk.id);
        else
            add_skipped(skipped, &chunk, why.text);
    }
    return false;
}

static bool start(struct gateway *gateway, struct err *err)
{
    if (!judges_start(gateway, err))
        return false;
    upkeep_start(gateway);
    return true;
}

static void stop(struct gateway *gateway)
{
    judges_stop();
    siblings_end(NULL);
    upkeep_stop(gateway);
    notify_stop(gateway);
}

static void on_phase(struct gateway *gateway, const char *sandbox_id, const char *name,
                     const char *phase)
{
    (void)gateway, (void)name;
    if (!phase || strcmp(phase, "Ready") != 0)
        siblings_end(sandbox_id);
    if (!phase)
        news_end_watches(sandbox_id);
}

#define QUEUE "/v1/sandboxes/{sandbox}/proposals"

const struct feature feature_queue = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/proposals", list_chunks},
            {"GET", QUEUE, list_chunks},
            {"DELETE", QUEUE, clear},
            {"GET", QUEUE "/history", list_history},
            {"GET", QUEUE "/export", export},
            {"POST", QUEUE "/approve-all", approve_all},
            {"POST", QUEUE "/{id}/approve", approve},
            {"POST", QUEUE "/{id}/reject", reject},
            {0},
        },
    .start = start,
    .stop = stop,
    .reconfigure = upkeep_due,
    .phase_changed = on_phase,
};
