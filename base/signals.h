/* Signals as events on a descriptor. */
#pragma once

#include "base/loop.h"

#include <signal.h>
#include <sys/signalfd.h>

/* Blocks the set in this thread and returns a non-blocking descriptor for it, or -1 with errno. */
int signals_open(const sigset_t *set);
/* The same, watched on a loop; loop_close() ends it. */
MUST_USE bool signals_watch(struct loop *loop, struct watch *watch, const sigset_t *set,
                            struct err *err);
/* Takes one pending signal; false if there is none. */
bool signals_next(int fd, struct signalfd_siginfo *info);
sigset_t signals_only(int signal);
bool signals_ignored(int signal);
/* Unblocks every signal and gives it its default action. Suits a vfork child. */
void signals_reset(void);
