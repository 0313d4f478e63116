/* One load runs at a time: read the text, ask the warden about its binaries, compile, put it in
 * force, answer. Until its end the policy before it decides. Of the pushes that arrive meanwhile,
 * only the last is loaded. */
#include "supervisor/configuration.h"

#include "base/alarm.h"
#include "base/map.h"
#include "base/worker.h"
#include "policy/edit.h"
#include "policy/print.h"
#include "supervisor/binaries.h"

#include <stdio.h>

/* A text up to this size takes less time on the loop than a thread takes to start. */
enum { INLINE_BYTES_MAX = 8192 };

/* While its `work` is with the worker, the loop leaves all of it alone. */
struct load {
    struct configuration *configuration;
    struct work work;
    struct arena arena;
    struct str text, trusted_ranges;
    struct msg_configured answer; /* serial is 0 for the fence's own policy */
    bool retain_on_failure;

    const struct policy *policy;
    struct str hash;
    struct binaries binaries;
    struct gates *gates;
    struct err err;
};

struct configuration {
    struct configuration_wiring wiring;
    struct worker worker; /* its own, so that hashing a large executable delays no load */
    bool has_worker;
    struct load *valid; /* the last that succeeded */
    bool blocked;       /* `valid` is not in force */
    struct load *running, *next;
    struct alarm expiry; /* of a rule of `valid`, which needs no gateway to end it */
    bool asked;          /* the warden owes `running` an answer */
    struct arena arena;
    struct map warned;
};

static void start_next(struct configuration *self);

static struct load *load_new(struct configuration *self, struct str text)
{
    struct load *load = NEW(struct load);
    load->configuration = self;
    load->text = arena_str(&load->arena, text);
    return load;
}

static void load_free(struct load *load)
{
    if (!load)
        return;
    gates_release(load->gates);
    policy_release(load->policy);
    arena_free(&load->arena);
    free(load);
}

static void log_load(const struct load *load, struct str state, struct str message)
{
    char version[32];
    (void)snprintf(version, sizeof version, "v%ju", (uintmax_t)load->answer.policy_version);
    event_emit(load->configuration->wiring.events,
               &(struct event){
                   .class = EVENT_CONFIG,
                   .activity = state,
                   .severity = load->err.text[0] ? SEVERITY_HIGH : SEVERITY_INFO,
                   .message = message,
                   .reason = str_from(load->err.text),
                   .fields = {{"source", load->answer.policy_is_global ? STR("global") : STR("")},
                              {"version", str_from(version)},
                              {"hash", str_head(load->hash, POLICY_HASH_SHOWN)}},
               });
}

/* Answers for the running load, and goes on to the next. */
static void conclude(struct configuration *self, struct msg_configured answer)
{
    const struct msg_configured *valid = &self->valid->answer;
    answer.active_version = self->blocked || valid->policy_is_global ? 0 : valid->policy_version;
    answer.error = self->running->err.text;
    if (answer.serial)
        self->wiring.answer(self->wiring.owner, &answer);
    if (self->running != self->valid)
        load_free(self->running);
    self->running = NULL;
    start_next(self);
}

/* With no `failure`, the last valid policy is in force again. */
static void set_blocked(struct configuration *self, const char *failure)
{
    if (self->blocked == (failure != NULL))
        return;
    self->blocked = failure != NULL;
    AUTO_POLICY const struct policy *no_network = policy_default();
    AUTO_GATES struct gates *gates =
        failure ? gates_compile(no_network, NULL, 0) : gates_retain(self->valid->gates);
    self->wiring.enforce(self->wiring.owner, gates, failure);
}

static void fail_load(struct load *load)
{
    if (load->retain_on_failure)
        log_load(load, STR("RETAINED_PREVIOUS_POLICY"),
                 STR("Policy failed to load; the last valid one stays in force"));
    else
        log_load(load, STR("FAIL_CLOSED"), STR("Policy failed to load; all traffic is blocked"));
    set_blocked(load->configuration, load->retain_on_failure ? NULL : load->err.text);
    conclude(load->configuration, load->answer);
}

/* Runs `slow` wherever it stalls nothing, and then `done` on the loop. */
static void perform(struct load *load, void (*slow)(struct work *), void (*done)(struct work *))
{
    struct configuration *self = load->configuration;
    /* Nothing runs in the fence before the first load. */
    bool aside = self->valid && load->text.len > INLINE_BYTES_MAX;
    struct err ignored; /* late is better than never */
    if (aside && !self->has_worker)
        self->has_worker = worker_init(&self->worker, self->wiring.loop, &ignored);
    load->work = (struct work){.run = slow, .done = done};
    if (aside && self->has_worker) {
        worker_submit(&self->worker, &load->work);
    } else {
        slow(&load->work);
        done(&load->work);
    }
}

static void read_text(struct work *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    if (!policy_parse_effective("policy", load->text, &load->policy, &load->err))
        return;
    struct err difference;
    if (policy_check_enforceable(load->policy, &load->err) &&
        !policy_check_static(load->configuration->wiring.policy, load->policy, &difference))
        err_set(&load->err, "%s; stop and start the sandbox to build it anew", difference.text);
}

