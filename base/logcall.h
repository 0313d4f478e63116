/* A connection or request, read back from its line in the text log.
 *
 * The shorthand has no ancestors, and for a request no caller. So the stored line ends in a trailer
 * that is not shown, " call=MODE,ADDRESS,EXECUTABLE,ANCESTOR,...,". Each line then stands alone,
 * whatever rotation or a flood has done to the lines around it. */
#pragma once

#include "base/logline.h"

/* The field that marks a line as made by `policy test --live`, and not by the workload. */
#define LOGCALL_TRIAL_KEY "via"
#define LOGCALL_TRIAL_VALUE "policy-test"

/* Appends the trailer, if the event has a mode. */
void logcall_write(struct buf *out, const struct event *event);
/* The end of a shorthand that is its trailer; empty if it has none. */
struct str logcall_find(struct str message);

/* Borrows from the line, and is still escaped. */
struct logcall {
    enum event_action action;
    struct str method, path; /* empty for a connection */
    bool secure;
    bool is_trial;        /* it has that field */
    struct str authority; /* HOST[:PORT] */
    struct str rule, engine, reason;
    uint64_t count;
    struct str mode, address; /* may be empty */
    struct str chain;         /* for logcall_next_caller; empty if the line does not say */
};

/* False unless the line is a verdict on a connection or request. */
bool logcall_read(const struct logline *line, struct logcall *out);
/* Takes the next executable off a chain, and unescapes it. */
bool logcall_next_caller(struct arena *arena, struct str *chain, struct str *path);
struct str logcall_unescape(struct arena *arena, struct str word);
