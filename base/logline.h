/* A line of a sandbox's log, as text or as an OCSF record: writes one, and reads back what
 * ordering and filtering need. */
#pragma once

#include "base/event.h"

enum log_format { LOG_TEXT, LOG_JSON, LOG_FORMATS };
enum log_source { LOG_GATEWAY, LOG_SANDBOX, LOG_SOURCES };
enum log_level { LEVEL_INFO, LEVEL_WARN, LEVEL_ERROR };

extern const char *const log_source_names[LOG_SOURCES];

/* What a line says besides its event. */
struct log_stamp {
    uint64_t time_ms;
    enum log_source source;
    const char *sandbox_id, *sandbox_name; /* for JSON */
    bool flood;                            /* a warning that rotation need not keep */
};

/* Appends the line and its newline. It holds no other control character. */
void logline_write(struct buf *out, enum log_format format, const struct event *event,
                   const struct log_stamp *stamp);

struct logline {
    struct str stored;  /* without the newline */
    struct str text;    /* the same as it is shown, without `call` */
    struct str call;    /* the trailer of base/logcall.h, or empty */
    struct str message; /* of a text line: what follows the time, source and target */
    uint64_t time_ms;
    enum log_level level; /* a denial or an audited violation is at least a warning */
    bool flood;
};

/* False if logline_write did not write this. */
bool logline_read(struct str text, struct logline *out);
