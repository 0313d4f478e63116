/* Moments and spans of time, as people read and type them. */
#pragma once

#include "base/str.h"

/* In UTC: 2027-01-02T08:30:00Z. */
struct timestamp {
    char text[32];
};

/* Both count seconds since the epoch. */
struct timestamp timestamp_of(uint64_t seconds);
MUST_USE bool timestamp_parse(const char *text, uint64_t *seconds);

/* 90s, 5m, 2h or 7d. */
MUST_USE bool span_parse(const char *text, uint64_t *seconds);
