#include "gateway/sandboxes_link.h"

#include "base/file.h"
#include "base/map.h"
#include "base/unix_socket.h"
#include "gateway/attachments.h"
#include "gateway/queue.h"
#include "gateway/refresh.h"
#include "gateway/revisions.h"
#include "gateway/sandboxes_end.h"
#include "gateway/sandboxes_folder.h"
#include "gateway/settings.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* The command's grace, and the delivery of what it wrote last. */
    STOP_LIMIT_MS = STOP_GRACE_MS + 5000,
    /* A dying process can still take a connection. */
    MOST_CONNECTS = 5,
    RETRY_MS = 200,
    LONGEST_RETRY_MS = 30000,
};

struct waiter {
    struct list_link link;
    struct link *owner;
    struct request *request;
    enum link_goal goal;
};

struct link {
    struct gateway *gateway;
    struct arena arena;
    const char *id, *name, *token;
    const char *failure; /* why there is no supervisor, if it left no outcome */
    bool launching;
    struct task attach;
    struct timer retry;
    struct channel *channel;
    unsigned connects;
    uint32_t pid;              /* 0 until the hello */
    int process;               /* a pidfd, from the last hello */
    bool foreign;              /* it has another LINK_VERSION */
    bool behind;               /* something changed before its hello */
    uint64_t serial, answered; /* of the last push, and of the last answer */
    struct err refusal;        /* in that answer */
    bool unstarted;            /* its main command waits for the first push */
    struct watch script_host;  /* of the last push; it hangs up if it is killed */
    struct timer new_script_host;
    struct timer stop_limit;
    struct list waiters;
    struct link_pace pace;
};

static struct map links; /* by sandbox id */

/* For sandboxes that have ended while the store could not be told. */
static struct {
    struct gateway *gateway;
    struct timer timer;
    uint64_t delay_ms;
} unrecorded;

static struct link *link_of(const char *sandbox_id)
{
    return map_get(&links, str_from(sandbox_id));
}

bool link_exists(const char *sandbox_id)
{
    return link_of(sandbox_id) != NULL;
}

uint32_t link_supervisor(const char *sandbox_id)
{
    const struct link *link = link_of(sandbox_id);
    return link ? link->pid : 0;
}

enum link_sync link_sync(const char *sandbox_id, const char **error)
{
    const struct link *link = link_of(sandbox_id);
    *error = "";
    if (!link)
        return SYNC_NOT_RUNNING;
    if (!link->pid || link->unstarted || link->answered != link->serial)
        return SYNC_PENDING;
    *error = link->refusal.text;
    return **error ? SYNC_FAILED : SYNC_LOADED;
}

uint64_t link_next_serial(const char *sandbox_id)
{
    const struct link *link = link_of(sandbox_id);
    return link ? link->serial + 1 : 0;
}

struct link_pace *link_pace(const char *sandbox_id)
{
    return &link_of(sandbox_id)->pace;
}

void link_send(const char *sandbox_id, uint16_t type, wire_layout *layout, const void *message)
{
    const struct link *link = link_of(sandbox_id);
    if (link && link->pid && !link->foreign)
        channel_send(link->channel, type, layout, message);
}

bool link_is_congested(const char *sandbox_id)
{
    const struct link *link = link_of(sandbox_id);
    return link && link->channel && channel_queued(link->channel) > CHANNEL_MAX_QUEUED / 4;
}

static bool load(const struct link *link, struct arena *arena, struct sandbox_record *record,
                 struct err *err)
{
    return sandbox_load(link->gateway->db, arena, link->id, record, err) &&
           (record->id || fail(err, "the record of sandbox '%s' is gone", link->name));
}

/* Requests that wait */

static void forget_waiter(void *owner)
{
    struct waiter *waiter = owner;
    list_remove(&waiter->owner->waiters, &waiter->link);
    free(waiter);
}

