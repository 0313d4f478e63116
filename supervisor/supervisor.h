/* One sandbox's trusted process. It builds the fence, holds the policy and the CA, is the only
 * way out, and ends with the sandbox's main command. */
#pragma once

#include "drivers/driver.h"
#include "policy/policy.h"

struct supervisor_config {
    const char *name;
    const struct driver *driver;
    const struct policy *policy;
    const char *policy_file; /* kept read-only inside; may be NULL */
    const char *workdir;     /* a host folder to share; may be NULL */
};

/* Forks the supervisor, or gives -1. *client is a socket on which to ask for the main command
 * (cli/attach.h); failures to start arrive on it too. */
MUST_USE pid_t supervisor_launch(const struct supervisor_config *config, int *client,
                                 struct err *err);
