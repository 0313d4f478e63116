/* A key could be fetched in pieces too small to recognise. So a request for a range of bytes asks
 * the server for a margin on each side too, which is searched and then left out. */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "net/http.h"

/* What the client asked for. Zeroed means no range. */
struct range {
    enum { RANGE_NONE, RANGE_SPAN, RANGE_SUFFIX, RANGE_LEFT_ALONE } kind;
    uint64_t first, last; /* of a suffix, `last` is its length */
    uint64_t margin;
};

/* Rewrites the request's Range. One that lists several is dropped, as any server may ignore it. One
 * of another unit is left alone, and so is a write's, which says what is to be changed. */
struct range range_widen(struct http_head *head, uint64_t margin, struct arena *arena);

/* Refuses a 206 that answers such a range with bytes. */
MUST_USE bool range_check_unit(const struct http_head *head, struct err *err);

/* Rewrites the head of a 206 to what the client asked for: head->length bytes of its body, after
 * the first *skip. */
MUST_USE bool range_narrow(const struct range *range, struct http_head *head, struct arena *arena,
                           uint64_t *skip, struct err *err);
