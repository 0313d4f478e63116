/* Runs a program of the user's choosing for what it prints. */
#pragma once

#include "base/buf.h"

/* Finds it on PATH and uses no shell. `input` is at most a page. False if the program is missing,
 * fails, prints much more than `limit` or takes too long. Blocks. */
MUST_USE bool subprocess_run(char *const *argv, struct str input, size_t limit, struct buf *output);
