/* The approval mode and the hooks. Each sandbox's chunks are heard one at a time, oldest first, so
 * that each is judged against the policy that the one before it left. */
#include "base/file.h"
#include "base/map.h"
#include "gateway/hooks.h"
#include "gateway/logs.h"
#include "gateway/notify.h"
#include "gateway/queue.h"
#include "gateway/settings.h"
#include "policy/print.h"

/* All about one chunk; it lives in the footing's arena. */
struct hearing {
    struct footing footing;
    struct chunk chunk;
    struct hook_turn turn;
    struct hook hook; /* the one that runs */
    struct script_run *run;
    bool hook_failed;
    struct verdict verdict; /* `by` is NULL until a hook approves or rejects */
    bool rejected;
};

struct judge {
    struct gateway *gateway;
    char *sandbox_id;
    struct task task;
    struct hearing hearing;
};

static struct map judges; /* by sandbox id */
static int script_host = -1;

static bool is_mode(const struct settings *settings, const char *mode)
{
    return strcmp(settings_text(settings, SETTING_PROPOSAL_APPROVAL_MODE), mode) == 0;
}

/* A digest of all that a verdict depends on. */
static bool describe_case(struct db *db, struct arena *arena, const struct chunk *chunk,
                          const char **out, bool *manual, struct err *err)
{
    struct settings settings;
    if (!settings_load(db, arena, chunk->sandbox_id, &settings, err))
        return false;
    *manual = is_mode(&settings, "manual");
    AUTO_BUF struct buf all = {0};
    buf_printf(&all, "%s %s", settings_text(&settings, SETTING_PROPOSAL_APPROVAL_MODE),
               json_get_text(chunk->review, "review_token"));
    DB_ROWS(rows, db, "SELECT hash FROM hooks ORDER BY name");
    while (db_next(&rows))
        buf_add(&all, db_str(&rows, 0));
    *out = arena_cstr(arena, str_from(digest_hex(buf_str(&all)).text));
    return db_finish(&rows, err);
}

bool judge_is_news(struct db *db, const struct chunk *chunk, bool *news, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *digest;
    bool manual;
    if (!describe_case(db, &arena, chunk, &digest, &manual, err))
        return false;
    *news = chunk->stage != STAGE_COMMAND && !str_eq(str_from(digest), str_from(chunk->judged)) &&
            (!manual || chunk->status == CHUNK_REJECTED);
    return true;
}

static void end_hearing(struct judge *judge)
{
    script_cancel(judge->hearing.run);
    footing_free(&judge->hearing.footing);
    judge->hearing = (struct hearing){0};
}

static void judge_free(struct judge *judge)
{
    end_hearing(judge);
    task_cancel(&judge->gateway->loop, &judge->task);
    gateway_release(judge->gateway);
    free(judge->sandbox_id);
    free(judge);
}

/* What is left keeps `deciding`, and is taken up at the next wake. */
static void retire(struct judge *judge, const struct err *failure)
{
    if (failure)
        report("%s", failure->text);
    map_remove(&judges, str_from(judge->sandbox_id));
    judge_free(judge);
}

static void log_hook(struct judge *judge, const char *name, const char *hash, const char *why)
{
    struct hearing *h = &judge->hearing;
    const char *message =
        arena_printf(&h->footing.arena, "%s left chunk:%s to a person", name, h->chunk.id);
    gateway_log(judge->gateway, judge->sandbox_id,
                &(struct event){.class = EVENT_CONFIG,
                                .activity = STR("PENDING"),
                                .severity = SEVERITY_LOW,
                                .message = str_from(message),
                                .fields = {{"sha256", str_head(str_from(hash), POLICY_HASH_SHOWN)}},
                                .reason = str_from(why)});
}

static bool leave_to_person(struct gateway *gateway, struct chunk *chunk, struct err *err)
{
    chunk->deciding = false;
    if (!chunk_update(gateway->db, chunk, err))
        return false;
    news_send(chunk, 0);
    notify_person(gateway, chunk);
    return true;
}

static bool try_approval(struct judge *judge, struct footing *now, struct chunk *chunk)
{
    static const char *const nothing[] = {NULL};
    struct hearing *h = &judge->hearing;
    struct verdict verdict = h->verdict;
    struct settings global;
    struct err why;
    if (h->hook_failed || is_mode(&now->settings, "manual") ||
        !settings_load(judge->gateway->db, &now->arena, NULL, &global, &why))
        return false;
    if (!verdict.by && (!is_mode(&now->settings, "auto") || chunk_is_flagged(chunk) ||
                        *json_get_text(chunk->review, "application_error")))
        return false;
    if (!verdict.by)
        verdict = (struct verdict){.by = "auto", .accepted = nothing};
    verdict.token = json_get_text(chunk->review, "review_token");
    verdict.mode_scope = global.values[SETTING_PROPOSAL_APPROVAL_MODE] ? "gateway" : "sandbox";
    if (queue_approve(now, chunk, &verdict, &why))
        return true;
    log_hook(judge, verdict.by, verdict.hook_hash, why.text);
    return false;
}

