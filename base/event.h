/* One record of the security log, and its one-line shorthand. Fields borrow, may hold hostile
 * bytes, and are left out when empty. Nobody puts a query string or a secret in one. */
#pragma once

#include "base/buf.h"
#include "base/mem.h"

/* What the policy and the log see where a request's target has a key's placeholder. */
#define PLACEHOLDER_SHOWN "[CREDENTIAL]"

enum event_class {
    EVENT_NET,
    EVENT_HTTP,
    EVENT_CONFIG,
    EVENT_PROC,
    EVENT_FINDING,
    EVENT_LIFECYCLE
};
enum event_severity {
    SEVERITY_INFO,
    SEVERITY_LOW,
    SEVERITY_MEDIUM,
    SEVERITY_HIGH,
    SEVERITY_CRITICAL,
    SEVERITY_FATAL
};
/* AUDIT is a violation that `enforcement: audit` let through. */
enum event_action { ACTION_NONE, ACTION_ALLOWED, ACTION_DENIED, ACTION_AUDIT };

struct event_field {
    const char *key; /* a literal */
    struct str value;
};

enum { EVENT_FIELDS = 6 };

struct event {
    enum event_class class;
    struct str activity; /* OPEN, FAIL, LOADED, LAUNCH, CREATE...; for HTTP, the method */
    enum event_severity severity;
    enum event_action action;

    struct str binary; /* NET, HTTP: the caller; PROC: the process */
    uint32_t pid;
    /* NET, HTTP: for base/logcall.h. Unless `mode` is set, none of these is written. */
    struct str mode;    /* inspect, terminate or raw; "-" if it was refused first */
    struct str address; /* NET: the first that the host resolved to */
    const struct str *ancestors;
    size_t ancestor_count;

    struct str host; /* IPv6 without brackets */
    uint16_t port;
    struct str scheme, path; /* HTTP */

    struct str policy; /* the deciding rule; shown as "-" if only `engine` is set */
    struct str engine; /* opa, ssrf, l7, tls, request-authority... */
    struct str reason; /* why it was denied or failed */

    struct str message; /* CONFIG, LIFECYCLE: the text; FINDING: the title; else a remark */
    struct str type;    /* FINDING */
    bool exited;        /* PROC */
    int exit_code;

    /* Shown as [key:value ...], in this order: .fields = {{"version", STR("v3")}, {"hash", h}} */
    struct event_field fields[EVENT_FIELDS];
    uint64_t repeats; /* if not 0, it stands for so many like it that have no line of their own */
};

/* Where a module sends its events. */
struct event_sink {
    void (*emit)(struct event_sink *sink, const struct event *event);
};

static inline void event_emit(struct event_sink *sink, const struct event *event)
{
    sink->emit(sink, event);
}

struct event *event_copy(struct arena *arena, const struct event *event);

/* Appends the shorthand: one line, with no newline and no control character. */
void event_format(const struct event *event, struct buf *out);
/* Reads what follows the activity in a shorthand, from its blank on. */
bool event_read_verdict(struct str text, enum event_severity *severity, enum event_action *action);
/* Appends host:port, or for HTTP the URL, as the shorthand has it. */
void event_format_target(const struct event *event, struct buf *out);
