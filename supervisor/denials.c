/* Denials on their way to the gateway, and the calls that wait for a verdict on them.
 *
 * Equal denials are one case, which goes round three lists: unsent, unanswered, resting. The first
 * of a case is sent at once, as is one that a call waits on; other repeats are counted and sent in
 * batches. A resting case with no repeats and no waiter is forgotten. */
#include "supervisor/advisor.h"

enum {
    CASES_MAX = 1024,
    CASE_TEXT_MAX = 8192,
    WAITERS_MAX = 1024,
    /* So that a flood leaves the gateway time for the person who wants to stop it. */
    UNANSWERED_MAX = 16,
    BATCH_MS = 50,
};

struct denial_case {
    struct list *list;
    struct list_link link;
    struct digest identity;
    struct arena arena;
    struct msg_denial denial; /* `hits` are those not yet sent */
    uint32_t sent_hits;
    struct buf chunk_id;
    uint64_t awaited_version; /* not 0 while a verdict waits for a policy to load */
    struct buf remark;
    struct list waiters;
};

struct waiter {
    struct advisor *advisor;
    struct appeal *appeal;
    struct denial_case *denial_case; /* NULL once it is over */
    struct list_link link;
    struct timer deadline;
    struct task wake;
};

/* Waiters */

static void leave_case(struct waiter *waiter)
{
    if (waiter->denial_case)
        list_remove(&waiter->denial_case->waiters, &waiter->link);
    waiter->denial_case = NULL;
    timer_stop(waiter->advisor->loop, &waiter->deadline);
}

static void release(struct waiter *waiter, struct str remark)
{
    leave_case(waiter);
    waiter->appeal->state = APPEAL_OVER;
    buf_add(&waiter->appeal->remark, remark);
    task_defer(waiter->advisor->loop, &waiter->wake);
}

static void release_all(struct denial_case *denial_case)
{
    denial_case->awaited_version = 0;
    LIST_EACH(waiter, &denial_case->waiters, struct waiter, link)
        release(waiter, buf_str(&denial_case->remark));
}

static void on_deadline(struct timer *timer)
{
    release(CONTAINER_OF(timer, struct waiter, deadline),
            STR("its draft was not decided in time; see 'ultari rule get'"));
}

static void on_wake(struct task *task)
{
    struct waker waker = CONTAINER_OF(task, struct waiter, wake)->appeal->waker;
    waker.wake(waker.owner);
}

static void withdraw(struct proxy_advisor *hooks, struct appeal *appeal)
{
    struct advisor *self = advisor_of(hooks);
    struct waiter *waiter = appeal->waiter;
    if (!waiter)
        return;
    leave_case(waiter);
    task_cancel(self->loop, &waiter->wake);
    self->denials.waiter_count--;
    appeal->waiter = NULL;
    free(waiter);
}

static void log_hold(struct advisor *self, const struct denial_case *denial_case)
{
    const struct msg_denial *denial = &denial_case->denial;
    event_emit(self->events,
               &(struct event){.class = EVENT_NET,
                               .activity = STR("HOLD"),
                               .binary = denial->binary,
                               .host = denial->host,
                               .port = denial->port,
                               .message = STR("waiting for a verdict"),
                               .fields = {{"chunk", buf_str(&denial_case->chunk_id)}}});
}

static void hold(struct waiter *waiter)
{
    struct advisor *self = waiter->advisor;
    waiter->appeal->state = APPEAL_HELD;
    timer_start(self->loop, &waiter->deadline, self->hold_ms);
    task_defer(self->loop, &waiter->wake);
}

static void join(struct advisor *self, struct denial_case *denial_case, struct appeal *appeal)
{
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){self, appeal, denial_case, .deadline.fire = on_deadline,
                              .wake.run = on_wake};
    list_append(&denial_case->waiters, &waiter->link);
    self->denials.waiter_count++;
    appeal->waiter = waiter;
    appeal->state = APPEAL_CHECKING;
    timer_start(self->loop, &waiter->deadline, ADVISOR_ANSWER_MS);
    if (!self->link->channel)
        hold(waiter);
}

/* Cases */

