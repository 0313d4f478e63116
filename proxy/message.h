/* Takes a client's WebSocket messages through the rules, middleware and keys, as request_admit
 * does a request. A refusal has been logged, and proxy->err has its reason. */
#pragma once

#include "proxy/request.h"

enum { MESSAGE_TEXT_MAX = 4 << 20 };

/* One connection's. Set the first two, with the rest zeroed. */
struct messages {
    struct request *upgrade;
    struct route *route;
    struct buf text; /* the caller's to fill with a whole message */

    /* Private. */
    bool filtered, credentialed;
    bool text_passes, sent_text; /* under the present policy; ever */
    struct middleware_run middleware;
    struct buf target;
    struct buf subscriptions; /* the messages that began them, each ended by NUL */
    bool lost_count;          /* there were too many to keep */
};

/* At the start, and when the policy or keyring has changed. False if what the connection has
 * already been used for is no longer allowed. */
MUST_USE bool messages_review(struct messages *self);

/* With OUTCOME_READY, `text` is what to send. With OUTCOME_WAIT, call again when the route's owner
 * is woken. */
MUST_USE enum outcome messages_admit_text(struct messages *self);
MUST_USE bool messages_admit_binary(struct messages *self);

void messages_free(struct messages *self);
