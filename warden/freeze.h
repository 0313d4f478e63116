/* Holds every thread of the workload still, with no capability and no control group: the warden
 * traces them. No signal but SIGKILL moves them, their parents are told of no stop, and afterwards
 * each goes on as it was, stopped if it was stopped. Only the clock shows it, and, on machines
 * other than x86-64, an EINTR from the calls that give one after a SIGSTOP, such as epoll_wait.
 *
 * The workload is whatever has more seccomp filters than the caller, which is PID 1 and keeps
 * SIGCHLD blocked. */
#pragma once

#include "base/loop.h"

/* Zeroed, but for the first two members. */
struct freeze {
    struct loop *loop;
    /* Some thread cannot be held, or let go: end the sandbox. */
    void (*failed)(struct freeze *freeze, const char *why);
    bool on, settled;
    int newest; /* thread, at the last pass */
    unsigned refused_passes, quiet_periods;
    struct timer next_pass;
};

/* Harmless to repeat. It does not wait for a thread that is inside a system call, which stops as it
 * comes out. */
void freeze_set(struct freeze *freeze, bool on);

/* The caller's whole answer to SIGCHLD. */
void freeze_reap(const struct freeze *freeze);