/* While the hooks ran, a person may have decided, or anything else have changed. */
static bool conclude(struct judge *judge, struct err *err)
{
    struct hearing *h = &judge->hearing;
    struct db *db = judge->gateway->db;
    AUTO_FOOTING struct footing now = {.gateway = judge->gateway, .sandbox_id = judge->sandbox_id};
    struct chunk chunk;
    struct review review;
    bool manual;
    if (!chunk_find(db, &now.arena, now.sandbox_id, str_from(h->chunk.id), &chunk, err))
        return false;
    if (chunk.status != CHUNK_PENDING)
        return true;
    if (!queue_recheck(&now, &chunk, &review, err) ||
        !describe_case(db, &now.arena, &chunk, &chunk.judged, &manual, err))
        return false;
    if (chunk.status != CHUNK_PENDING || strcmp(chunk.judged, h->chunk.judged) != 0)
        return true;
    if (h->rejected)
        return queue_reject(judge->gateway, &chunk, &h->verdict, err);
    return try_approval(judge, &now, &chunk) || chunk.status != CHUNK_PENDING ||
           leave_to_person(judge->gateway, &chunk, err);
}

/* Of two approvals the narrower counts, and else the one that accepts more. */
static bool is_preferred(const struct hook_answer *answer, const struct verdict *so_far)
{
    if (!so_far->by || answer->verdict == HOOK_REJECT)
        return true;
    if (answer->read_only != so_far->terms.read_only)
        return answer->read_only;
    return cstr_list_count(answer->accepted) > cstr_list_count(so_far->accepted);
}

static void call_next_hook(struct judge *judge);

static void on_answer(void *owner, const struct script_result *result, const char *error)
{
    struct judge *judge = owner;
    struct hearing *h = &judge->hearing;
    const char *by = arena_printf(&h->footing.arena, "hook:%s", h->hook.name);
    struct hook_answer answer;
    struct err err;
    h->run = NULL;
    if (!result || !hook_read_answer(&h->footing.arena, result->values, &answer, &err)) {
        h->hook_failed = true;
        log_hook(judge, by, h->hook.hash, result ? err.text : error);
        fd_close(&script_host); /* it may be what failed */
    } else if (answer.verdict != HOOK_PENDING && is_preferred(&answer, &h->verdict)) {
        h->rejected = answer.verdict == HOOK_REJECT;
        h->verdict = (struct verdict){.by = by,
                                      .hook_hash = h->hook.hash,
                                      .reason = answer.reason,
                                      .terms.read_only = answer.read_only,
                                      .accepted = answer.accepted};
    }
    call_next_hook(judge);
}

static void call_next_hook(struct judge *judge)
{
    struct hearing *h = &judge->hearing;
    struct err err;
    if (!hooks_next(judge->gateway->db, &h->footing.arena, h->hook.name, &h->hook, &err)) {
        retire(judge, &err);
    } else if (!h->hook.name || h->rejected || is_mode(&h->footing.settings, "manual")) {
        bool concluded = conclude(judge, &err);
        end_hearing(judge);
        if (concluded)
            task_defer(&judge->gateway->loop, &judge->task);
        else
            retire(judge, &err);
    } else if ((!h->turn.proposal.doc && !hooks_prepare(&h->footing, &h->chunk, &h->turn, &err)) ||
               (script_host < 0 && !script_host_start(&script_host, &err))) {
        on_answer(judge, NULL, err.text);
    } else {
        h->turn.name = h->hook.name;
        h->turn.source = h->hook.source;
        struct script_call call = hook_call(&h->turn);
        h->run = script_start(&judge->gateway->loop, script_host, &call, on_answer, judge);
    }
}

static bool open_hearing(struct judge *judge, struct err *err)
{
    struct hearing *h = &judge->hearing;
    struct db *db = judge->gateway->db;
    struct review review;
    bool manual;
    *h = (struct hearing){.footing = {.gateway = judge->gateway, .sandbox_id = judge->sandbox_id},
                          .hook.name = ""};
    CHUNK_ROWS(rows, db, "deciding AND sandbox = ? ORDER BY serial", judge->sandbox_id);
    return chunk_first(&rows, &h->footing.arena, &h->chunk, err) &&
           (!h->chunk.row ||
            (queue_recheck(&h->footing, &h->chunk, &review, err) &&
             describe_case(db, &h->footing.arena, &h->chunk, &h->chunk.judged, &manual, err)));
}

static void hear_next(struct task *task)
{
    struct judge *judge = CONTAINER_OF(task, struct judge, task);
    struct err err;
    if (!open_hearing(judge, &err))
        retire(judge, &err);
    else if (!judge->hearing.chunk.row)
        retire(judge, NULL);
    else
        call_next_hook(judge);
}

void judge_wake(struct gateway *gateway, const char *sandbox_id)
{
    if (map_get(&judges, str_from(sandbox_id)))
        return;
    struct judge *judge = NEW(struct judge);
    *judge = (struct judge){
        .gateway = gateway, .sandbox_id = mem_cstr(str_from(sandbox_id)), .task.run = hear_next};
    map_put(&judges, str_from(judge->sandbox_id), judge);
    gateway_hold(gateway);
    task_defer(&gateway->loop, &judge->task);
}

bool judges_start(struct gateway *gateway, struct err *err)
{
    DB_ROWS(rows, gateway->db, "SELECT DISTINCT sandbox FROM chunks WHERE deciding");
    while (db_next(&rows))
        judge_wake(gateway, db_text(&rows, 0));
    return db_finish(&rows, err);
}

void judges_stop(void)
{
    MAP_EACH(entry, &judges)
        judge_free(entry->value);
    map_free(&judges);
    fd_close(&script_host);
}
