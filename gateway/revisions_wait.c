#include "gateway/revisions_wait.h"

#include "gateway/sandboxes_link.h"

static struct list waits;

void revisions_cancel_wait(void *cancelled)
{
    struct revision_wait *wait = cancelled;
    list_remove(&waits, &wait->link);
    timer_stop(&wait->gateway->loop, &wait->timer);
}

static void finish(struct revision_wait *wait, enum wait_outcome outcome, const char *error)
{
    revisions_cancel_wait(wait);
    wait->done(wait, outcome, error);
}

/* The first verdict on this revision or a later one; else the global policy, if there is one. */
static bool find_verdict(const struct revision_wait *wait, struct arena *arena,
                         struct revision *out, uint64_t *global, struct err *err)
{
    struct db *db = wait->gateway->db;
    DB_ROWS(rows, db,
            "SELECT " REVISION_COLUMNS " FROM revisions WHERE sandbox = ? AND version >= ?"
            " AND status IN (?, ?) ORDER BY version LIMIT 1",
            wait->sandbox_id, wait->version, REVISION_LOADED, REVISION_FAILED);
    *out = db_next(&rows) ? revisions_row(&rows, arena) : (struct revision){0};
    return db_finish(&rows, err) && revisions_active(db, NULL, global, err);
}

static void review(struct revision_wait *wait, bool running)
{
    AUTO_ARENA struct arena arena = {0};
    struct revision verdict;
    uint64_t global;
    struct err err;
    if (running && wait->serial)
        return;
    if (!find_verdict(wait, &arena, &verdict, &global, &err))
        finish(wait, WAIT_FAILED, err.text);
    else if (revision_is(&verdict, REVISION_FAILED))
        finish(wait, WAIT_FAILED, verdict.error);
    else if (verdict.version == wait->version)
        finish(wait, WAIT_LOADED, "");
    else if (verdict.version || global)
        finish(wait, WAIT_SUPERSEDED, "");
    else if (!running)
        finish(wait, WAIT_NOT_RUNNING, "");
}

static void review_all(const char *sandbox_id, bool running)
{
    LIST_EACH(wait, &waits, struct revision_wait, link)
        if (strcmp(wait->sandbox_id, sandbox_id) == 0)
            review(wait, running);
}

static void on_timeout(struct timer *timer)
{
    finish(CONTAINER_OF(timer, struct revision_wait, timer), WAIT_TIMED_OUT, "");
}

void revisions_await(struct gateway *gateway, struct revision_wait *wait, uint64_t timeout_ms)
{
    wait->gateway = gateway;
    wait->timer.fire = on_timeout;
    list_append(&waits, &wait->link);
    timer_start_now(&gateway->loop, &wait->timer, timeout_ms);
    review(wait, link_exists(wait->sandbox_id));
}

static enum wait_outcome outcome_of(const struct revision_wait *wait,
                                    const struct msg_configured *answer)
{
    if (answer->policy_is_global || answer->policy_version != wait->version)
        return WAIT_SUPERSEDED;
    return str_from(answer->error).len ? WAIT_FAILED : WAIT_LOADED;
}

void revisions_on_configured(struct gateway *gateway, const char *sandbox_id,
                             const struct msg_configured *answer)
{
    struct err err;
    LIST_EACH(wait, &waits, struct revision_wait, link)
        if (strcmp(wait->sandbox_id, sandbox_id) == 0 && wait->serial <= answer->serial)
            wait->serial = 0;
    if (revisions_record(gateway->db, sandbox_id, answer, &err)) {
        review_all(sandbox_id, true);
        return;
    }
    /* The answer holds though it cannot be stored. */
    report("%s", err.text);
    LIST_EACH(wait, &waits, struct revision_wait, link)
        if (strcmp(wait->sandbox_id, sandbox_id) == 0 && !wait->serial &&
            (answer->policy_is_global || answer->policy_version >= wait->version))
            finish(wait, outcome_of(wait, answer), answer->error);
}

void revisions_on_phase(struct gateway *gateway, const char *sandbox_id, const char *name,
                        const char *phase)
{
    (void)gateway, (void)name;
    if (!phase || str_choice("Stopped|Completed|Error", str_from(phase)) >= 0)
        review_all(sandbox_id, false);
}
