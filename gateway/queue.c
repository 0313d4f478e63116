#include "gateway/queue.h"

#include "base/times.h"
#include "gateway/logs.h"
#include "gateway/revisions.h"
#include "policy/print.h"

/* For each sandbox: past it a person decides, or a flood would grow the policy without end. */
enum { AUTOMATIC_APPROVALS_MAX = 500 };

static struct str log_message(struct arena *arena, const struct chunk *chunk,
                              const struct verdict *verdict)
{
    const char *hash = verdict->hook_hash ? arena_printf(arena, " sha256:%.*s", POLICY_HASH_SHOWN,
                                                         verdict->hook_hash)
                                          : "";
    const char *until = chunk->expires_at
                            ? arena_printf(arena, " until %s", timestamp_of(chunk->expires_at).text)
                            : "";
    return str_from(arena_printf(arena, "%s%s %s chunk:%s %s%s", verdict->by, hash,
                                 chunk_status_name(chunk->status), chunk->id, chunk->summary,
                                 until));
}

static void settle(struct chunk *chunk, enum chunk_status status, const struct verdict *verdict)
{
    chunk->status = status;
    chunk->deciding = false;
    chunk->decided_ms = clock_wall_ms();
    chunk->decided_by = verdict->by;
    chunk->reason = verdict->reason;
    chunk->expires_at = verdict->terms.expires_at;
}

static bool save(struct db *db, const struct chunk *chunk, enum db_durability durability,
                 struct err *err)
{
    DB_TRANSACTION(change, db, durability);
    return chunk_update(db, chunk, err) &&
           chunk_remember(db, chunk, chunk_status_name(chunk->status), err) &&
           db_commit(&change, err);
}

bool queue_reject(struct gateway *gateway, struct chunk *chunk, const struct verdict *verdict,
                  struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    settle(chunk, CHUNK_REJECTED, verdict);
    /* What no person decided would be decided the same way again. */
    if (!save(gateway->db, chunk, strcmp(verdict->by, "user") ? DB_FLEETING : DB_DURABLE, err))
        return false;
    gateway_log(gateway, chunk->sandbox_id,
                &(struct event){.class = EVENT_CONFIG,
                                .activity = STR("REJECTED"),
                                .message = log_message(&arena, chunk, verdict),
                                .fields = {{"source", str_from(chunk_source(chunk))}},
                                .reason = str_from(verdict->reason)});
    news_announce(chunk, "rejected");
    return true;
}

bool queue_recheck(struct footing *footing, struct chunk *chunk, struct review *out,
                   struct err *err)
{
    static const struct verdict needless = {.by = BY_GATEWAY, .reason = NOTHING_NEW};
    if (!footing_load(footing, err) ||
        !review_make(footing, chunk, &(struct draft_terms){0}, out, err))
        return false;
    bool same = yyjson_equals(chunk->review, out->json);
    chunk->review = out->json;
    if (out->covered && chunk->status == CHUNK_PENDING)
        return queue_reject(footing->gateway, chunk, &needless, err);
    if (same)
        return true;
    if (!chunk_update(footing->gateway->db, chunk, err))
        return false;
    news_announce(chunk, "updated");
    return true;
}

/* Approving */

static bool check_reviewed(const struct chunk *chunk, const char *token, struct err *err)
{
    if (token && strcmp(token, json_get_text(chunk->review, "review_token")) != 0)
        return fail(err,
                    "the chunk or the policy has changed since that review; review it again with "
                    "'ultari rule get %s'",
                    chunk->sandbox);
    if (!token && yyjson_is_true(yyjson_obj_get(chunk->review, "changed")))
        return fail(err,
                    "the chunk has gained findings since it was made; review it again with 'ultari "
                    "rule get %s', and give its --review-token",
                    chunk->sandbox);
    return true;
}

static bool check_quota(struct db *db, const struct chunk *chunk, struct err *err)
{
    DB_ROWS(rows, db,
            "SELECT count(*) FROM chunks WHERE sandbox = ? AND status = ? AND decided_by != 'user'",
            chunk->sandbox_id, CHUNK_APPROVED);
    bool full = db_next(&rows) && db_int(&rows, 0) >= AUTOMATIC_APPROVALS_MAX;
    return db_finish(&rows, err) &&
           (!full ||
            fail(err,
                 "%d rules have been approved without a person, which is the most for a sandbox",
                 AUTOMATIC_APPROVALS_MAX));
}

static bool check_approval(struct footing *footing, struct chunk *chunk, struct verdict *verdict,
                           struct review *review, struct err *err)
{
    const struct draft_terms *terms = &verdict->terms;
    verdict->refusal = 409;
    if (chunk->status == CHUNK_APPROVED && chunk->stage == STAGE_COMMAND)
        return fail(err, "chunk %s has had its one run; the agent can ask again", chunk->id);
    if (chunk->status == CHUNK_APPROVED)
        return fail(err, "chunk %s is approved already; see 'ultari policy get %s --base'",
                    chunk->id, chunk->sandbox);
    if (!queue_recheck(footing, chunk, review, err))
        return false;
    if (review->covered)
        return fail(err, "it allows nothing new; see 'ultari policy get %s --full'",
                    chunk->sandbox);
    if (!check_reviewed(chunk, verdict->token, err))
        return false;
    bool has_terms = cstr_list_count(terms->allowed_ips) || terms->read_only || terms->expires_at;
    if (chunk->stage == STAGE_COMMAND && (has_terms || strcmp(verdict->by, "user") != 0))
        return fail(err, "a command runs once and as it stands, if a person approves; leave out "
                         "--for, --read-only and --allowed-ip");
    if (has_terms && !review_make(footing, chunk, terms, review, err)) {
        verdict->refusal = 400;
        return false;
    }
    return review_check(review, verdict->accepted, err) &&
           (!verdict->accepted || check_quota(footing->gateway->db, chunk, err));
}

