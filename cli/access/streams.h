/* Decides how each of our standard streams reaches the command. A descriptor goes in as it is
 * only if it grants nothing beyond reading (or writing) that stream, and the command can reopen it
 * as /dev/stdin and its kin. Any other is relayed through a pipe; docs/run.md has the table. */
#pragma once

#include "base/msg_process.h"
#include "cli/access/pump.h"

struct streams {
    struct pump pumps[STDIO_COUNT];
    int input_pipe; /* our end, until the command starts */
    int input_copy; /* the command's own opening of a file on stdin */
};

/* Fills in spawn->stdio, but for entries that are already STDIO_TERMINAL, and starts relaying
 * output. A relayed stdin or stdout is no longer ours: it becomes /dev/null, so that the other end
 * sees the command close it. Call streams_finish also on failure. */
MUST_USE bool streams_open(struct streams *streams, struct msg_spawn *spawn, struct err *err);
/* The command has started: input may flow. */
MUST_USE bool streams_start(struct streams *streams, struct err *err);
/* Instead, for a command whose streams are all a pty though ours are not. Takes the master. */
MUST_USE bool streams_start_on_pty(struct streams *streams, int pty, struct err *err);
/* Delivers the rest (see pump_finish). False if something was lost. Output that has not ended goes
 * to its place in `leftovers`, unless that is NULL. */
MUST_USE bool streams_finish(struct streams *streams, bool patient, int *leftovers,
                             struct err *err);
