/* The policy that a command line asks for: a file, and the flags that add to it. `run`, `sandbox
 * create` and `policy explain` all get theirs here. A new such flag needs its entry in
 * LAUNCH_POLICY_FLAGS and a function in the table `additions` of policy.c. */
#pragma once

#include "cli/command.h"
#include "cli/launch/grant_files.h"
#include "cli/launch/grant_hosts.h"
#include "cli/launch/grant_presets.h"
#include "cli/launch/project.h"
#include "policy/edit.h"

#define LAUNCH_POLICY_FLAGS \
    {.name = "policy", \
     .value = "FILE", \
     .help = "What it may read, write and reach (default: the project's, or no network)"}, \
        GRANT_GROUP_FLAG, GRANT_HOST_FLAGS, GRANT_PRESET_FLAGS

/* Gives the caller a reference to the policy before any addition, and prints its warnings. It is
 * the one that is named, else that of `project` (which may be NULL), else the default. *file is
 * NULL for the last. */
MUST_USE bool launch_policy_base(struct args *args, const struct project *project,
                                 const struct policy **out, const char **file, struct err *err);
/* If any flag adds to *policy, releases it and puts the result in its place. */
MUST_USE bool launch_policy_add(struct args *args, const struct policy **policy, bool *changed,
                                struct err *err);
/* The same on an edit, whose draft still knows where each rule was written. Gives the caller a
 * reference to the result, or NULL if no flag adds anything. */
MUST_USE bool launch_policy_edit(struct args *args, struct policy_edit *edit,
                                 const struct policy **out, struct err *err);

void report_notes(const struct policy_edit *edit);
