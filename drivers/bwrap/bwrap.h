/* The bwrap driver's steps, for a driver that puts a program of its own around the same tree. */
#pragma once

#include "drivers/bwrap/find.h"
#include "drivers/bwrap/keeper.h"
#include "drivers/driver.h"

/* As a driver's `start`. The program finds its end of box->channel at WARDEN_CHANNEL_FD; the first
 * line that it writes to stderr is why the fence failed. */
MUST_USE bool bwrap_run(const struct spec *spec, const struct keeper_program *program,
                        struct sandbox *box, struct err *err);

/* As in struct driver. */
bool bwrap_collect(struct sandbox *box);
void bwrap_add_late_files(struct sandbox *box, bool wait);
uint64_t bwrap_memory_kills(const struct sandbox *box);
bool bwrap_stop(struct sandbox *box, struct err *err);
void bwrap_end(struct sandbox *box);
