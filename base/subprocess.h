/* Runs a program of the user's choosing. */
#pragma once

#include "base/buf.h"

#include <spawn.h>

/* Finds it on PATH and uses no shell. `input` is at most a page. False if the program is missing,
 * fails, prints much more than `limit` or takes too long. Blocks. */
MUST_USE bool subprocess_run(char *const *argv, struct str input, size_t limit, struct buf *output);

/* For posix_spawn(), with `flags` besides: the child has no signal blocked or ignored. */
void subprocess_attributes(posix_spawnattr_t *attr, short flags);
