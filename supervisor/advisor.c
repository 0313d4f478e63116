#include "supervisor/advisor.h"

#include "base/logline.h"

static bool approves(struct proxy_advisor *hooks, struct str path, const struct digest *digest)
{
    const struct advisor *self = advisor_of(hooks);
    for (size_t i = 0; i < self->pin_count; i++)
        if (str_eq(self->pins[i].path, path) &&
            str_eq(digest_str(&self->pins[i].digest), digest_str(digest)))
            return true;
    return false;
}

static bool on_queue_message(void *owner, uint16_t type, struct wire *w)
{
    struct advisor *self = owner;
    struct msg_chunk chunk = {0};
    struct msg_proposed receipt = {0};
    struct msg_outcome outcome = {0};
    if (type == MSG_QUEUE_OUTCOME && wire_decode(w, msg_outcome_layout, &outcome)) {
        policy_local_take_outcome(self, &outcome);
        return true;
    }
    if (type == MSG_QUEUE_CHUNK && wire_decode(w, msg_chunk_layout, &chunk)) {
        denials_take_chunk(self, &chunk);
        policy_local_take_chunk(self, &chunk);
        return true;
    }
    if (type != MSG_QUEUE_PROPOSED || !wire_decode(w, msg_proposed_layout, &receipt))
        return false;
    policy_local_take_receipt(self, &receipt);
    return true;
}

static void on_gateway_change(void *owner)
{
    denials_relink(owner);
    policy_local_relink(owner);
}

void advisor_init(struct advisor *self, struct loop *loop, struct event_sink *events,
                  struct gateway_link *link)
{
    static const struct link_listener listener = {on_queue_message, on_gateway_change};
    self->loop = loop;
    self->events = events;
    self->link = link;
    self->hooks.approves = approves;
    link->listener = &listener;
    link->listener_owner = self;
    denials_init(self);
    policy_local_init(self);
}

void advisor_pushed(struct advisor *self, const struct msg_configure *pushed)
{
    const struct settings *settings = &pushed->settings;
    self->loading = pushed->serial;
    self->hooks.enabled = settings_on(settings, SETTING_AGENT_POLICY_PROPOSALS_ENABLED);
    self->automatic =
        strcmp(settings_text(settings, SETTING_PROPOSAL_APPROVAL_MODE), "manual") != 0;
    self->hold_ms = settings_on(settings, SETTING_HOLD_DENIALS)
                        ? settings_number(settings, SETTING_HOLD_DENIALS_SECONDS) * 1000
                        : 0;
    /* Nothing can be approved under a global policy, so nothing is worth waiting for. */
    if (pushed->policy_is_global) {
        self->automatic = false;
        self->hold_ms = 0;
    }

    arena_free(&self->pushed);
    self->pins = NULL;
    self->pin_count = 0;
    for (size_t i = 0; i < pushed->pin_count; i++) {
        struct approved_pin pin = pushed->pins[i];
        pin.path = arena_str(&self->pushed, pin.path);
        *ARENA_PUSH(&self->pushed, self->pins, self->pin_count) = pin;
    }
}

void advisor_enforcing(struct advisor *self, struct gates *gates, const char *failure)
{
    gates_retain(gates);
    gates_release(self->gates);
    self->gates = gates;
    self->hooks.blocked = failure ? self->blocked.text : NULL;
    if (failure)
        err_set(&self->blocked, "all traffic is blocked because the policy failed to load: %s",
                failure);
}

void advisor_configured(struct advisor *self, const struct msg_configured *answer)
{
    self->active_version = answer->active_version;
    if (answer->serial == self->loading)
        self->loading = 0;
    denials_review(self);
    policy_local_review(self);
}

void advisor_observe(struct advisor *self, const struct event *event)
{
    if (event->action != ACTION_DENIED)
        return;
    struct buf *line = &self->recent[self->recent_count++ % ADVISOR_RECENT_DENIALS];
    line->len = 0;
    logline_write(line, LOG_TEXT, event,
                  &(struct log_stamp){.time_ms = clock_wall_ms(), .source = LOG_SANDBOX});
}

void advisor_look_up(struct advisor *self, uint64_t ticket, struct str id)
{
    channel_send(self->link->channel, MSG_QUEUE_LOOKUP, msg_lookup_layout,
                 &(struct msg_lookup){ticket, id});
}
