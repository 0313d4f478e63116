/* The system calls that no policy opens, and those that the warden mediates (docs/fence.md). */
#pragma once

#include "base/filter.h"

#include <sys/syscall.h>
#include <sys/types.h>

enum { FLOOR_THREADS_MAX = 16384 }; /* of all processes in a sandbox */

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

/* Compiles the floor into a zeroed `filter`. `warden` is the process to shield from signals, limits
 * and priorities. With `mediate_unix`, making a Unix datagram socket is also a notification. */
bool floor_build(struct filter *filter, pid_t warden, bool mediate_unix);

/* Compiles it again, so that signals to processes up to `highest` are notifications too. */
bool floor_let_signal(struct filter *filter, pid_t highest);

/* Compiles it again, with the rules of warden/trace.h. */
bool floor_trace_files(struct filter *filter);

/* Puts the calling thread on the floor. Returns the notification descriptor (close-on-exec), or -1
 * with errno set. Allocates nothing. */
int floor_install(const struct filter *filter);