void link_await(const char *sandbox_id, struct request *request, enum link_goal goal)
{
    struct waiter *waiter = NEW(struct waiter);
    *waiter = (struct waiter){.owner = link_of(sandbox_id), .request = request, .goal = goal};
    list_append(&waiter->owner->waiters, &waiter->link);
    request_defer(request, forget_waiter, waiter);
}

static struct request *take_request(struct waiter *waiter)
{
    struct request *request = waiter->request;
    forget_waiter(waiter);
    return request;
}

static void fail_waiter(struct waiter *waiter, unsigned status, const char *why)
{
    struct request *request = take_request(waiter);
    request_finish(request, refuse(request, status, "%s", why));
}

static void answer_waiter(struct waiter *waiter, const struct sandbox_record *record)
{
    bool described = waiter->goal != LINK_UNTIL_DELETED;
    struct request *request = take_request(waiter);
    if (described)
        sandbox_describe(record, &request->arena, request->reply);
    request_finish(request, true);
}

/* Ending */

static void forget_script_host(struct link *link)
{
    loop_close(&link->gateway->loop, &link->script_host);
    timer_stop(&link->gateway->loop, &link->new_script_host);
}

static void disconnect(struct link *link)
{
    channel_free(link->channel);
    link->channel = NULL;
    link->pid = 0;
    forget_script_host(link);
}

static bool kill_supervisor(const struct link *link)
{
    return syscall(SYS_pidfd_send_signal, link->process, SIGKILL, NULL, 0) == 0;
}

static void link_free(struct link *link)
{
    disconnect(link);
    fd_close(&link->process);
    task_cancel(&link->gateway->loop, &link->attach);
    timer_stop(&link->gateway->loop, &link->retry);
    timer_stop(&link->gateway->loop, &link->stop_limit);
    gateway_release(link->gateway);
    arena_free(&link->arena);
    free(link);
}

/* One request to delete it waits for the files to be gone too. */
static struct request *take_deleter(struct link *link)
{
    LIST_EACH(waiter, &link->waiters, struct waiter, link)
        if (waiter->goal == LINK_UNTIL_DELETED)
            return take_request(waiter);
    return NULL;
}

static void record_later(const struct err *failure)
{
    report("%s", failure->text);
    unrecorded.delay_ms = size_min(size_max(2 * unrecorded.delay_ms, RETRY_MS), LONGEST_RETRY_MS);
    timer_start(&unrecorded.gateway->loop, &unrecorded.timer, unrecorded.delay_ms);
}

static void settle(struct link *link)
{
    AUTO_ARENA struct arena arena = {0};
    struct sandbox_record record;
    struct sandbox_end end = {.failure = link->failure, .deleter = take_deleter(link)};
    struct err err;
    map_remove(&links, str_from(link->id));
    bool recorded = load(link, &arena, &record, &err) &&
                    sandbox_end(link->gateway, &arena, &record, &end, &err);
    if (recorded)
        unrecorded.delay_ms = 0;
    else
        record_later(&err);
    if (!recorded && end.deleter)
        request_finish(end.deleter, refuse(end.deleter, 500, "%s", err.text));
    LIST_EACH(waiter, &link->waiters, struct waiter, link) {
        if (!recorded)
            fail_waiter(waiter, 500, err.text);
        else if (waiter->goal == LINK_UNTIL_READY && end.failure)
            fail_waiter(waiter, 409, end.failure);
        else
            answer_waiter(waiter, &record);
    }
    link_free(link);
}

static void on_stop_limit(struct timer *timer)
{
    struct link *link = CONTAINER_OF(timer, struct link, stop_limit);
    if (link->launching) {
        link_launched(link->id, link->token, NULL);
    } else if (!kill_supervisor(link)) {
        LIST_EACH(waiter, &link->waiters, struct waiter, link)
            fail_waiter(waiter, 504,
                        "the sandbox's supervisor does not answer; kill the process that holds "
                        "its " SANDBOX_SOCKET);
    }
}

