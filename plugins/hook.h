/* Approval hooks: what a script is shown, what it may ask, and how its answer is read
 * (docs/hooks.md). */
#pragma once

#include "plugins/script.h"
#include "policy/policy.h"

#define HOOK_FUNCTION "on_proposal"

/* One script's turn. It must stay where it is until the call is over. */
struct hook_turn {
    const char *name;
    struct str source;
    struct json proposal;
    /* The effective policy with the rule, as a draft that may not load. */
    struct policy candidate;
    unsigned proofs; /* private */
};

struct script_call hook_call(struct hook_turn *turn);

/* Adds `binaries` and `endpoints`, with one endpoint for each port. */
void hook_describe_rule(struct arena *arena, const struct policy_rule *rule, struct json out);

struct hook_answer {
    enum { HOOK_PENDING, HOOK_APPROVE, HOOK_REJECT } verdict;
    const char *reason;
    const char *const *accepted; /* ends with NULL */
    bool read_only;
};

/* Reads what the function returned into the arena. */
MUST_USE bool hook_read_answer(struct arena *arena, yyjson_val *values, struct hook_answer *out,
                               struct err *err);
