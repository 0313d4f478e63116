/* Judges one HTTP request, of any version: where it goes, whether it names the host that it goes
 * to, gate two and middleware. Then its keys go in. */
#pragma once

#include "proxy/inspection.h"
#include "proxy/swap.h"

/* What holds for the WebSocket that a request asks for, by its endpoint. */
struct socket_terms {
    bool offered;
    bool read; /* its frames must be; if not, it is relayed */
    bool graphql, rewrites_keys, uninspected_credentials;
};

enum {
    OVERRIDES_MAX = 4, /* each multiplies the work of judging a batch or a push */
    OVERRIDE_LENGTH_MAX = 32,
};

/* What else a server may take a request for. It outlasts the head, for a later policy to judge. */
struct overridden {
    char methods[OVERRIDES_MAX + 1][OVERRIDE_LENGTH_MAX + 1]; /* named by a header or the query */
    size_t count;
    bool get_has_body;
    bool carries; /* a body, a query or an upgrade, for a handler at another path to act on */
};

/* Zeroed means ready. One struct can serve request after request, and then allocates nothing. */
struct request {
    struct buf text; /* the method, the target with its placeholders, then any made-up Host */
    size_t method_length, target_length;
    struct overridden overridden;
    struct inspection inspection;
    struct swap swap;
    struct socket_terms socket;
    struct refusal own_refusal;
    const struct refusal *refusal; /* after a refusal: this request's own, or its route's */
};

/* Opens the route, first aiming it at the request's URL unless it is a tunnel, then decides and
 * logs. With OUTCOME_READY, `head` has been made into what upstream is to get, and borrows from
 * `request`; but see swap_is_pending. With OUTCOME_WAIT nothing was decided: call again with the
 * same head when woken; or if inspection.head is set, with a copy of that, once inspection.wanted
 * is met. What is in inspection.raw is then to be sent before the rest of the body. */
MUST_USE enum outcome request_admit(struct request *request, struct route *route,
                                    struct http_head *head);

/* Does an admitted request still pass, under a new policy or keyring? Logs only if it does not.
 * Once all of it is `sent`, new middleware has nothing left to hold back. */
MUST_USE bool request_still_passes(struct request *request, struct route *route, bool sent);

/* Logs a refusal by the swap that came after admission, and sets request->refusal. */
void request_refuse_keys(struct request *request, struct route *route);

/* These serve the messages of an upgraded request. The first asks gate two, and logs a pass only if
 * it is `news`. Both leave the reason for a refusal in proxy->err. */
MUST_USE bool request_pass_message(struct request *request, struct route *route,
                                   const struct request_content *content, bool news);
void request_refuse_admitted(struct request *request, struct route *route, enum refusal_kind kind,
                             const char *reason);
/* Makes `out` its path and query as middleware sees them, and returns the path's length. */
size_t request_show_target(struct request *request, struct route *route, struct buf *out);

void request_free(struct request *request);
