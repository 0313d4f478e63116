/* A command's latest output, in the order written. A position counts the bytes since the start. */
#pragma once

#include "base/msg_access.h"

enum { HISTORY_MAX = 1 << 20 };

/* Zeroed means empty. */
struct history {
    uint64_t start, end; /* the rest is private */
    struct list blocks;
};

/* At most PIECE_MAX bytes at a time. */
void history_add(struct history *history, struct msg_piece piece);
/* The output from a position between start and end on, as far as it lies in one piece. Valid until
 * the history changes. */
struct msg_piece history_at(const struct history *history, uint64_t position);
/* Where the history would start if it were cut down to HISTORY_MAX. */
uint64_t history_excess(const struct history *history);
/* Forgets what lies before a position that history_excess() gave, or before `end`. */
void history_forget(struct history *history, uint64_t position);
