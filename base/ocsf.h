/* An event as a record of OCSF 1.8.0. */
#pragma once

#include "base/logline.h"

/* Values of disposition_id. */
enum { OCSF_ALLOWED = 1, OCSF_BLOCKED = 2, OCSF_DETECTED = 15 };

/* Appends one object in printable ASCII. So that logline_read needs no parser, it starts with
 * time, severity_id and any disposition_id, and a flood's mark is the last thing in it. */
void ocsf_write(struct buf *out, const struct event *event, const struct log_stamp *stamp);