static void move(struct denial_case *denial_case, struct list *list)
{
    if (denial_case->list)
        list_remove(denial_case->list, &denial_case->link);
    denial_case->list = list;
    list_append(list, &denial_case->link);
}

static void send_unsent(struct advisor *self)
{
    struct denials *denials = &self->denials;
    while (self->link->channel && denials->unsent.first &&
           denials->unanswered.count < UNANSWERED_MAX) {
        struct denial_case *next = LIST_ITEM(denials->unsent.first, struct denial_case, link);
        move(next, &denials->unanswered);
        next->denial.ticket = ++self->last_ticket;
        channel_send(self->link->channel, MSG_QUEUE_DENIAL, msg_denial_layout, &next->denial);
        next->sent_hits = next->denial.hits;
        next->denial.hits = 0;
    }
}

static void forget(struct denials *denials, struct denial_case *denial_case)
{
    list_remove(denial_case->list, &denial_case->link);
    map_remove(&denials->cases, digest_str(&denial_case->identity));
    arena_free(&denial_case->arena);
    buf_free(&denial_case->chunk_id);
    buf_free(&denial_case->remark);
    free(denial_case);
}

static void send_batch(struct advisor *self)
{
    struct denials *denials = &self->denials;
    LIST_EACH(each, &denials->resting, struct denial_case, link) {
        if (each->denial.hits)
            move(each, &denials->unsent);
        else if (!each->waiters.count)
            forget(denials, each);
    }
    denials->overflowed &= denials->cases.count > 0;
    send_unsent(self);
}

static void on_batch(struct timer *timer)
{
    send_batch(CONTAINER_OF(timer, struct advisor, denials.batch));
}

static void plan_batch(struct advisor *self)
{
    if (!self->denials.batch.slot)
        timer_start(self->loop, &self->denials.batch, BATCH_MS);
}

static struct digest identify(const struct msg_denial *denial)
{
    AUTO_BUF struct buf text = {0};
    struct msg_denial bare = *denial;
    /* A name's addresses vary from one lookup to the next. */
    bare.address = (struct address){0};
    msg_denial_layout(&(struct wire){.out = &text}, &bare);
    return digest_sha256(buf_str(&text));
}

static void note_overflow(struct advisor *self)
{
    if (!self->denials.overflowed)
        event_emit(self->events,
                   &(struct event){.class = EVENT_CONFIG,
                                   .activity = STR("DEGRADED"),
                                   .severity = SEVERITY_MEDIUM,
                                   .message = STR("Too many different denials await the gateway; "
                                                  "further ones are logged but make no draft")});
    self->denials.overflowed = true;
}

/* NULL if there is no room for it. */
static struct denial_case *open_case(struct advisor *self, const struct msg_denial *denial,
                                     const struct digest *identity)
{
    struct denials *denials = &self->denials;
    struct denial_case *found = map_get(&denials->cases, digest_str(identity));
    size_t call = denial->method.len + denial->path.len + denial->rpc_method.len + denial->tool.len;
    if (found || denial->binary.len + call > CASE_TEXT_MAX)
        return found;
    if (denials->cases.count == CASES_MAX) {
        note_overflow(self);
        return NULL;
    }
    found = NEW(struct denial_case);
    found->identity = *identity;
    found->denial = *denial;
    struct str *texts[] = {&found->denial.binary, &found->denial.host,       &found->denial.method,
                           &found->denial.path,   &found->denial.rpc_method, &found->denial.tool};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = arena_str(&found->arena, *texts[i]);
    map_put(&denials->cases, digest_str(&found->identity), found);
    move(found, &denials->unsent);
    return found;
}

static bool would_hold(struct proxy_advisor *hooks)
{
    const struct advisor *self = advisor_of(hooks);
    return (self->hold_ms || (self->automatic && self->link->channel)) &&
           self->denials.waiter_count < WAITERS_MAX;
}

static bool denied(struct proxy_advisor *hooks, const struct msg_denial *denial,
                   struct appeal *appeal)
{
    struct advisor *self = advisor_of(hooks);
    struct digest identity = identify(denial);
    if (appeal && appeal->state != APPEAL_NONE &&
        str_eq(digest_str(&identity), digest_str(&appeal->identity)))
        return appeal->state != APPEAL_OVER;
    if (appeal) {
        withdraw(hooks, appeal);
        appeal->state = APPEAL_OVER;
        appeal->identity = identity;
        appeal->remark.len = 0;
    }

