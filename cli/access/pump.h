/* Carries one stream between a descriptor of the caller's, which the command must not hold, and a
 * pipe or pty of the command's. The caller's descriptors are shared with other programs, so they
 * stay blocking, and each pump has a thread. SIGPIPE and SIGIO must be blocked. */
#pragma once

#include "base/err.h"

#include <pthread.h>

/* Zeroed means idle. */
struct pump {
    int error; /* errno of a failed read or write, once finished */
    /* If set before pump_finish, gets `from` of an output that has not ended. The rest is private.
     */
    int *heir;
    bool running;
    pthread_t thread;
    int from, to, stop;
};

/* Both take `from` and `to`, also on failure, and close them when the stream ends. The command's
 * end must be non-blocking. */
MUST_USE bool pump_output(struct pump *pump, int from, int to, struct err *err);
/* Removes from a pipe, socket or file only what the command has read, so that the next program
 * finds the rest. `to` is a pipe. */
MUST_USE bool pump_input(struct pump *pump, int from, int to, struct err *err);
/* Types the input on the pty `to`, and Ctrl-D at its end. */
MUST_USE bool pump_typing(struct pump *pump, int from, int to, struct err *err);

/* Delivers the output written so far, or settles the input read so far, and stops. Unless
 * `patient`, gives up on a reader that takes nothing; the pump must then outlive its thread. */
void pump_finish(struct pump *pump, bool patient);
