/* What is valid in a policy but probably not what its author meant. */
#pragma once

#include "policy/policy.h"

struct lint_finding {
    const char *kind; /* shadowed, audit, wildcard, uninspected, expired, ... */
    const struct policy_rule *rule;
    struct position at;
    const char *text; /* the cause and the remedy; not escaped */
};

/* Starts from zeroed but for the arena, which the findings live in. They borrow from the policy. */
struct lint {
    struct arena *arena;
    struct lint_finding *findings;
    size_t count;
};

PRINTF(5, 6)
void lint_add(struct lint *lint, const char *kind, const struct policy_rule *rule,
              struct position at, const char *format, ...);

/* All that the policy's text shows, at that time. */
void lint_policy(struct lint *lint, const struct policy *policy, uint64_t now);
/* Part of that: the rules, endpoints and allow rules whose removal provably changes no verdict. All
 * that it reports can be removed together. */
void lint_shadows(struct lint *lint, const struct policy *policy);
/* By place. */
void lint_sort(struct lint *lint);
