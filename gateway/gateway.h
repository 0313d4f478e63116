/* The serving process of the gateway, and what its features share. */
#pragma once

#include "base/loop.h"
#include "base/msg_link.h"
#include "gateway/db.h"
#include "gateway/request.h"

#include <signal.h>

struct gateway {
    struct loop loop;
    struct db *db;
    const char *state; /* the state folder's path */
};

/* One part of the API, defined in its own file and listed in gateway/features.c. All is optional.
 */
struct feature {
    const struct route *routes;
    /* Before the first request. A failure is the answer to every request. */
    bool (*start)(struct gateway *gateway, struct err *err);
    /* After the last, in reverse order, if start succeeded. */
    void (*stop)(struct gateway *gateway);
    /* See gateway_reconfigure. */
    void (*reconfigure)(struct gateway *gateway, const char *sandbox_id);
    /* A supervisor has answered a push. */
    void (*configured)(struct gateway *gateway, const char *sandbox_id,
                       const struct msg_configured *answer);
    /* After the commit. `phase` is as the API spells it, or NULL if the sandbox is gone. */
    void (*phase_changed)(struct gateway *gateway, const char *sandbox_id, const char *name,
                          const char *phase);
};

/* Ends with NULL. */
extern const struct feature *const gateway_features[];
/* The store's schema, in gateway/schema.c. Ends with NULL. */
extern const char *const gateway_migrations[];

/* Tells every feature that a sandbox's policy or settings have changed; with NULL, those of every
 * sandbox. Call it after the commit. */
void gateway_reconfigure(struct gateway *gateway, const char *sandbox_id);

/* As timer_start, for after long work, during which the loop's clock has stood still. */
static inline void timer_start_now(struct loop *loop, struct timer *timer, uint64_t delay_ms)
{
    timer_start(loop, timer, clock_monotonic_ms() - loop->now + delay_ms);
}

/* The gateway exits once nothing has held it for the idle time. Each connection holds it. */
void gateway_hold(struct gateway *gateway);
void gateway_release(struct gateway *gateway);
/* Stops after this round of the loop, whatever holds it. */
void gateway_stop(struct gateway *gateway);

/* Those that stop it in order. */
sigset_t gateway_stop_signals(void);
/* Serves until it stops, and returns the exit code. For the keeper, which has the descriptors. */
int gateway_serve(const char *state, int folder, int listener);
