/* The providers that a new sandbox is given. */
#pragma once

#include "cli/command.h"

struct launch;

#define LAUNCH_PROVIDER_FLAGS \
    {.name = "provider", \
     .value = "PROVIDER", \
     .repeats = true, \
     .help = "Let it use this provider's keys and rules; repeatable"}, \
        {.name = "auto-providers", \
         .help = "Create a missing provider that is named like a profile, from your own keys"}, \
    { \
        .name = "no-auto-providers", .help = "Never create one, and do not ask" \
    }

/* Sees that each exists, and adds them to the request that creates the sandbox. A run that names
 * none is offered one, if its command is a known agent. */
MUST_USE bool launch_add_providers(struct launch *launch, struct args *args, struct err *err);
