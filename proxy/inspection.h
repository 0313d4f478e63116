/* The body of one request, or its start, held and read before anything is forwarded. It belongs to
 * no version of HTTP and does no I/O: a step that needs more says how much in `wanted` and gives
 * OUTCOME_WAIT; the owner adds to `raw`, calls inspection_took, and repeats the step. */
#pragma once

#include "proxy/inspect/git_push.h"
#include "proxy/middleware.h"

/* Zeroed means ready. */
struct inspection {
    struct http_head
        *head;      /* as the client sent it and middleware left it; NULL until it is held */
    struct buf raw; /* likewise, the payload so far */
    size_t wanted;  /* if not 0: read until `raw` is whole or longer than this */
    bool whole;

    struct contents contents;
    enum policy_protocol read_as; /* PROTOCOL_REST for a push; PROTOCOL_NONE if it is unread */
    struct git_reply git_reply;
    enum refusal_kind refusal; /* with OUTCOME_REFUSED; proxy->err has the reason */
    struct middleware_run middleware;
    bool filtered; /* middleware has passed it */

    /* Private. */
    struct proxy *proxy;
    struct arena arena;
    struct buf decoded;
    size_t charged;
};

/* Copies the head to inspection->head, unless it is there. */
void inspection_hold(struct inspection *inspection, struct proxy *proxy,
                     const struct http_head *head);
/* False if the sandbox's held bodies have grown too large, which sets `refusal`. */
MUST_USE bool inspection_took(struct inspection *inspection, bool whole);

/* The steps, for a held head. Repeating one that is over costs little. */

/* Fills in `contents` by the endpoint's protocol. */
MUST_USE enum outcome inspection_read(struct inspection *inspection,
                                      const struct policy_endpoint *selected,
                                      const struct target *target);
/* Runs middleware, after which the body is unread again. A refusal is in middleware.decision,
 * unless `refusal` is set. */
MUST_USE enum outcome inspection_filter(struct inspection *inspection, struct route *route,
                                        const struct target *shown);

/* Frees `raw` once it has been passed on. `contents` stay, to be judged under a new policy. */
void inspection_drop_body(struct inspection *inspection);
void inspection_end(struct inspection *inspection);
