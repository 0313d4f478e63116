/* A sandbox's security log: frames each event as a line of AUDIT_FILE in the sandbox's folder,
 * and counts the denials for the summary that ends a run. */
#pragma once

#include "base/event.h"
#include "supervisor/logfile.h"

#define AUDIT_FILE "sandbox.log"

enum { AUDIT_SUMMARY_ROWS = 5 };

struct audit {
    struct event_sink sink;
    struct logfile file;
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
