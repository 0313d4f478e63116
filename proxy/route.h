/* One caller's way to one host and port. Every way into the proxy opens one, through the same
 * steps: gate one, the caller's pins, only then the name's addresses, and the address check. The
 * outcome is logged once. */
#pragma once

#include "proxy/decision.h"
#include "proxy/shared.h"

struct route {
    struct proxy *proxy;
    const struct origin *origin;
    struct waker waker;

    struct host host;
    uint16_t port; /* 0 until it is aimed */
    bool tunnel;   /* the client chose it for the whole connection, not request by request */
    bool secure;   /* what the proxy reads goes upstream inside TLS */

    enum { ROUTE_UNJUDGED, ROUTE_PINNING, ROUTE_RESOLVING, ROUTE_OPEN, ROUTE_REFUSED } stage;
    bool announced;
    bool local; /* it leads to policy.local, and has no address */
    /* A new call is being judged. What only loses its permission makes no appeal. */
    bool asking;
    bool waiting; /* route_appeal's last answer, until the next route_advance */
    struct appeal appeal;
    struct connect_verdict verdict; /* from ROUTE_PINNING on */
    struct pin_wait pin_wait;
    struct lookup *lookup;
    /* Once it is open, these are checked, and nothing else may be dialled. */
    struct address addresses[RESOLVER_MAX_ADDRESSES];
    size_t address_count;
    /* If it has none: why. It opens even so where a company proxy takes the name. */
    char *unresolved;
    uint64_t resolved_at;
    struct refusal refusal; /* with ROUTE_REFUSED, which lasts until it is aimed again */
};

/* `route` must be zeroed. Borrows the origin. */
void route_init(struct route *route, struct proxy *proxy, const struct origin *origin,
                struct waker waker);
/* The same, to start from all that is known of another, which has been logged. Either may be
 * freed first. */
void route_branch(struct route *route, const struct route *from, struct waker waker);
void route_free(struct route *route);

/* Starts over toward this destination, unless it is the present one. */
void route_aim(struct route *route, const struct host *host, uint16_t port);

/* Takes the steps that remain. Costs nothing once it is open. */
MUST_USE enum outcome route_advance(struct route *route);

/* Takes only the steps that need no waiting, and logs only a refusal. False if refused. */
MUST_USE bool route_is_possible(struct route *route);

/* The policy has changed: route_advance judges it again, with the addresses it has. */
void route_reconsider(struct route *route);

/* Call it before dialling: route_advance looks the name up again if its addresses are old. */
void route_freshen(struct route *route);

/* Refuses it for a cause found later, and logs that. Only the first refusal counts. */
void route_refuse(struct route *route, enum refusal_kind kind, const char *reason);

/* appeal.c. Reports the denial of a new call, whose reason is in proxy->err. True if the call is to
 * wait and be judged again; if not, that reason may have grown. */
MUST_USE bool route_appeal(struct route *route, struct msg_denial denial);
/* The call has been let through or refused. */
void route_end_call(struct route *route);
/* Ends its wait: the same denial now stands. */
void route_give_up(struct route *route);

bool route_has_address(const struct route *route, const struct address *address);
struct destination route_destination(const struct route *route);
struct gate_call route_call(const struct route *route);
/* The key of the rule that lets it through; empty if there is none. */
struct str route_rule(const struct route *route);
/* Appends HOST:PORT. */
void route_authority(const struct route *route, struct buf *out);

static inline bool route_inspects(const struct route *route)
{
    return route->verdict.mode == GATE_INSPECT;
}
