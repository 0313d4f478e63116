/* The routes of http://policy.local. Those about proposals are errands to the gateway, which knows
 * the sandbox by its link, and so shows it no other's. */
#include "supervisor/advisor.h"

#include "base/json.h"
#include "base/text.h"
#include "policy/draft.h"
#include "policy/print.h"
#include "supervisor/binaries.h"

enum {
    ERRANDS_MAX = 128,
    WAITS_MAX = 64,
    LINE_BYTES_MAX = 4096,
    DEFAULT_DENIALS = 10,
    DEFAULT_WAIT_SECONDS = 60,
    MAX_WAIT_SECONDS = 300,
    ID_BYTES_MAX = 128,
};

enum errand_kind { ERRAND_PROPOSE, ERRAND_LOOK_UP, ERRAND_WAIT };

struct errand {
    struct advisor *advisor;
    struct local_call *call;
    enum errand_kind kind;
    struct list_link link;
    uint64_t ticket;
    struct str id; /* in the call's path */
    struct timer deadline;
    struct task wake;
    struct policy proposed; /* its rules, in the arena, until the warden has seen their binaries */

    /* The latest word on the chunk; `status` is CHUNK_NONE before the first. */
    struct arena arena;
    struct json state;
    enum chunk_status status;
    uint64_t policy_version;
    bool is_command, running;
};

/* Answers */

static void answer(struct local_call *call, unsigned status, struct json body)
{
    call->status = status;
    json_write(&call->answer, body);
    buf_add_char(&call->answer, '\n');
    struct errand *errand = call->errand;
    if (!errand)
        return;
    list_remove(&errand->advisor->errands, &errand->link);
    timer_stop(errand->advisor->loop, &errand->deadline);
    task_defer(errand->advisor->loop, &errand->wake);
}

static void refuse(struct local_call *call, unsigned status, const char *code, const char *detail)
{
    AUTO_ARENA struct arena arena = {0};
    struct json body = json_object(&arena);
    json_add_text(body, "error", code);
    json_add_text(body, "detail", detail);
    answer(call, status, body);
}

static void refuse_as_disabled(struct local_call *call)
{
    refuse(call, 404, "feature_disabled",
           "proposals are off in this sandbox; its owner can turn them on with the setting "
           "agent_policy_proposals_enabled");
}

static void refuse_as_unknown(struct local_call *call)
{
    refuse(call, 404, "chunk_not_found",
           "this sandbox has no proposal with that id; use one from accepted_chunk_ids");
}

/* A number out of range becomes the nearest in range, and anything else the default. */
static uint64_t number_in_query(const struct local_call *call, struct str name, uint64_t fallback,
                                uint64_t max)
{
    uint64_t number;
    for (struct str rest = buf_str(&call->parameters), key, value;
         target_next_parameter(&rest, &key, &value);)
        if (str_eq(key, name) && str_to_u64(value, UINT64_MAX, &number))
            return size_max(1, size_min(number, max));
    return fallback;
}

/* What the supervisor knows itself */

