/* What one policy allows and another does not. The network part is exact: it is the prover's
 * comparison, and each example has been put to both policies' gates. */
#pragma once

#include "policy/prove/witness.h"

enum { DIFF_EXAMPLES_MAX = 2000 };

struct diff_example {
    const struct policy_rule *rule; /* that allows it */
    struct texts binaries;          /* those of its entries for which this is new */
    const char *request;            /* "PUT h:443/path", or "CONNECT h:443" and what that opens */
    struct witness witness;
};

struct diff {
    ARRAY_OF(struct diff_example) examples;
    ARRAY_OF(struct policy_path) paths;
    const char *doubt; /* if not NULL: why there may be more examples */
};

/* What `wider` allows beyond `other`, at that time. It lives in the arena and borrows from `wider`.
 */
struct diff policy_diff(struct arena *arena, const struct policy *wider, const struct policy *other,
                        uint64_t now);

/* The keys, such as "process.run_as_user", of all else that differs and no example shows. */
struct texts policy_diff_settings(struct arena *arena, const struct policy *a,
                                  const struct policy *b);
