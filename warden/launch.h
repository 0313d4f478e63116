/* Turns a request into a confined, running program: the last step before the workload. */
#pragma once

#include "base/msg_process.h"
#include "warden/capture.h"

#include <limits.h>

struct launch {
    const struct msg_spawn *spawn;
    const struct capture *capture;
    int ruleset;
    int stdio[STDIO_COUNT]; /* each above 2, or -1 for closed */
    int foreground_of;      /* a terminal whose foreground it takes, or -1 */

    char program[PATH_MAX]; /* result: the file that was executed */
    uint8_t code;           /* result, on failure: a JOB_CODE_* */
};

/* Starts the command as a child that leads its own process group, with no capability, signal
 * state or descriptor of ours, and returns its pid once it has been executed; else -1. Call it
 * with every signal blocked. */
MUST_USE pid_t launch(struct launch *launch, struct err *err);
