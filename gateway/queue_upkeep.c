/* What follows a change of policy, a little later so that the change itself is not slowed: pending
 * chunks are checked again, and rules that have expired are taken out. A supervisor stops using
 * such a rule by itself. */
#include "base/alarm.h"
#include "gateway/queue.h"
#include "gateway/revisions.h"

enum { DELAY_MS = 20, SLICE_MS = 2, CATCH_UP_MS = 200 };

static struct {
    struct gateway *gateway;
    struct timer timer;
    struct alarm expiry;
} upkeep;

static bool recheck_newest(struct gateway *gateway, bool *more, struct err *err)
{
    AUTO_FOOTING struct footing footing = {.gateway = gateway};
    struct chunk chunk;
    struct review review;
    CHUNK_ROWS(rows, gateway->db, "stale ORDER BY serial DESC");
    *more = false;
    if (!chunk_first(&rows, &footing.arena, &chunk, err))
        return false;
    if (!chunk.row)
        return true;
    DB_TRANSACTION(change, gateway->db, DB_FLEETING);
    *more = db_run(gateway->db, err, "UPDATE chunks SET stale = 0 WHERE serial = ?", chunk.row) &&
            db_commit(&change, err);
    footing.sandbox_id = chunk.sandbox_id;
    return *more &&
           (chunk.status != CHUNK_PENDING || queue_recheck(&footing, &chunk, &review, err));
}

/* True if some are left. */
static bool recheck_for(struct gateway *gateway, uint64_t ms)
{
    bool more = true;
    struct err err;
    for (uint64_t end = clock_monotonic_ms() + ms; more && clock_monotonic_ms() < end;)
        if (!recheck_newest(gateway, &more, &err))
            report("%s", err.text);
    return more;
}

void upkeep_catch_up(struct gateway *gateway)
{
    if (upkeep.timer.slot)
        recheck_for(gateway, CATCH_UP_MS);
}

static bool remove_expired(struct policy_edit *edit, const void *now, struct err *err)
{
    (void)err;
    policy_edit_remove_expired(edit, *(const uint64_t *)now);
    return true;
}

static bool retire(struct gateway *gateway, struct arena *arena, const struct chunk *chunk,
                   uint64_t now, struct err *err)
{
    struct revision_change change = {
        .apply = remove_expired,
        .context = &now,
        .event = {.activity = STR("EXPIRED"),
                  .message = str_from(
                      arena_printf(arena, "gateway removed the rule of chunk:%s", chunk->id))},
    };
    /* Whether or not this works, the rule counts for nothing. */
    if (!revisions_change(gateway, arena, chunk->sandbox_id, &change, err))
        report("cannot remove an expired rule of sandbox '%s': %s", chunk->sandbox, err->text);
    DB_TRANSACTION(mark, gateway->db, DB_FLEETING);
    if (!db_run(gateway->db, err, "UPDATE chunks SET expired = 1 WHERE serial = ?", chunk->row) ||
        !chunk_remember(gateway->db, chunk, "expired", err) || !db_commit(&mark, err))
        return false;
    news_announce(chunk, "expired");
    return true;
}

static bool retire_next(struct gateway *gateway, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct chunk chunk;
    uint64_t global;
    CHUNK_ROWS(rows, gateway->db, "expires_at > 0 AND NOT expired ORDER BY expires_at");
    if (!chunk_first(&rows, &arena, &chunk, err) ||
        !revisions_active(gateway->db, NULL, &global, err))
        return false;
    uint64_t now = clock_wall_ms() / 1000, due = global ? 0 : chunk.expires_at;
    /* After one that was due, the alarm rings at once for the next. */
    return (!due || due > now || retire(gateway, &arena, &chunk, now, err)) &&
           alarm_set(&gateway->loop, &upkeep.expiry, due, err);
}

static void on_expiry(struct alarm *alarm)
{
    (void)alarm;
    struct err err;
    if (!retire_next(upkeep.gateway, &err))
        report("%s", err.text);
}

static void on_timer(struct timer *timer)
{
    if (recheck_for(upkeep.gateway, SLICE_MS))
        timer_start(&upkeep.gateway->loop, timer, 1);
    on_expiry(&upkeep.expiry);
}

void upkeep_due(struct gateway *gateway, const char *sandbox_id)
{
    struct err err;
    DB_TRANSACTION(change, gateway->db, DB_FLEETING);
    if (!db_run(gateway->db, &err,
                "UPDATE chunks SET stale = 1 WHERE status = ?1 AND NOT stale AND (?2 IS NULL OR "
                "sandbox = ?2)",
                CHUNK_PENDING, sandbox_id) ||
        !db_commit(&change, &err))
        report("%s", err.text);
    if (!upkeep.timer.slot)
        timer_start(&gateway->loop, &upkeep.timer, DELAY_MS);
}

void upkeep_start(struct gateway *gateway)
{
    upkeep.gateway = gateway;
    upkeep.timer.fire = on_timer;
    upkeep.expiry.ring = on_expiry;
    timer_start(&gateway->loop, &upkeep.timer, DELAY_MS);
}

void upkeep_stop(struct gateway *gateway)
{
    timer_stop(&gateway->loop, &upkeep.timer);
    loop_close(&gateway->loop, &upkeep.expiry.watch);
}
