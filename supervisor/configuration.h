/* The policy and settings in force in a sandbox, and the loading of those that the gateway pushes.
 */
#pragma once

#include "base/event.h"
#include "base/msg_link.h"
#include "base/msg_setup.h"
#include "policy/gates.h"

struct configuration;

/* Copied by configuration_new. No callback comes from inside that call. */
struct configuration_wiring {
    struct loop *loop;
    struct event_sink *events;
    struct channel *warden;
    /* What the fence was built for, which is retained, and the gateway's text of it. */
    const struct policy *policy;
    struct str policy_text;

    /* Puts gates in force before it returns, and retains them. `failure` is NULL, or why a policy
     * failed to load, so that they allow nothing. */
    void (*enforce)(void *owner, struct gates *gates, const char *failure);
    void (*warn)(void *owner, const char *text, bool missing);
    /* Answers a push. The sandbox starts on the first answer, or fails to if that is an error, so
     * there must have been an `enforce` before one that is not. */
    void (*answer)(void *owner, const struct msg_configured *answer);
    void *owner;
};

/* Begins to load the fence's own policy. */
ALLOCATES struct configuration *configuration_new(const struct configuration_wiring *wiring);
/* The message lasts for the call only. */
void configuration_push(struct configuration *configuration, const struct msg_configure *pushed);
/* Fails closed, as for a push that cannot be loaded. */
void configuration_block(struct configuration *configuration, const char *reason);
/* Takes the warden's MSG_SETUP_RESOLVED. False if it is malformed, or answers no question. */
MUST_USE bool configuration_resolved(struct configuration *configuration,
                                     const struct msg_resolved *answer);
