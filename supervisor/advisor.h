/* A sandbox's side of approval (docs/advisor.md). It reports denials to the gateway's queue, keeps
 * the calls that wait for a verdict, and answers policy.local. It decides nothing: an approval
 * arrives as a policy, like any other. */
#pragma once

#include "base/event.h"
#include "base/map.h"
#include "base/msg_setup.h"
#include "policy/gates.h"
#include "proxy/advisor.h"
#include "supervisor/link.h"

enum {
    ADVISOR_RECENT_DENIALS = 100,
    /* For the gateway's answer, and for the mode and the hooks to speak. */
    ADVISOR_ANSWER_MS = 15 * 1000,
};

/* denials.c */
struct denials {
    struct map cases;
    struct list unsent, unanswered, resting;
    size_t waiter_count;
    struct timer batch;
    bool overflowed;
};

struct advisor {
    struct proxy_advisor hooks; /* for the proxy */
    struct channel *warden;     /* set it before the proxy starts; the rest is private */
    struct loop *loop;
    struct event_sink *events;
    struct gateway_link *link;
    uint64_t last_ticket;

    struct arena pushed; /* holds `pins` */
    struct approved_pin *pins;
    size_t pin_count;
    bool automatic;   /* the mode or a hook may approve */
    uint64_t hold_ms; /* 0 if nobody waits for a person */
    uint64_t loading; /* the serial of the latest push, until it is answered */
    uint64_t active_version;
    struct gates *gates;
    struct err blocked;

    struct denials denials;
    struct list errands;
    struct buf recent[ADVISOR_RECENT_DENIALS];
    uint64_t recent_count;
};

/* `self` must be zeroed. Takes the link's queue messages; all three are borrowed. */
void advisor_init(struct advisor *self, struct loop *loop, struct event_sink *events,
                  struct gateway_link *link);
/* Call these with each push, with what it puts in force, and with the answer to it. */
void advisor_pushed(struct advisor *self, const struct msg_configure *pushed);
void advisor_enforcing(struct advisor *self, struct gates *gates, const char *failure);
void advisor_configured(struct advisor *self, const struct msg_configured *answer);
/* Takes the warden's answer about a proposal's binaries. False if it is malformed. */
MUST_USE bool advisor_resolved(struct advisor *self, const struct msg_resolved *answer);
/* Call it with each event of the sandbox. */
void advisor_observe(struct advisor *self, const struct event *event);
/* Sends what is due, and says whether the gateway has yet to confirm any denial. */
bool advisor_flush(struct advisor *self);

/* The rest is for the advisor's own files. */

static inline struct advisor *advisor_of(struct proxy_advisor *hooks)
{
    return CONTAINER_OF(hooks, struct advisor, hooks);
}

/* Has an approval of this version either come into force, or failed to? */
static inline bool advisor_has_settled(const struct advisor *self, uint64_t version)
{
    return !self->loading || self->active_version >= version;
}

/* Asks the gateway, which must be there, for the state of a chunk. */
void advisor_look_up(struct advisor *self, uint64_t ticket, struct str id);

/* Each part sets its hooks, hears of each chunk, of a change in the settings or the policy, and of
 * the gateway's coming and going. */
void denials_init(struct advisor *self);
void denials_take_chunk(struct advisor *self, const struct msg_chunk *chunk);
void denials_review(struct advisor *self);
void denials_relink(struct advisor *self);

void policy_local_init(struct advisor *self);
void policy_local_take_chunk(struct advisor *self, const struct msg_chunk *chunk);
void policy_local_take_outcome(struct advisor *self, const struct msg_outcome *outcome);
void policy_local_take_receipt(struct advisor *self, const struct msg_proposed *receipt);
void policy_local_review(struct advisor *self);
void policy_local_relink(struct advisor *self);
