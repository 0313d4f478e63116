/* Finds the host's programs that drivers run. */
#pragma once

#include "base/mem.h"

/* Looks in the system's folders and never in PATH, which often has folders that a workload can
 * write, such as node_modules/.bin. NULL if it is not installed. */
const char *program_find(struct arena *arena, const char *name);

#define SHIPPED_BWRAP "libexec/ultari/bwrap"

/* PREFIX/SHIPPED_BWRAP, whether or not it exists, if this executable is in PREFIX/bin; else NULL.
 */
const char *program_shipped_bwrap(void);