    struct denial_case *denial_case = open_case(self, denial, &identity);
    plan_batch(self);
    if (!denial_case)
        return false;
    denial_case->denial.hits += denial_case->denial.hits < UINT32_MAX / 2;
    bool waits = appeal && would_hold(hooks);
    if (waits)
        join(self, denial_case, appeal);
    if (waits && denial_case->list == &self->denials.resting)
        move(denial_case, &self->denials.unsent);
    send_unsent(self);
    return waits;
}

/* Verdicts */

static void leave_to_person(struct advisor *self, struct denial_case *denial_case)
{
    if (!self->hold_ms) {
        release_all(denial_case);
        return;
    }
    bool any_new = false;
    LIST_EACH(waiter, &denial_case->waiters, struct waiter, link) {
        if (waiter->appeal->state == APPEAL_CHECKING) {
            hold(waiter);
            any_new = true;
        }
    }
    if (any_new)
        log_hold(self, denial_case);
}

static void apply(struct advisor *self, struct denial_case *denial_case,
                  const struct msg_chunk *chunk)
{
    denial_case->remark.len = 0;
    denial_case->awaited_version = 0;
    if (chunk->status == CHUNK_PENDING) {
        if (!chunk->deciding)
            leave_to_person(self, denial_case);
        return;
    }
    if (chunk->status == CHUNK_REJECTED)
        buf_printf(&denial_case->remark, "its draft was rejected%s%s",
                   chunk->rejection_reason[0] ? ": " : "", chunk->rejection_reason);
    /* A draft is also rejected when a policy that is still loading covers it. */
    denial_case->awaited_version =
        chunk->status == CHUNK_APPROVED ? chunk->policy_version : UINT64_MAX;
    if (advisor_has_settled(self, denial_case->awaited_version))
        release_all(denial_case);
}

void denials_take_chunk(struct advisor *self, const struct msg_chunk *chunk)
{
    struct denials *denials = &self->denials;
    struct str id = str_from(chunk->id);
    struct denial_case *asked = LIST_ITEM(denials->unanswered.first, struct denial_case, link);
    if (asked && asked->denial.ticket == chunk->ticket) {
        asked->chunk_id.len = 0;
        buf_add(&asked->chunk_id, id);
        move(asked, &denials->resting);
        apply(self, asked, chunk);
        send_unsent(self);
    } else if (id.len && denials->waiter_count) {
        /* A case that is being asked about gets a later word. */
        LIST_EACH(each, &denials->resting, struct denial_case, link)
            if (str_eq(buf_str(&each->chunk_id), id))
                apply(self, each, chunk);
    }
    plan_batch(self);
}

void denials_review(struct advisor *self)
{
    MAP_EACH(entry, &self->denials.cases) {
        struct denial_case *each = entry->value;
        if (each->awaited_version && advisor_has_settled(self, each->awaited_version))
            release_all(each);
        LIST_EACH(waiter, &each->waiters, struct waiter, link)
            if (waiter->appeal->state == APPEAL_HELD && !self->hold_ms)
                release(waiter, STR(""));
    }
}

void denials_relink(struct advisor *self)
{
    struct denials *denials = &self->denials;
    LIST_EACH(each, &denials->unanswered, struct denial_case, link) {
        each->denial.hits += each->sent_hits;
        move(each, &denials->unsent);
    }
    if (!self->link->channel)
        return;
    LIST_EACH(each, &denials->resting, struct denial_case, link)
        if (each->waiters.count)
            advisor_look_up(self, ++self->last_ticket, buf_str(&each->chunk_id));
    send_batch(self);
}

bool advisor_flush(struct advisor *self)
{
    send_batch(self);
    return self->denials.unsent.count || self->denials.unanswered.count;
}

void denials_init(struct advisor *self)
{
    self->hooks.would_hold = would_hold;
    self->hooks.denied = denied;
    self->hooks.withdraw = withdraw;
    self->denials.batch.fire = on_batch;
}
