/* Runs commands of this executable, as a user would. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define WORDS(...) ((const char *const[]){"ultari", __VA_ARGS__, NULL})

/* From now on a signal to end this process ends the command under way instead, or the next, and
 * makes it fail, so that the caller can clean up. */
void self_catch_signals(void);

/* Appends its standard output to `output`, which may be NULL, even if it fails. The error is the
 * command's own. `lent` is a descriptor for it to inherit, or -1. */
MUST_USE bool self_run(const char *const *argv, int lent, struct buf *output, struct err *err);
