/* Takes one allowed request, or one WebSocket text message, through the `network_middlewares` that
 * cover its host, in their order (docs/protocols.md). Call it before any key goes in, and judge
 * again whatever it rewrote. Lua runs in another process. */
#pragma once

#include "proxy/route.h"
#include "proxy/scripts.h"

enum { MIDDLEWARE_BODY_MAX = 4 << 20 };

/* Set the first group, with the rest zeroed. What it points at must last until middleware_end. */
struct middleware_run {
    struct route *route;
    struct str method, path, query; /* as judged; a message has its upgrade's */
    struct http_fields *fields;     /* NULL for a message; new ones borrow from the run */
    struct buf *body;               /* whole and decoded; rewritten in place */
    const char *unreadable;         /* if set, why `body` is not that: each middleware fails */
    bool upgrade; /* it gets no body, which the server would read as the new protocol */

    bool rewrote_body;
    /* With OUTCOME_REFUSED, for decision_refuse or decision_log. It borrows from the run. */
    struct decision decision;

    /* Private. */
    struct arena arena, argument;
    struct gates *gates;
    const struct policy_middleware *current;
    struct proxy_script script;
    bool awaiting;
};

/* Does any middleware cover the route's host? */
bool middleware_covers(const struct route *route);
/* Does one that fails closed? Then nothing may pass unread. */
bool middleware_is_required(const struct route *route);
/* Does one that fails closed, and that a new policy has added or changed since the run began? A
 * zeroed run has missed them all. If so, proxy->err has the reason for a refusal. */
bool middleware_was_missed(const struct middleware_run *run, const struct route *route);

/* With OUTCOME_WAIT, call again when the route's owner is woken. Once it is over, it gives the same
 * answer again. */
MUST_USE enum outcome middleware_advance(struct middleware_run *run);
/* Cancels what is under way, and zeroes the run. */
void middleware_end(struct middleware_run *run);
