/* The supervisor's side of a sandbox's log: turns events into lines, and counts the denials for
 * the summary that ends a run. */
#pragma once

#include "supervisor/logqueue.h"
#include "supervisor/repeats.h"

enum { AUDIT_SUMMARY_ROWS = 5 };

struct audit {
    struct event_sink sink;
    /* The owner's to set at any time; the names are borrowed. */
    bool json;
    const char *sandbox_id, *sandbox_name;

    struct repeats repeats;
    struct event_sink writer;
    struct logqueue queue;
    uint64_t warning_debt, debt_ms; /* bytes of recent warnings, and as of when */
    uint64_t flooded;               /* warnings since the last line that counted them */
    struct timer flood_count;
    uint64_t dropped;
    uint64_t denials;
    struct audit_row {
        struct buf text;
        uint64_t count;
    } rows[AUDIT_SUMMARY_ROWS];
};

/* Borrows the folder's descriptor until audit_close. */
MUST_USE bool audit_open(struct audit *audit, struct loop *loop, int folder, struct err *err);
/* Appends whole lines for stderr, already escaped; nothing if nothing was denied. */
void audit_summary(const struct audit *audit, const char *sandbox, struct buf *out);
/* Fails if lines were lost to a disk error. */
MUST_USE bool audit_close(struct audit *audit, struct err *err);