static struct event approval_event(struct arena *arena, const struct chunk *chunk,
                                   const struct verdict *verdict, const struct review *review)
{
    struct event event = {.class = EVENT_CONFIG,
                          .activity = STR("APPROVED"),
                          .message = log_message(arena, chunk, verdict),
                          .fields = {{"auto", verdict->accepted ? STR("true") : STR("")},
                                     {"source", str_from(chunk_source(chunk))}}};
    bool found = yyjson_arr_size(yyjson_obj_get(review->json, "findings")) > 0;
    event.fields[2] = (struct event_field){"prover_delta", found ? STR("accepted") : STR("empty")};
    event.fields[3] = (struct event_field){"resolved_from", str_from(verdict->mode_scope)};
    return event;
}

static bool add_rules(struct policy_edit *edit, const void *context, struct err *err)
{
    (void)err;
    const struct approvals *all = context;
    FOR_EACH(each, *all)
        draft_apply(edit, &each->rule);
    return true;
}

static bool save_with_revision(struct db *db, const struct revision_change *change, struct err *err)
{
    struct approvals *all = change->subject;
    for (size_t i = 0; i < all->count; i++) {
        all->items[i].chunk.policy_version = change->revision.version;
        if (!save(db, &all->items[i].chunk, DB_DURABLE, err))
            return false;
    }
    return true;
}

bool queue_save(struct footing *footing, struct approvals *all, struct verdict *verdict,
                struct err *err)
{
    struct revision_change change = {.apply = add_rules,
                                     .context = all,
                                     .event = all->items[0].event,
                                     .save_with = save_with_revision,
                                     .subject = all};
    if (!revisions_change(footing->gateway, &footing->arena, footing->sandbox_id, &change, err)) {
        verdict->refusal = change.refusal;
        return false;
    }
    verdict->policy_hash = change.revision.hash;
    FOR_EACH(each, *all) {
        change.event = each->event;
        if (each != all->items)
            revisions_log(footing->gateway, &footing->arena, footing->sandbox_id, &change);
        news_announce(&each->chunk, "approved");
    }
    return true;
}

struct approval queue_prepare(struct arena *arena, const struct chunk *chunk,
                              const struct verdict *verdict, const struct review *review)
{
    struct approval approval = {.chunk = *chunk, .rule = review->rule};
    settle(&approval.chunk, CHUNK_APPROVED, verdict);
    approval.chunk.rule = draft_print(arena, &review->rule);
    approval.chunk.review = review->json;
    approval.event = approval_event(arena, &approval.chunk, verdict, review);
    return approval;
}

static bool trust_executable(struct footing *footing, struct approval *approval,
                             struct verdict *verdict, struct err *err)
{
    approval->chunk.policy_version = footing->version;
    verdict->policy_hash = footing->hash;
    verdict->refusal = 500;
    if (!save(footing->gateway->db, &approval->chunk, DB_DURABLE, err))
        return false;
    gateway_log(footing->gateway, footing->sandbox_id, &approval->event);
    gateway_reconfigure(footing->gateway, footing->sandbox_id);
    news_announce(&approval->chunk, "approved");
    return true;
}

/* Saved first, so that no crash can make it run twice. */
static bool run_command(struct footing *footing, struct chunk *chunk, struct verdict *verdict,
                        const struct review *review, struct err *err)
{
    AUTO_BUF struct buf order = {0};
    if (!command_write_order(footing, chunk, &order, err))
        return false;
    settle(chunk, CHUNK_APPROVED, verdict);
    chunk->policy_version = footing->version;
    verdict->policy_hash = footing->hash;
    verdict->refusal = 500;
    if (!save(footing->gateway->db, chunk, DB_DURABLE, err))
        return false;
    struct event event = approval_event(&footing->arena, chunk, verdict, review);
    gateway_log(footing->gateway, chunk->sandbox_id, &event);
    sibling_start(footing->gateway, chunk, buf_str(&order));
    news_announce(chunk, "approved");
    return true;
}

bool queue_approve(struct footing *footing, struct chunk *chunk, struct verdict *verdict,
                   struct err *err)
{
    struct review review;
    if (!check_approval(footing, chunk, verdict, &review, err))
        return false;
    if (chunk->stage == STAGE_COMMAND)
        return run_command(footing, chunk, verdict, &review, err);
    struct approval approval = queue_prepare(&footing->arena, chunk, verdict, &review);
    if (chunk->stage == DENIAL_EXECUTABLE
            ? !trust_executable(footing, &approval, verdict, err)
            : !queue_save(footing, &(struct approvals){&approval, 1}, verdict, err))
        return false;
    *chunk = approval.chunk;
    return true;
}