static void show_policy(struct advisor *self, struct local_call *call)
{
    if (self->hooks.blocked) {
        refuse(call, 404, "policy_unavailable", self->hooks.blocked);
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    struct json body = json_object(&arena);
    json_add_text(body, "format", "yaml");
    json_add_str(body, "policy_yaml", policy_yaml(gates_policy(self->gates), &arena));
    answer(call, 200, body);
}

static struct str cut_line(struct str line)
{
    line = str_head(str_trim(line), LINE_BYTES_MAX);
    while (!utf8_valid(line))
        line.len--;
    return line;
}

static void show_denials(struct advisor *self, struct local_call *call)
{
    uint64_t wanted = number_in_query(call, STR("last"), DEFAULT_DENIALS, ADVISOR_RECENT_DENIALS);
    AUTO_ARENA struct arena arena = {0};
    struct json body = json_object(&arena);
    struct json lines = json_add_array(body, "denials");
    for (uint64_t age = 1; age <= size_min(wanted, self->recent_count); age++) {
        const struct buf *line = &self->recent[(self->recent_count - age) % ADVISOR_RECENT_DENIALS];
        json_add_str(lines, NULL, cut_line(buf_str(line)));
    }
    json_add_bool(body, "log_available", true);
    answer(call, 200, body);
}

/* Errands */

static void answer_state(struct errand *errand, bool timed_out)
{
    if (errand->status == CHUNK_APPROVED && !errand->is_command)
        json_add_bool(errand->state, "policy_reloaded",
                      errand->kind == ERRAND_WAIT &&
                          errand->advisor->active_version >= errand->policy_version);
    if (timed_out)
        json_add_bool(errand->state, "timed_out", true);
    answer(errand->call, 200, errand->state);
}

static void give_up(struct errand *errand)
{
    if (errand->kind == ERRAND_PROPOSE)
        refuse(errand->call, 502, "proposal_submit_failed",
               "the gateway did not confirm the proposal; send it again");
    else
        refuse(errand->call, 502, "gateway_lookup_failed", "the gateway did not answer; ask again");
}

static void on_deadline(struct timer *timer)
{
    struct errand *errand = CONTAINER_OF(timer, struct errand, deadline);
    if (errand->status == CHUNK_NONE)
        give_up(errand);
    else
        answer_state(errand, errand->status == CHUNK_PENDING || errand->running);
}

static void on_wake(struct task *task)
{
    struct waker waker = CONTAINER_OF(task, struct errand, wake)->call->waker;
    waker.wake(waker.owner);
}

static bool has_room(const struct advisor *self, enum errand_kind kind)
{
    size_t waits = 0;
    LIST_EACH(errand, &self->errands, struct errand, link)
        waits += errand->kind == ERRAND_WAIT;
    return self->errands.count < ERRANDS_MAX && (kind != ERRAND_WAIT || waits < WAITS_MAX);
}

/* NULL if the call has been refused. */
static struct errand *start_errand(struct advisor *self, struct local_call *call,
                                   enum errand_kind kind, uint64_t limit_ms)
{
    if (!self->link->channel) {
        refuse(call, 503, "gateway_unavailable",
               "the gateway is not running; try again, or have the sandbox's owner run 'ultari "
               "gateway start'");
        return NULL;
    }
    if (!has_room(self, kind)) {
        refuse(call, 503, "too_many_requests",
               "too many calls to policy.local are waiting; let some of them end");
        return NULL;
    }
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){self,
                              call,
                              kind,
                              .ticket = ++self->last_ticket,
                              .deadline.fire = on_deadline,
                              .wake.run = on_wake};
    call->errand = errand;
    call->patient = kind == ERRAND_WAIT;
    list_append(&self->errands, &errand->link);
    timer_start(self->loop, &errand->deadline, limit_ms);
    return errand;
}

static void drop(struct proxy_advisor *hooks, struct local_call *call)
{
    struct advisor *self = advisor_of(hooks);
    struct errand *errand = call->errand;
    list_remove(&self->errands, &errand->link);
    timer_stop(self->loop, &errand->deadline);
    task_cancel(self->loop, &errand->wake);
    arena_free(&errand->arena);
    free(errand);
    call->errand = NULL;
}

static void propose(struct advisor *self, struct local_call *call)
{
    if (call->too_large) {
        refuse(call, 400, "invalid_proposal", "the body is over 64 KiB; propose less at a time");
        return;
    }
    struct errand *errand = start_errand(self, call, ERRAND_PROPOSE, ADVISOR_ANSWER_MS);
    struct draft_proposal proposal;
    struct err err;
    if (!errand)
        return;
    if (!draft_read_proposal(&errand->arena, buf_str(&call->body), &proposal, &err)) {
        refuse(call, 400, "invalid_proposal", err.text);
        return;
    }
    errand->proposed.rules.items = proposal.rules;
    errand->proposed.rules.count = proposal.rule_count;
    binaries_ask(self->warden, &errand->proposed, errand->ticket);
}

static void ask_to_run(struct advisor *self, struct local_call *call)
{
    if (call->too_large) {
        refuse(call, 400, "invalid_proposal", "the body is over 64 KiB; shorten the command");
        return;
    }
    const struct errand *errand = start_errand(self, call, ERRAND_PROPOSE, ADVISOR_ANSWER_MS);
    if (errand)
        channel_send(self->link->channel, MSG_QUEUE_COMMAND, msg_propose_layout,
                     &(struct msg_propose){errand->ticket, buf_str(&call->body)});
}

