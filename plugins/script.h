/* Runs a function of a Lua script, on a budget, in a process of its own.
 *
 * A host is a small process, this executable started afresh, that forks a worker for each call.
 * The worker holds the script, the argument and one socket; seccomp leaves it nothing else, and the
 * kernel's timer ends it when its time is spent. So no state outlives a call, calls do not wait for
 * each other, and the caller needs neither fork nor kill: only a Unix stream socketpair. A call
 * costs about half a millisecond.
 *
 * A script returns a table, and a call names one of its functions. Values cross as JSON whose
 * strings may hold any bytes. An empty table comes back as an empty array. */
#pragma once

#include "base/json.h"
#include "base/loop.h"

enum {
    SCRIPT_SOURCE_MAX = 1 << 20,
    SCRIPT_MESSAGE_MAX = 16 << 20, /* an argument or a result, as JSON */
    SCRIPT_MEMORY_MAX = 64 << 20,
    SCRIPT_CPU_MS = 250,
    /* The CPU budget is what ends a runaway script. This ends a call whose worker or host has been
     * stopped, so it leaves a healthy one time to get its budget on a swamped machine. Time
     * suspended does not count. */
    SCRIPT_WAIT_MS = 30000,
};

/* Starts a host and gives its socket, which may be passed to another process. The host lives
 * until every copy is closed, and is nobody's child. Blocks for about a millisecond. */
MUST_USE bool script_host_start(int *host, struct err *err);
/* What `ultari script-host` runs. */
int script_host_main(void);

struct script_run;

struct script_call {
    const char *file; /* its name in messages */
    struct str source;
    const char *function; /* NULL gives the script's table, without its functions */
    struct json argument; /* zeroed for none */
    unsigned wait_ms;     /* in all, capabilities included; 0 means SCRIPT_WAIT_MS */

    /* The script gets ultari.NAME(value) for each name before the NULL, and waits in it until
     * `serve` has answered, at once or later, with script_answer or script_refuse. `value`, which
     * the script chose, lasts until then. An answer must not follow `done` or a cancel. */
    const char *const *capabilities;
    void (*serve)(void *server, struct script_run *run, const char *name, yyjson_val *value);
    void *server;
};

/* Whatever is in it came from the script. */
struct script_result {
    yyjson_val *values; /* an array of what the function returned */
    /* Without a function: the names of those in the table, and for each object and array of the
     * first value, in document order, the line where it was made. */
    yyjson_val *functions, *lines;
};

/* Gets a result, or NULL and an error that starts with "FILE:LINE: " or "FILE: ". Both last only
 * for the call. The run is over by then and must not be cancelled. */
typedef void script_done(void *owner, const struct script_result *result, const char *error);

/* Borrows the host's socket and *call for this call only. `done` is called once, from the loop,
 * never from inside this call. */
struct script_run *script_start(struct loop *loop, int host, const struct script_call *call,
                                script_done *done, void *owner);
/* `done` will not be called. NULL is ignored. */
void script_cancel(struct script_run *run);

/* The capability returns the member "value" of the object `reply`, or raises an error. */
void script_answer(struct script_run *run, struct json reply);
PRINTF(2, 3) void script_refuse(struct script_run *run, const char *format, ...);

/* The blocking form, for a call whose capabilities answer at once. A *host of -1 is started first;
 * the caller closes it. The result lives in the arena. */
MUST_USE bool script_wait(struct arena *arena, int *host, const struct script_call *call,
                          struct script_result *out, struct err *err);

/* Like json_add_str, but any bytes reach the script unchanged. */
void script_add_bytes(struct json parent, const char *key, struct str bytes);
