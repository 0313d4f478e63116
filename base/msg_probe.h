/* What `policy explain` and `policy test` ask of a running sandbox, one question a connection.
 *
 *     SURVEY (struct msg_resolve) -> KEYS, then MSG_SETUP_RESOLVED
 *     PROBE, later OUTCOME (no fields) -> OUTCOME */
#pragma once

#include "base/msg_setup.h"

enum {
    MSG_PROBE_SURVEY = MSG_FAMILY_PROBE,
    MSG_PROBE_KEYS, /* a keyring (providers/keyring.h) with stand-ins for its values */
    MSG_PROBE,
    MSG_PROBE_OUTCOME,
};

/* A connection to the sandbox's proxy, to be judged as if these programs had opened it. */
struct msg_probe {
    const char *const *chain; /* ends with NULL */
    bool sends_writes;        /* if not, an allowed request that may change things stops short */
    int socket;
};

struct msg_probe_outcome {
    bool judged, withheld;
    uint32_t verdict, layer; /* see policy/explain.h */
    const char *rule, *reason;
    const char *failure; /* why the server could not be used; else empty */
};

wire_layout msg_probe_layout, msg_probe_outcome_layout;
