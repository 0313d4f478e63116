/* Puts the questions of base/msg_probe.h to a running sandbox, and waits for the answers. */
#pragma once

#include "base/msg_probe.h"
#include "policy/explain.h"

/* What the paths lead to inside it, in their order, and its keyring without the values, for
 * keyring_decode. Both live in the arena. */
MUST_USE bool probe_survey(struct arena *arena, const char *sandbox, const char *const *paths,
                           struct msg_resolved *resolved, struct str *keys, struct err *err);

struct probe_call {
    struct texts chain;
    struct str request; /* to the proxy */
    struct str sequel;  /* if not empty, it is sent once a CONNECT has succeeded */
    bool sends_writes;
};

/* Makes one connection through its proxy. *status is that of the last response, or 0. */
MUST_USE bool probe_connect(struct arena *arena, const char *sandbox, const struct probe_call *call,
                            struct msg_probe_outcome *outcome, unsigned *status, struct err *err);
