/* The policy that a project carries. Whoever could write the checkout may have written it, so it
 * counts only once the user has trusted its exact bytes. */
#pragma once

#include "cli/launch/project.h"
#include "drivers/spec.h"
#include "policy/policy.h"

#define PROJECT_POLICY SPEC_PROJECT_FOLDER "/policy.yaml"

/* Gives the caller a reference, or NULL if the project has none. One that is not trusted is shown
 * at a terminal and asked about; elsewhere it is an error, as it may be narrower than the default.
 * If it is that of a folder above `start`, *top is that folder, and else NULL. */
MUST_USE bool project_policy_load(const struct project *start, const struct policy **out,
                                  const char **top, struct err *err);
/* Replaces *policy with one whose deny entries mean, anywhere, what they mean in `top`. */
MUST_USE bool project_policy_anchor(struct arena *arena, const char *top,
                                    const struct policy **policy, struct err *err);
