/* Runs one command in a sandbox so that it feels like a direct run: this process's standard
 * streams, terminal, signals, umask and resource limits become the command's (docs/run.md). */
#pragma once

#include "base/msg_process.h"

struct attach_request {
    const char *const *argv; /* ends with NULL; empty or NULL for a shell */
    const char *const *env;  /* KEY=VALUE, over the sandbox's own; ends with NULL; may be NULL */
    const char *directory;   /* NULL for the sandbox's work directory */
    bool no_tty;             /* give it pipes even where we have a terminal */
    bool force_tty;          /* give it a pty even where we have none */
    bool is_main;            /* of a sandbox that is still starting, and so needs a gateway */
    enum spawn_way way;
    uint64_t timeout_seconds; /* then it is killed, and the code is 124; 0 for none */
    /* If set, these STDIO_COUNT places, each -1, get our ends of the command's output in place of
     * their being closed. What it left running may still write to them. */
    int *leftovers;
};

/* Takes `supervisor`, a socket that the other side gave to jobs_adopt(). Returns when the command
 * has ended, its output is delivered and the supervisor has closed the socket, with the code to
 * exit with; any failure has been reported. Descriptors 0 to 2 must be open, with O_PATH standing
 * for closed. Fork before this call, not after: it may leave threads. */
int attach(int supervisor, const struct attach_request *request);
