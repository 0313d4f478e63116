/* The hunks of a unified diff, with three lines of context. No I/O. */
#pragma once

#include "base/buf.h"

/* The shortest, unless the texts differ in thousands of lines: then all from the first difference
 * to the last is replaced. */
void hunks_write(struct buf *out, struct str before, struct str after);
