/* The hold that a keeper's parent has on it: the steps that the drivers share. */
#pragma once

#include "drivers/driver.h"
#include "drivers/keeper/keeper.h"

/* As a driver's `start`. The program finds its end of box->channel at WARDEN_CHANNEL_FD; the first
 * line that it writes to stderr is why the fence failed. */
MUST_USE bool custody_start(const struct spec *spec, const struct keeper_program *program,
                            struct sandbox *box, struct err *err);

/* For a driver with a keeper of its own. As fork(): the parent gets the box's process, channel and
 * reports, and the child their other ends. */
struct custody_ends {
    int channel, reports;
};
MUST_USE pid_t custody_fork(struct sandbox *box, struct custody_ends *ends, struct err *err);

/* As in struct driver. */
bool custody_collect(struct sandbox *box);
void custody_add_late_files(struct sandbox *box, bool wait);
uint64_t custody_memory_kills(const struct sandbox *box);
bool custody_stop(struct sandbox *box, struct err *err);
void custody_end(struct sandbox *box);
