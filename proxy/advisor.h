/* What the proxy asks of its owner about denials, and about http://policy.local. No call waits, and
 * none wakes anybody before it returns. */
#pragma once

#include "base/digest.h"
#include "base/msg_queue.h"
#include "proxy/waker.h"

#define ADVISOR_HOST "policy.local"
#define ADVISOR_GUIDE "/etc/openshell/skills/policy_advisor.md"

/* An answer is queued whole and outlives its connection, so a workload could pile them up. */
enum { ADVISOR_UNSENT_MAX = 64 << 20 };

enum appeal_state {
    APPEAL_NONE,
    APPEAL_CHECKING, /* the mode and the hooks have yet to speak */
    APPEAL_HELD,     /* for a person */
    APPEAL_OVER,     /* decided, or out of time */
};

/* One call's wait for the verdict on its denial. It grants nothing: whenever the call is woken, the
 * policy then in force judges it. Zeroed but for the waker. */
struct appeal {
    struct waker waker;
    enum appeal_state state;
    struct buf remark;      /* once over, perhaps: what to add to the denial's reason */
    struct waiter *waiter;  /* the advisor's */
    struct digest identity; /* likewise */
};

/* One request to policy.local. All of it lasts until it is answered or dropped. */
struct local_call {
    struct waker waker;
    bool secure;
    struct buf method, path, parameters; /* as in struct target */
    struct buf body;
    bool too_large; /* the body was left unread */

    /* The advisor's to set. */
    unsigned status;   /* 0 until it is answered */
    struct buf answer; /* JSON */
    bool patient;      /* it may take minutes, so drop it if the client leaves */
    struct errand *errand;
};

struct proxy_advisor {
    bool enabled;        /* refusals point to policy.local */
    const char *blocked; /* if not NULL, why everything is denied */

    /* Would a denial wait, if it came now? */
    bool (*would_hold)(struct proxy_advisor *self);
    /* Reports a denial, and says whether the call is to wait; never if `appeal` is NULL. With the
     * same appeal and the same denial again, it only says that. */
    bool (*denied)(struct proxy_advisor *self, const struct msg_denial *denial,
                   struct appeal *appeal);
    /* Ends the wait, if there is one, without a wake. */
    void (*withdraw)(struct proxy_advisor *self, struct appeal *appeal);
    /* Was this file approved as a replacement at this path? */
    bool (*approves)(struct proxy_advisor *self, struct str path, const struct digest *digest);

    /* Answers now, or later with a wake. */
    void (*serve)(struct proxy_advisor *self, struct local_call *call);
    /* For a call that has an errand. */
    void (*drop)(struct proxy_advisor *self, struct local_call *call);
};
