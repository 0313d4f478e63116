/* A key could be fetched in pieces too small to recognise. So a request for a range of bytes asks
 * the server for a margin on each side too, which is searched and then left out. */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "net/http.h"

/* What the client asked for. Zeroed means no range. */
struct range {
    enum { RANGE_NONE, RANGE_SPAN, RANGE_SUFFIX } kind;
    uint64_t first, last; /* of a suffix, `last` is its length */
    uint64_t margin;
};

/* Rewrites the request's Range. One that lists several is dropped, as any server may ignore it. */
struct range range_widen(struct http_fields *fields, uint64_t margin, struct arena *arena);

/* Rewrites the head of a 206 to what the client asked for: head->length bytes of its body, after
 * the first *skip. */
MUST_USE bool range_narrow(const struct range *range, struct http_head *head, struct arena *arena,
                           uint64_t *skip, struct err *err);