void link_stop(const char *sandbox_id)
{
    struct link *link = link_of(sandbox_id);
    if (link->pid)
        channel_send(link->channel, MSG_LINK_STOP, NULL, NULL);
    if (!link->stop_limit.slot)
        timer_start(&link->gateway->loop, &link->stop_limit, STOP_LIMIT_MS);
}

void link_refresh(const char *sandbox_id)
{
    struct link *link = link_of(sandbox_id);
    if (link && !link->launching && !folder_is_locked(link->name))
        settle(link);
}

/* The conversation */

static void announce_answer(struct link *link, const struct msg_configured *answer)
{
    link->answered = answer->serial;
    err_set(&link->refusal, "%s", answer->error);
    for (const struct feature *const *feature = gateway_features; *feature; feature++)
        if ((*feature)->configured)
            (*feature)->configured(link->gateway, link->id, answer);
}

/* A change may withdraw a rule or a key, so one that cannot be told must not go on as before. */
static void block(struct link *link, const struct msg_configure *unsent)
{
    channel_send(link->channel, MSG_LINK_BLOCK, NULL, NULL);
    announce_answer(link, &(struct msg_configured){.serial = unsent->serial,
                                                   .policy_version = unsent->policy_version,
                                                   .policy_is_global = unsent->policy_is_global,
                                                   .error = LINK_BLOCK_REASON});
}

static bool compose(struct link *link, struct arena *arena, struct msg_configure *message,
                    struct err *err)
{
    struct effective_policy policy;
    if (!revisions_effective(link->gateway, arena, link->id, &policy, err))
        return false;
    message->policy = policy.text;
    message->policy_hash = policy.hash;
    message->policy_version = policy.version;
    message->policy_is_global = policy.is_global;
    return chunks_add_pins(link->gateway->db, arena, link->id, message, err) &&
           settings_load(link->gateway->db, arena, link->id, &message->settings, err) &&
           attachments_configure(link->gateway, arena, link->id, message, err);
}

static void push(struct link *link)
{
    if (link->unstarted && refresh_holds_up(link->gateway->db, link->id))
        return;
    link->unstarted = false;
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct msg_configure message = {.serial = ++link->serial, .script_host = -1};
    struct err err;
    if (!compose(link, &arena, &message, &err)) {
        /* It must not go on under rules that may have been withdrawn, even in its grace time. */
        report("stopping sandbox '%s': %s", link->name, err.text);
        link_stop(link->id);
        channel_send(link->channel, MSG_LINK_BLOCK, NULL, NULL);
    } else if (link->foreign) {
        block(link, &message);
    } else {
        channel_send(link->channel, MSG_LINK_CONFIGURE, msg_configure_layout, &message);
    }
    forget_script_host(link);
    if (message.script_host >= 0 &&
        !loop_watch(&link->gateway->loop, &link->script_host, message.script_host, EPOLLRDHUP))
        fd_close(&message.script_host);
}

static void on_script_host_lost(struct watch *watch, uint32_t events)
{
    (void)events;
    struct link *link = CONTAINER_OF(watch, struct link, script_host);
    forget_script_host(link);
    timer_start(&link->gateway->loop, &link->new_script_host, RETRY_MS);
}

static void on_script_host_due(struct timer *timer)
{
    push(CONTAINER_OF(timer, struct link, new_script_host));
}

void links_push(struct gateway *gateway, const char *sandbox_id)
{
    (void)gateway;
    MAP_EACH(entry, &links) {
        struct link *link = entry->value;
        if (sandbox_id && strcmp(link->id, sandbox_id) != 0)
            continue;
        if (link->pid)
            push(link);
        else
            link->behind = true;
    }
}

