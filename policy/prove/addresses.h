/* One address of each kind that the address check can tell apart and does not always refuse. */
#pragma once

#include "policy/prove/destinations.h"

struct address_kind {
    struct address address;
    bool admitted[SIDES]; /* by allowed_ips */
    bool private;
    bool own;      /* private only by being one of the host's addresses */
    bool doubtful; /* the kind cannot be ruled out, but this address is not of it */
};

/* IPv4 comes first, and the host's own addresses last. */
struct address_kinds {
    struct address_kind items[8];
    size_t count;
};

/* Takes each side's endpoint, or NULL. `only`, if not NULL, is the one address that there is. */
struct address_kinds address_kinds_of(struct budget *budget,
                                      const struct policy_endpoint *const endpoints[SIDES],
                                      const struct address *only);
