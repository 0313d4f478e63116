/* A sandbox's only way out. It takes the workload's connections, decides on each of them and on
 * each request, carries what is allowed, and emits one event a decision. Nothing here blocks.
 *
 * Callers and hosts are borrowed for the call only. A host is a name or an IP address as the
 * workload gave it, and may hold any bytes. */
#pragma once

#include "base/caller.h"
#include "base/event.h"
#include "base/worker.h"
#include "net/company.h"
#include "net/resolver.h"
#include "net/stream.h"
#include "net/trust.h"
#include "policy/gates.h"
#include "providers/keyring.h"
#include "proxy/advisor.h"
#include "proxy/ca.h"

enum {
    /* A connection takes two descriptors, so raise RLIMIT_NOFILE to its hard limit. */
    PROXY_MAX_CONNECTIONS = 16384,
    /* For a request head, a TLS handshake on either side, or a connect. Nothing else is timed. */
    PROXY_HANDSHAKE_MS = 60 * 1000,
};

struct proxy;
struct witness;

/* All of these must outlive the proxy, except `gates`, which is retained. */
struct proxy_config {
    struct loop *loop;
    struct worker *worker;
    struct resolver *resolver;
    struct ca *ca;
    struct trust trust;             /* what upstream servers are verified against */
    const struct company *company;  /* may be NULL; changes apply to new connections */
    struct address_range stand_ins; /* where the sandbox's names get their addresses */
    struct gates *gates;
    struct event_sink *events;
    struct proxy_advisor *advisor; /* may be NULL */
};

struct proxy *proxy_new(const struct proxy_config *config);

/* Aborts every connection and drains the worker. NULL is ignored. */
void proxy_free(struct proxy *proxy);

/* May this connect() go ahead? False, and logged, if it can be denied at once. What takes time
 * (hashing, DNS, a verdict on its denial) is decided once the stream has been accepted. */
bool proxy_may_connect(struct proxy *proxy, const struct caller *caller, struct str host,
                       uint16_t port);

/* Both take over the stream. The first is for a connect() that was captured on its way to `host`;
 * the second for a client that knows of the proxy and sends CONNECT or absolute URLs. */
void proxy_accept_captured(struct proxy *proxy, struct stream *stream, const struct caller *caller,
                           struct str host, uint16_t port);
void proxy_accept_explicit(struct proxy *proxy, struct stream *stream, const struct caller *caller);
/* Like the second, for someone who asks in the name of a chain (see proxy/decision.h). The witness
 * and the text of the paths must last until it hears that the connection has ended. */
void proxy_accept_witnessed(struct proxy *proxy, struct stream *stream, struct witness *witness,
                            struct texts chain);

/* Once the workload has ended: is anything that it wrote still being judged, dialled or sent? Run
 * the loop while this holds, for a bounded time, so that its last words arrive and are logged. */
bool proxy_is_delivering(const struct proxy *proxy);

/* Retains `gates` and puts them in force before it returns. Tunnels and requests under way are
 * judged again, and aborted only if they have lost permission. An idle HTTP connection stays open,
 * and its next request gets the new verdict. */
void proxy_set_policy(struct proxy *proxy, struct gates *gates);

/* Likewise for the keys, of which there are none at first. A request under way is aborted if it
 * carries one that is no longer attached or bound. Both are borrowed until the next call.
 * `script_host` runs `sign` functions and middleware (plugins/script.h); -1 if there are none. */
void proxy_set_keys(struct proxy *proxy, const struct keyring *keyring, int script_host);