/* Only the fence knows its files, so the gateway would queue such a rule, and it would not work. */
static void pass_on(struct errand *errand, const struct binaries *binaries)
{
    FOR_EACH(rule, errand->proposed.rules) {
        const char *why = binaries_none_can_call(binaries, rule);
        if (why) {
            refuse(errand->call, 400, "invalid_proposal",
                   arena_printf(&errand->arena, "rule '%s' would match no program: %s",
                                rule->name.ptr, why));
            return;
        }
    }
    errand->proposed.rules.count = 0;
    channel_send(errand->advisor->link->channel, MSG_QUEUE_PROPOSE, msg_propose_layout,
                 &(struct msg_propose){errand->ticket, buf_str(&errand->call->body)});
}

bool advisor_resolved(struct advisor *self, const struct msg_resolved *answer)
{
    LIST_EACH(errand, &self->errands, struct errand, link) {
        struct binaries binaries;
        if (errand->ticket != answer->ticket)
            continue;
        if (!errand->proposed.rules.count ||
            !binaries_answer(&errand->proposed, answer, &errand->arena, &binaries))
            return false;
        pass_on(errand, &binaries);
    }
    return true;
}

static void look_up(struct advisor *self, struct local_call *call, struct str id, bool wait)
{
    if (id.len > ID_BYTES_MAX) {
        refuse_as_unknown(call);
        return;
    }
    uint64_t wait_ms =
        number_in_query(call, STR("timeout"), DEFAULT_WAIT_SECONDS, MAX_WAIT_SECONDS) * 1000;
    struct errand *errand = wait ? start_errand(self, call, ERRAND_WAIT, wait_ms)
                                 : start_errand(self, call, ERRAND_LOOK_UP, ADVISOR_ANSWER_MS);
    if (!errand)
        return;
    errand->id = id;
    advisor_look_up(self, errand->ticket, id);
}

static bool is_route(const struct local_call *call, const char *method, const char *path)
{
    return str_eq(buf_str(&call->method), str_from(method)) &&
           str_eq(buf_str(&call->path), str_from(path));
}

static bool names_chunk(const struct local_call *call, struct str *id, bool *wait)
{
    struct str rest = buf_str(&call->path);
    if (!str_eq(buf_str(&call->method), STR("GET")) || !str_consume(&rest, STR("/v1/proposals/")))
        return false;
    *wait = str_cut(rest, '/', id, &rest);
    return id->len && (!*wait || str_eq(rest, STR("wait")));
}

static void serve(struct proxy_advisor *hooks, struct local_call *call)
{
    struct advisor *self = advisor_of(hooks);
    struct str id;
    bool wait;
    if (!hooks->enabled)
        refuse_as_disabled(call);
    else if (call->secure)
        refuse(call, 400, "invalid_policy_local_scheme", "use http://" ADVISOR_HOST ", not https");
    else if (is_route(call, "GET", "/v1/policy/current"))
        show_policy(self, call);
    else if (is_route(call, "GET", "/v1/denials"))
        show_denials(self, call);
    else if (is_route(call, "POST", "/v1/proposals"))
        propose(self, call);
    else if (is_route(call, "POST", "/v1/commands"))
        ask_to_run(self, call);
    else if (names_chunk(call, &id, &wait))
        look_up(self, call, id, wait);
    else
        refuse(call, 404, "not_found", "no such method and path; " ADVISOR_GUIDE " lists them");
}

/* The gateway's answers */

static void remember(struct errand *errand, const struct msg_chunk *chunk)
{
    errand->status = chunk->status;
    errand->policy_version = chunk->policy_version;
    arena_free(&errand->arena);
    struct json state = errand->state = json_object(&errand->arena);
    json_add_text(state, "chunk_id", chunk->id);
    json_add_text(state, "status", chunk_status_name(chunk->status));
    json_add_text(state, "rule_name", chunk->rule_name);
    json_add_text(state, "binary", chunk->binary);
    json_add_text(state, "rejection_reason", chunk->rejection_reason);
    json_add_text(state, "validation_result", chunk->validation_result);
    json_add_text(state, "application_error", chunk->application_error);
    json_add_text(state, "review_token", chunk->review_token);
    json_add_text(state, "current_effective_policy_hash", chunk->current_hash);
    json_add_text(state, "candidate_effective_policy_hash", chunk->candidate_hash);
}

static bool is_decided(const struct errand *errand)
{
    return errand->status == CHUNK_REJECTED ||
           (errand->status == CHUNK_APPROVED && !errand->running &&
            advisor_has_settled(errand->advisor, errand->policy_version));
}

