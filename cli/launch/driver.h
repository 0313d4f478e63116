/* Chooses a sandbox's driver and finds its image (docs/drivers.md). */
#pragma once

#include "cli/launch/launch.h"

#define LAUNCH_DRIVER_FLAGS \
    {.name = "driver", \
     .value = "NAME", \
     .choices = DRIVER_NAMES, \
     .help = "What builds the fence (default: the setting default_driver)"}, \
    { \
        .name = "from", .value = "IMAGE", \
        .help = "Run on this image (default: this host's system folders)" \
    }

/* With neither flag this does nothing, and the gateway fills in the default. Otherwise the driver
 * must work here; the image is fetched, and its policy stands in if none was given. */
MUST_USE bool launch_choose_driver(struct launch *launch, struct args *args, struct err *err);
/* Gives the driver that launch->spec names, and opens its image unless that has been done. */
const struct driver *launch_open_driver(struct launch *launch, struct err *err);
