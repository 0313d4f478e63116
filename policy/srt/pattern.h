/* A JavaScript regular expression, run by the C library on bytes. Lazy quantifiers, lookaround and
 * back-references are refused, and of several alternatives the longest match wins. */
#pragma once

#include "base/err.h"
#include "base/str.h"

#include <regex.h>

enum { PATTERN_GROUPS_MAX = 16 };

/* Zeroed means none. */
struct pattern {
    regex_t compiled;
    size_t group; /* the one that JavaScript calls 1 */
    bool ready;
};

/* Fails unless it has a capturing group. */
MUST_USE bool pattern_prepare(struct pattern *pattern, struct str source, struct err *err);
void pattern_free(struct pattern *pattern);
#define AUTO_PATTERN CLEANUP(pattern_free)

/* Finds the next match from *offset in `text`, which ends in its only NUL, and moves past it.
 * capture->ptr is NULL if the group had no part in it. */
bool pattern_next(const struct pattern *pattern, struct str text, size_t *offset,
                  struct str *capture);
