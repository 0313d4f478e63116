/* Waits until a running sandbox has taken a change to its providers. */
#pragma once

#include "cli/command.h"
#include "gateway/client.h"

#define PROVIDER_WAIT_FLAGS \
    {.name = "wait", .help = "Fail unless running sandboxes have taken it in time"}, \
    { \
        .name = "timeout", .value = "SECONDS", .help = "How long to wait for them (default 30)" \
    }

/* Call it before changing anything. */
MUST_USE bool provider_wait_seconds(const struct args *args, uint64_t *seconds, struct err *err);

/* Leaves the state in api->reply. Returns an exit code: not 0 if the sandbox could not load the
 * change or, with --wait, has not yet. */
MUST_USE int provider_wait(struct api *api, const struct args *args, const char *sandbox,
                           const char *provider, uint64_t seconds, struct err *err);
