/* What the two halves of `policy explain` share. */
#pragma once

#include "cli/policy/citation.h"

/* Nothing but a verdict exits with 0 or 1, so that a script can trust both. */
enum { EXPLAIN_ALLOWED, EXPLAIN_DENIED, EXPLAIN_FAILED };

/* Adds `file`, `line`, `origin` and `from`, each null if it is unknown. */
void explain_add_citation(struct json object, const struct citation *citation);

/* Answers --read or --write, and returns the exit code. */
int explain_file(struct args *args, struct subject *subject, struct err *err);
