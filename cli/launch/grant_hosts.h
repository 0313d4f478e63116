/* The flags that open hosts for one sandbox. */
#pragma once

#include "cli/command.h"
#include "policy/edit.h"

#define GRANT_HOST_FLAGS \
    {.name = "allow", \
     .value = "HOST[:PORT]", \
     .repeats = true, \
     .help = "Let any program reach this host (default ports: 443 and 80); repeatable"}, \
    { \
        .name = "allow-public", \
        .help = "Let any program reach each public host that no rule lists" \
    }

MUST_USE bool grant_hosts(struct args *args, struct policy_edit *edit, struct err *err);
