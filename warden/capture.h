/* The warden's side of the network path and the seccomp floor (docs/fence.md): it answers DNS,
 * names the caller of each connect() and hands connections to the supervisor. It decides nothing.
 */
#pragma once

#include "base/err.h"
#include "base/loop.h"
#include "base/msg_setup.h"

struct capture;

/* Opens the listeners and prepares the filter. Call it once, in the single-threaded warden, before
 * the first job. The setup's sockets may be connected to although
 * they were bound outside the fence. It takes over SIGALRM and ITIMER_REAL, so leave that signal
 * unblocked. The result lives as long as the process; NULL on failure. */
MUST_USE struct capture *capture_start(struct loop *loop, struct channel *channel,
                                       const struct msg_setup *setup, struct err *err);

/* Before the first job: see warden/trace.h. */
MUST_USE bool capture_trace_files(struct capture *capture, struct err *err);

/* In a monitor, before capture_confine: lets its job signal the processes that other jobs have
 * now (warden/kill.h). */
MUST_USE bool capture_let_signal(struct capture *capture, struct err *err);

/* Puts the calling process, a descendant of the warden about to exec, on the floor, and sends its
 * notification descriptor to the warden, which drops it when the job's last process ends. The
 * capture's own descriptors must still be open. Allocates nothing, so it suits a vfork
 * child. False with errno set; the caller must then exit. */
MUST_USE bool capture_confine(const struct capture *capture);

/* Handles a message of MSG_FAMILY_NETWORK, as a channel_handler does. */
MUST_USE bool capture_message(struct capture *capture, uint16_t type, struct wire *w);
