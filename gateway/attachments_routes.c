/* /v1/sandboxes/{sandbox}/providers (docs/api.md). */
#include "gateway/attachments.h"
#include "gateway/logs.h"
#include "gateway/sandboxes_link.h"

enum { LONGEST_WAIT_SECONDS = 3600 };

/* A request for a provider's state that waits while that is pending. */
struct waiter {
    struct list_link link;
    struct request *request;
    const char *sandbox_id;
    struct timer timeout;
};

static struct list waiters;

static bool list_attached(struct request *request)
{
    struct page page = page_read(request, 100);
    struct db *db = request->gateway->db;
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id))
        return false;
    struct json all = json_add_array(request->reply, "providers");
    DB_ROWS(
        rows, db,
        "SELECT rowid, provider FROM attachments WHERE sandbox = ? AND rowid > ? ORDER BY rowid",
        id, page.last);
    while (db_next(&rows) && page_admit(&page, db_int(&rows, 0))) {
        struct provider provider;
        if (!provider_find(db, &request->arena, db_text(&rows, 1), &provider, &request->err))
            return false;
        provider_describe(&provider, json_add_object(all, NULL));
    }
    page_finish(&page, request);
    return db_finish(&rows, &request->err);
}

static const char *state_name(enum link_sync sync, bool attached)
{
    switch (sync) {
    case SYNC_NOT_RUNNING:
        return "persisted";
    case SYNC_PENDING:
        return "pending";
    case SYNC_FAILED:
        return "failed";
    case SYNC_LOADED:
        break;
    }
    return attached ? "ready" : "revoked";
}

static bool describe_state(struct request *request, const char *sandbox_id)
{
    const char *provider = request_param(request, "provider"), *error;
    DB_ROWS(rows, request->gateway->db,
            "SELECT 1 FROM attachments WHERE sandbox = ? AND provider = ?", sandbox_id, provider);
    bool attached = db_next(&rows);
    json_add_text(request->reply, "sandbox", request_param(request, "sandbox"));
    json_add_text(request->reply, "provider", provider);
    json_add_bool(request->reply, "attached", attached);
    json_add_text(request->reply, "state", state_name(link_sync(sandbox_id, &error), attached));
    json_add_text(request->reply, "error", error);
    return db_finish(&rows, &request->err);
}

static void forget_waiter(void *owner)
{
    struct waiter *waiter = owner;
    list_remove(&waiters, &waiter->link);
    timer_stop(&waiter->request->gateway->loop, &waiter->timeout);
}

static void answer_waiter(struct timer *timer)
{
    struct waiter *waiter = CONTAINER_OF(timer, struct waiter, timeout);
    forget_waiter(waiter);
    request_finish(waiter->request, describe_state(waiter->request, waiter->sandbox_id));
}

static bool is_pending(const char *sandbox_id)
{
    const char *error;
    return link_sync(sandbox_id, &error) == SYNC_PENDING;
}

static void review_waiters(const char *sandbox_id)
{
    LIST_EACH(waiter, &waiters, struct waiter, link)
        if (strcmp(waiter->sandbox_id, sandbox_id) == 0 && !is_pending(sandbox_id))
            answer_waiter(&waiter->timeout);
}

static bool get_state(struct request *request)
{
    uint64_t seconds = fields_number(&request->query, "wait_seconds", 0, LONGEST_WAIT_SECONDS);
    struct provider provider;
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id) ||
        !provider_of_request(request, &provider))
        return false;
    if (!seconds || !is_pending(id))
        return describe_state(request, id);
    struct waiter *waiter = ARENA_NEW(&request->arena, struct waiter);
    *waiter = (struct waiter){.request = request, .sandbox_id = id, .timeout.fire = answer_waiter};
    list_append(&waiters, &waiter->link);
    timer_start(&request->gateway->loop, &waiter->timeout, seconds * 1000);
    request_defer(request, forget_waiter, waiter);
    return true;
}

static bool conclude(struct request *request, const char *sandbox_id, bool changed,
                     struct str message)
{
    if (changed)
        gateway_log(request->gateway, sandbox_id,
                    &(struct event){
                        .class = EVENT_CONFIG,
                        .activity = STR("UPDATED"),
                        .message = message,
                        .fields = {{"provider", str_from(request_param(request, "provider"))}}});
    gateway_reconfigure(request->gateway, sandbox_id);
    json_add_bool(request->reply, "changed", changed);
    return describe_state(request, sandbox_id);
}

static bool attach(struct request *request)
{
    struct gateway *gateway = request->gateway;
    struct err *err = &request->err;
    struct provider provider;
    const char *id;
    if (!request_check(request) || !sandbox_of_request(request, &id) ||
        !provider_of_request(request, &provider))
        return false;
    const char *const names[] = {provider.name, NULL};
    DB_TRANSACTION(change, gateway->db, DB_DURABLE);
    if (!attachments_add(gateway->db, id, names, err))
        return false;
    bool changed = db_changes(gateway->db);
    if (!attachments_check_sandbox(gateway, id, NULL, err) ||
        !attachments_check_values(gateway, names, err))
        return refuse_as(request, 409);
    return db_commit(&change, err) &&
           conclude(request, id, changed, STR("gateway attached a provider"));
}

/* Nothing stands in the way of taking a key back: not its profile, nor a binding that names it. */
static bool detach(struct request *request)
{
    struct db *db = request->gateway->db;
    const char *id;
    struct provider provider;
    if (!request_check(request) || !sandbox_of_request(request, &id) ||
        (!provider_of_request(request, &provider) && !provider.name))
        return false;
    return db_run(db, &request->err, "DELETE FROM attachments WHERE sandbox = ? AND provider = ?",
                  id, provider.name) &&
           conclude(request, id, db_changes(db), STR("gateway detached a provider"));
}

static void on_configured(struct gateway *gateway, const char *sandbox_id,
                          const struct msg_configured *answer)
{
    (void)gateway, (void)answer;
    review_waiters(sandbox_id);
}

static void on_phase(struct gateway *gateway, const char *sandbox_id, const char *name,
                     const char *phase)
{
    (void)gateway, (void)name, (void)phase;
    review_waiters(sandbox_id);
}

const struct feature feature_attachments = {
    .routes =
        (const struct route[]){
            {"GET", "/v1/sandboxes/{sandbox}/providers", list_attached},
            {"GET", "/v1/sandboxes/{sandbox}/providers/{provider}", get_state},
            {"PUT", "/v1/sandboxes/{sandbox}/providers/{provider}", attach},
            {"DELETE", "/v1/sandboxes/{sandbox}/providers/{provider}", detach},
            {0},
        },
    .configured = on_configured,
    .phase_changed = on_phase,
};
