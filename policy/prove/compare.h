/* Finds, at the destination that the model has entered, what the candidate allows and the boundary
 * does not. Each witness has been replayed through both policies' gates. */
#pragma once

#include "policy/prove/model.h"
#include "policy/prove/witness.h"

struct comparison {
    struct model model;
    struct arena *arena; /* receives the witnesses */
    const struct policy *policies[SIDES];
    uint64_t now;               /* as in struct destination_search */
    struct gates *gates[SIDES]; /* compiled for the first witness */
    bool spoiled;               /* a witness failed its replay, so finding none proves nothing */
};

/* A comparison must not move. */
void compare_open(struct comparison *c, struct arena *arena, const struct policy *candidate,
                  const struct policy *boundary, const struct prove_limits *limits);
void compare_close(struct comparison *c);

/* Each looks only where `given` holds. */

/* A call that only the candidate's gate one allows, whether or not it could reach anything. */
bool compare_calls(struct comparison *c, formula given, struct witness *out);
/* A connection that only the candidate allows; with a request on it, where it needs one. */
bool compare_reach(struct comparison *c, formula given, struct witness *out);
/* Bytes that the candidate relays and the boundary would look at. */
bool compare_bytes(struct comparison *c, formula given, struct witness *out);
/* A request that both inspect and only the candidate passes. */
bool compare_requests(struct comparison *c, formula given, struct witness *out);
/* The last three, which together are everything. */
bool compare_all(struct comparison *c, struct witness *out);

/* A candidate's endpoint here whose use of credentials, or of SQL, no endpoint of the boundary
 * shares. Those are not permissions, so they can be compared only for being the same. */
const struct policy_endpoint *compare_options(struct comparison *c);
