/* Signals from one job to another. Each job is a Landlock domain of its own, out of which the
 * kernel, from ABI 6 on, lets no signal pass; that is what shields the warden and the monitors. So
 * the warden sends those that are meant for another job's processes, and leaves every other call to
 * the kernel. */
#pragma once

#include "warden/call.h"

/* Handles kill() and pidfd_send_signal(). */
void kill_mediate(const struct call *call);
/* The highest pid in the fence. */
pid_t kill_highest_pid(void);
