/* Tells whether a command can have written anything, so that a run which did not need not wait for
 * the search of its folders (drivers/git/watch.h). */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* For the monitor of a fence's first command, once it has reaped that. True only if the kernel's
 * counts show that no other process or thread was started, and that no byte was written. */
bool idle_was(pid_t command);