static struct sandbox_status status_for(const struct msg_state *state, enum sandbox_phase was)
{
    struct sandbox_status status = {.phase = was, .restarts = state->restarts};
    if (state->phase == LINK_READY)
        status.phase = PHASE_READY;
    if (state->phase == LINK_STOPPING)
        status.phase = PHASE_STOPPING;
    if (state->phase == LINK_RESTARTING)
        status = (struct sandbox_status){PHASE_STARTING, "RestartBackOff", NULL,
                                         true,           state->code,      state->restarts};
    return status;
}

/* False if the sandbox is on its way out. */
static bool take_state(struct link *link, const struct msg_state *state)
{
    AUTO_ARENA struct arena arena = {0};
    struct sandbox_record record;
    struct err err;
    if (!load(link, &arena, &record, &err)) {
        report("%s", err.text);
        return true;
    }
    const struct sandbox_status was = record.status, now = status_for(state, was.phase);
    if (was.phase == PHASE_STOPPING || was.phase == PHASE_DELETING)
        return false;
    /* A condition may have passed while there was no gateway; one that holds is sent again. */
    if ((now.phase != was.phase || now.restarts != was.restarts || (was.message && !now.message)) &&
        !sandbox_set_status(link->gateway, &record, now, &err))
        report("%s", err.text);
    LIST_EACH(waiter, &link->waiters, struct waiter, link)
        if (waiter->goal == LINK_UNTIL_READY && state->phase == LINK_READY)
            answer_waiter(waiter, &record);
    return true;
}

static bool on_condition(struct link *link, struct wire *w)
{
    AUTO_ARENA struct arena arena = {0};
    struct msg_condition condition = {0};
    struct sandbox_record record;
    struct err err;
    if (!wire_decode(w, msg_condition_layout, &condition))
        return false;
    bool known = load(link, &arena, &record, &err);
    if (known && record.status.phase <= PHASE_READY) {
        struct sandbox_status status = record.status;
        status.reason = *condition.reason ? condition.reason : NULL;
        status.message = *condition.message ? condition.message : NULL;
        known = sandbox_set_status(link->gateway, &record, status, &err);
    }
    if (!known)
        report("%s", err.text);
    return true;
}

static bool on_hello(struct link *link, struct wire *w)
{
    struct msg_hello hello = {0};
    if (link->pid || !wire_decode(w, msg_hello_layout, &hello))
        return false;
    fd_close(&link->process);
    link->process = hello.process;
    if (strcmp(hello.token, link->token) != 0) {
        channel_send(link->channel, MSG_LINK_STOP, NULL, NULL);
        link->failure = "a supervisor of an earlier start answered, and was refused; start the "
                        "sandbox again";
        settle(link);
        return true;
    }
    link->pid = hello.pid;
    link->unstarted = hello.state.phase == LINK_BUILDING;
    link->foreign = hello.version != LINK_VERSION;
    if (!take_state(link, &hello.state))
        link_stop(link->id);
    else if (!link->foreign || link->behind)
        push(link);
    return true;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct link *link = owner;
    struct msg_state state = {0};
    struct msg_configured answer = {0};
    if (type == MSG_LINK_HELLO)
        return on_hello(link, w);
    if (link->pid && !link->foreign && (type & MSG_FAMILY_MASK) == MSG_FAMILY_QUEUE)
        return queue_on_message(link->gateway, link->id, type, w);
    if (link->pid && type == MSG_LINK_STATE && wire_decode(w, msg_state_layout, &state)) {
        take_state(link, &state);
        return true;
    }
    if (link->foreign)
        return true;
    if (link->pid && type == MSG_LINK_CONDITION)
        return on_condition(link, w);
    if (!link->pid || type != MSG_LINK_CONFIGURED ||
        !wire_decode(w, msg_configured_layout, &answer))
        return false;
    link->connects = 0;
    announce_answer(link, &answer);
    return true;
}

/* Attaching */

static void attach(struct link *link);

static void on_lost(void *owner)
{
    disconnect(owner);
    attach(owner);
}