static void ask_warden(struct work *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    if (load->err.text[0]) {
        fail_load(load);
        return;
    }
    load->configuration->asked = true;
    binaries_ask(load->configuration->wiring.warden, load->policy, 0);
}

static void compile(struct work *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    load->gates = gates_compile_under(
        load->policy, &(struct gates_conditions){.aliases = load->binaries.aliases,
                                                 .alias_count = load->binaries.alias_count,
                                                 .now = clock_wall_ms() / 1000,
                                                 .trusted_ranges = load->trusted_ranges});
}

static void on_expiry(struct alarm *alarm)
{
    struct configuration *self = CONTAINER_OF(alarm, struct configuration, expiry);
    struct load *load = self->valid;
    AUTO_GATES struct gates *before = load->gates;
    compile(&load->work);
    if (!self->blocked)
        self->wiring.enforce(self->wiring.owner, load->gates, NULL);
    log_load(load, STR("EXPIRED"), STR("A temporary rule is no longer in force"));
    struct err err;
    if (!alarm_set(self->wiring.loop, alarm, gates_expiry(load->gates), &err))
        set_blocked(self, err.text);
}

static void warn_once(struct configuration *self, const struct binary_warning *warning)
{
    if (map_get(&self->warned, str_from(warning->text)))
        return;
    map_put(&self->warned, arena_str(&self->arena, str_from(warning->text)), self);
    self->wiring.warn(self->wiring.owner, warning->text, warning->missing);
}

static void put_in_force(struct work *work)
{
    struct load *load = CONTAINER_OF(work, struct load, work);
    struct configuration *self = load->configuration;
    /* The fence's own policy is always followed by a push, before anything runs. */
    if (self->valid &&
        !alarm_set(self->wiring.loop, &self->expiry, gates_expiry(load->gates), &load->err)) {
        fail_load(load);
        return;
    }
    for (size_t i = 0; i < load->binaries.warning_count; i++)
        warn_once(self, &load->binaries.warnings[i]);
    self->wiring.enforce(self->wiring.owner, load->gates, NULL);
    if (self->valid)
        log_load(load, STR("LOADED"), STR("Policy reloaded successfully"));
    load_free(self->valid);
    self->valid = load;
    self->blocked = false;
    conclude(self, load->answer);
}

static bool is_like(const struct load *load, const struct load *valid)
{
    bool lacks_alarm = gates_expiry(valid->gates) && !load->configuration->expiry.watch.active;
    return !lacks_alarm && str_eq(load->text, valid->text) &&
           str_eq(load->trusted_ranges, valid->trusted_ranges);
}

static void start_next(struct configuration *self)
{
    struct load *load = self->next;
    if (self->running || !load)
        return;
    self->running = load;
    self->next = NULL;
    if (load->err.text[0]) {
        fail_load(load);
        return;
    }
    if (self->blocked || !is_like(load, self->valid)) {
        perform(load, read_text, ask_warden);
        return;
    }
    self->valid->answer = load->answer;
    conclude(self, load->answer);
}

struct configuration *configuration_new(const struct configuration_wiring *wiring)
{
    struct configuration *self = NEW(struct configuration);
    self->wiring = *wiring;
    self->expiry.ring = on_expiry;
    self->wiring.policy = policy_retain(wiring->policy);
    self->running = load_new(self, wiring->policy_text);
    self->running->policy = policy_retain(wiring->policy);
    ask_warden(&self->running->work);
    return self;
}

void configuration_push(struct configuration *self, const struct msg_configure *pushed)
{
    const char *mode = settings_text(&pushed->settings, SETTING_POLICY_LOAD_FAILURE_MODE);
    load_free(self->next);
    self->next = load_new(self, pushed->policy);
    self->next->hash = arena_str(&self->next->arena, str_from(pushed->policy_hash));
    const char *ranges = settings_text(&pushed->settings, SETTING_TRUSTED_PRIVATE_RANGES);
    self->next->trusted_ranges = arena_str(&self->next->arena, str_from(ranges));
    self->next->retain_on_failure = strcmp(mode, "retain_last_valid") == 0;
    self->next->answer = (struct msg_configured){.serial = pushed->serial,
                                                 .policy_version = pushed->policy_version,
                                                 .policy_is_global = pushed->policy_is_global};
    start_next(self);
}

void configuration_block(struct configuration *self, const char *reason)
{
    load_free(self->next);
    self->next = load_new(self, STR(""));
    err_set(&self->next->err, "%s", reason);
    start_next(self);
}

bool configuration_resolved(struct configuration *self, const struct msg_resolved *answer)
{
    struct load *load = self->running;
    if (!self->asked || !binaries_answer(load->policy, answer, &load->arena, &load->binaries))
        return false;
    self->asked = false;
    perform(load, compile, put_in_force);
    return true;
}
