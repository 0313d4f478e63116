/* One host and port for each way in which the endpoints of two policies can meet. */
#pragma once

#include "policy/prove/solve.h"
#include "policy/routes.h"

enum { CANDIDATE, BOUNDARY, SIDES };

struct destination {
    struct str host; /* empty for an address that neither policy names */
    uint16_t port;
    ARRAY_OF(struct clause) endpoints[SIDES]; /* that match; the candidate has at least one */
    bool as_before; /* it is the previous one, but for a port that is treated alike */
};

struct destination_search {
    struct solver *solver;
    const struct policy *const *policies; /* by side */
    uint64_t now;                         /* rules that have expired by then are left out */
    const struct policy_rule *focus;      /* if set, only this rule's hosts and ports matter */
    const struct glob *marks;             /* hosts that match these differently are told apart */
    size_t mark_count;
    /* The destination lasts for the call. True ends the search. */
    bool (*visit)(void *context, const struct destination *destination);
    void *context;
};

/* True if a visit ended it. */
bool destinations_search(const struct destination_search *search);
