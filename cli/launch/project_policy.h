/* The policy that a project carries. Whoever could write the checkout may have written it, so it
 * counts only once the user has trusted its exact bytes. */
#pragma once

#include "cli/command.h"
#include "cli/launch/project.h"
#include "drivers/spec.h"
#include "policy/policy.h"

#define PROJECT_POLICY SPEC_PROJECT_FOLDER "/policy.yaml"

const char *project_policy_file(const struct project *project);
/* The nearest folder that has a policy, or else `start`. */
MUST_USE bool project_policy_find(const struct project *start, struct project *out,
                                  struct err *err);

/* Gives the caller a reference, or NULL if the project has none. One that is not trusted is shown
 * at a terminal and asked about; elsewhere it is an error, as it may be narrower than the default.
 * If it is that of a folder above `start`, *top is that folder, and else NULL. */
MUST_USE bool project_policy_load(const struct project *start, const struct policy **out,
                                  const char **top, struct err *err);
/* Replaces *policy with one whose deny entries mean, anywhere, what they mean in `top`. */
MUST_USE bool project_policy_anchor(struct arena *arena, const char *top,
                                    const struct policy **policy, struct err *err);

/* Shows it, and trusts it if the user agrees or gave --yes. */
MUST_USE bool project_policy_trust(const struct args *args, const struct project *project,
                                   struct err *err);
/* For a text that Ultari has just written there. */
MUST_USE bool project_policy_trust_text(const struct project *project, struct str text,
                                        struct err *err);
MUST_USE bool project_policy_revoke(const struct project *project, struct err *err);
