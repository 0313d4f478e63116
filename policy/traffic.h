/* What a sandbox's log says that the policy decided, each thing once, and what a policy would say
 * to it. Memory grows with the distinct requests, not with the lines. */
#pragma once

#include "base/event.h"
#include "base/map.h"
#include "policy/gates.h"

/* One chain of executables, at one host and port. */
struct traffic_call {
    struct texts chain;
    struct host host;
    uint16_t port;
    bool has_address;
    struct address address; /* the last that the host resolved to */
    bool inspected;         /* its requests were judged, and so logged */
    bool has_requests;
    bool guessed; /* the line had no caller, and several had connected there */
};

struct traffic_item {
    const struct traffic_call *call;
    struct str method, path; /* empty for the connection itself */
    bool secure;
    enum event_action action;
    bool by_provider; /* a provider's rule decided */
    uint64_t count;
};

struct traffic {
    struct arena arena;
    const struct traffic_item **items; /* by first appearance */
    size_t count;
    uint64_t unattributed;         /* requests whose caller the log does not have */
    bool incomplete;               /* it has lost allowed lines to rotation or a slow disk */
    struct map calls, sites, seen; /* private, like the next */
    struct buf key;
};

/* Reads the log in a sandbox's folder. Starts from zeroed; free it even if this fails. */
MUST_USE bool traffic_read(struct traffic *traffic, const char *folder, struct err *err);
void traffic_free(struct traffic *traffic);
#define AUTO_TRAFFIC CLEANUP(traffic_free)

/* "GET https://h/path", or "CONNECT h:443". Nothing is escaped. */
const char *traffic_describe(struct arena *arena, const struct traffic_item *item);

struct traffic_verdict {
    enum event_action action;
    const char
        *doubt; /* if not NULL, it depends on something that no log has; `action` is a guess */
    struct connect_verdict connection;
    struct request_verdict request; /* zeroed unless gate two was asked */
    const struct policy_rule *rule; /* that decided, or NULL */
};

/* Borrows the gates. The rest is private. */
struct traffic_judge {
    const struct gates *gates;
    struct target_space *space;
    ARRAY_OF(struct policy_endpoint *const) queried;
};
struct traffic_judge traffic_judge_for(struct arena *arena, const struct gates *gates);

/* `why`, if not NULL, receives the reason for a denial or an audit. */
struct traffic_verdict traffic_ask(const struct traffic_judge *judge,
                                   const struct traffic_item *item, struct err *why);

/* Does the endpoint speak of the call's host and port? */
bool traffic_governed_by(const struct traffic_call *call, const struct policy_endpoint *endpoint);