static void give_up(struct link *link)
{
    /* One that cannot be told of a change must not go on. */
    if (folder_is_locked(link->name) && kill_supervisor(link) && link->connects >= MOST_CONNECTS)
        link->failure = "its supervisor did not understand this gateway, and was ended; start the "
                        "sandbox again";
    settle(link);
}

static void attach(struct link *link)
{
    static const struct channel_handler handler = {on_message, on_lost};
    AUTO_CLOSE int folder = folder_open(link->name);
    AUTO_CLOSE int fd = folder < 0 ? -1 : unix_connect(folder, SANDBOX_SOCKET);
    bool short_of_resources = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    if (fd < 0 ? !short_of_resources : link->connects++ >= MOST_CONNECTS) {
        give_up(link);
        return;
    }
    struct err ignored;
    if (fd >= 0 && fd_set_nonblocking(fd))
        link->channel = channel_open(&link->gateway->loop, fd_take(&fd), &handler, link, &ignored);
    if (link->channel)
        channel_send(link->channel, MSG_LINK_GREET, NULL, NULL);
    else
        timer_start(&link->gateway->loop, &link->retry, RETRY_MS);
}

static void on_attach_due(struct task *task)
{
    attach(CONTAINER_OF(task, struct link, attach));
}

static void on_retry_due(struct timer *timer)
{
    attach(CONTAINER_OF(timer, struct link, retry));
}

void link_expect(struct gateway *gateway, const struct sandbox_record *record)
{
    struct link *link = NEW(struct link);
    *link = (struct link){.gateway = gateway,
                          .launching = true,
                          .attach.run = on_attach_due,
                          .retry.fire = on_retry_due,
                          .process = -1,
                          .script_host.ready = on_script_host_lost,
                          .new_script_host.fire = on_script_host_due,
                          .stop_limit.fire = on_stop_limit};
    link->id = arena_cstr(&link->arena, str_from(record->id));
    link->name = arena_cstr(&link->arena, str_from(record->name));
    link->token = arena_cstr(&link->arena, str_from(record->token));
    map_put(&links, str_from(link->id), link);
    gateway_hold(gateway);
}

void link_launched(const char *sandbox_id, const char *token, const char *failure)
{
    struct link *link = link_of(sandbox_id);
    if (!link || !link->launching || strcmp(link->token, token) != 0)
        return;
    link->launching = false;
    link->failure = failure ? arena_cstr(&link->arena, str_from(failure)) : NULL;
    task_defer(&link->gateway->loop, &link->attach);
}

static void on_inherited(struct gateway *gateway, const struct sandbox_record *record)
{
    link_expect(gateway, record);
    struct link *link = link_of(record->id);
    link->launching = false;
    if (record->status.phase == PHASE_STOPPING || record->status.phase == PHASE_DELETING)
        link_stop(record->id);
    attach(link);
}

static bool inherit_all(struct gateway *gateway, struct err *err)
{
    for (struct sandbox_record record = {0};;) {
        AUTO_ARENA struct arena arena = {0};
        if (!sandbox_next(gateway->db, &arena, record.row, false, &record, err))
            return false;
        if (!record.id)
            return true;
        if (!sandbox_has_ended(&record) && !link_exists(record.id))
            on_inherited(gateway, &record);
    }
}

static void on_record_due(struct timer *timer)
{
    (void)timer;
    struct err err;
    if (!inherit_all(unrecorded.gateway, &err))
        record_later(&err);
}

bool links_start(struct gateway *gateway, struct err *err)
{
    unrecorded.gateway = gateway;
    unrecorded.timer.fire = on_record_due;
    return inherit_all(gateway, err);
}

void links_stop(void)
{
    timer_stop(&unrecorded.gateway->loop, &unrecorded.timer);
    MAP_EACH(entry, &links)
        link_free(entry->value);
    map_free(&links);
}