static bool concerns(const struct errand *errand, uint64_t ticket, const char *id)
{
    bool news = errand->kind == ERRAND_WAIT && errand->status != CHUNK_NONE &&
                str_eq(errand->id, str_from(id));
    return errand->kind != ERRAND_PROPOSE && (errand->ticket == ticket || news);
}

void policy_local_take_chunk(struct advisor *self, const struct msg_chunk *chunk)
{
    LIST_EACH(errand, &self->errands, struct errand, link) {
        if (!concerns(errand, chunk->ticket, chunk->id))
            continue;
        remember(errand, chunk);
        if (chunk->status == CHUNK_NONE)
            refuse_as_unknown(errand->call);
        else if (errand->kind == ERRAND_LOOK_UP || is_decided(errand))
            answer_state(errand, false);
    }
}

static void remember_outcome(struct errand *errand, const struct msg_outcome *outcome)
{
    static const char *const progresses[COMMAND_PROGRESSES] = {"lost", "running", "ended"};
    errand->status = outcome->status;
    errand->is_command = true;
    errand->running = outcome->progress == COMMAND_RUNNING;
    arena_free(&errand->arena);
    struct json state = errand->state = json_object(&errand->arena);
    json_add_text(state, "chunk_id", outcome->id);
    json_add_text(state, "status", chunk_status_name(outcome->status));
    json_add_text(state, "rejection_reason", outcome->rejection_reason);
    if (outcome->status == CHUNK_APPROVED)
        json_add_text(state, "progress", progresses[outcome->progress]);
    if (outcome->progress != COMMAND_ENDED)
        return;
    json_add_int(state, "exit_code", outcome->exit_code);
    json_add_str(state, "stdout", outcome->output);
    json_add_str(state, "stderr", outcome->errors);
    json_add_bool(state, "truncated", outcome->truncated);
}

void policy_local_take_outcome(struct advisor *self, const struct msg_outcome *outcome)
{
    size_t answered_bytes = 0; /* the proxy counts them only once it has been woken */
    LIST_EACH(errand, &self->errands, struct errand, link) {
        if (!concerns(errand, outcome->ticket, outcome->id))
            continue;
        if (answered_bytes > ADVISOR_UNSENT_MAX) {
            refuse(errand->call, 503, "too_many_requests",
                   "too many calls want a large result at once; ask again, one at a time");
            continue;
        }
        remember_outcome(errand, outcome);
        if (errand->kind == ERRAND_LOOK_UP || is_decided(errand))
            answer_state(errand, false);
        answered_bytes += errand->call->answer.len;
    }
}

static void answer_receipt(struct local_call *call, const struct msg_proposed *receipt)
{
    if (receipt->invalid[0]) {
        refuse(call, 400, "invalid_proposal", receipt->invalid);
        return;
    }
    AUTO_ARENA struct arena arena = {0};
    struct json body = json_object(&arena);
    json_add_text(body, "status", "submitted");
    json_add_int(body, "accepted_chunks", (int64_t)cstr_list_count(receipt->ids));
    json_add_int(body, "rejected_chunks", (int64_t)cstr_list_count(receipt->refusals));
    json_add_texts(body, "rejection_reasons", receipt->refusals);
    json_add_texts(body, "accepted_chunk_ids", receipt->ids);
    answer(call, 202, body);
}

void policy_local_take_receipt(struct advisor *self, const struct msg_proposed *receipt)
{
    LIST_EACH(errand, &self->errands, struct errand, link)
        if (errand->ticket == receipt->ticket)
            answer_receipt(errand->call, receipt);
}

void policy_local_review(struct advisor *self)
{
    LIST_EACH(errand, &self->errands, struct errand, link) {
        if (!self->hooks.enabled)
            refuse_as_disabled(errand->call);
        else if (is_decided(errand))
            answer_state(errand, false);
    }
}

void policy_local_relink(struct advisor *self)
{
    LIST_EACH(errand, &self->errands, struct errand, link) {
        if (errand->kind != ERRAND_WAIT)
            give_up(errand);
        else if (self->link->channel)
            advisor_look_up(self, errand->ticket, errand->id);
    }
}

void policy_local_init(struct advisor *self)
{
    self->hooks.serve = serve;
    self->hooks.drop = drop;
}
