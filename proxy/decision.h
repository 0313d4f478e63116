/* What was decided about a connection or a request, told to the log and, if it is a refusal, to the
 * client. */
#pragma once

#include "base/buf.h"
#include "base/event.h"
#include "net/http.h"
#include "policy/explain.h"

/* On every refusal. It is taken out of whatever a server sends, so only the proxy can say it. */
#define LAYER_FIELD "X-Ultari-Layer"

struct route;

enum refusal_kind {
    REFUSAL_NONE,
    REFUSAL_POLICY,
    REFUSAL_ADDRESS,
    REFUSAL_AUTHORITY,
    REFUSAL_PROTOCOL,
    REFUSAL_MALFORMED,
    REFUSAL_TOO_LARGE,
    REFUSAL_TOO_SLOW,
    REFUSAL_TARGET,
    REFUSAL_SCHEME,
    REFUSAL_CERTIFICATE,
    REFUSAL_BUSY,
    REFUSAL_BODY_TOO_LARGE,
    REFUSAL_KEY_MISMATCH,
    REFUSAL_KEY_UNAVAILABLE,
    REFUSAL_KEY_IN_BODY,
    REFUSAL_KEY_UNSIGNABLE,
    REFUSAL_KEY_UNINSPECTED,
    REFUSAL_GRAPHQL,
    REFUSAL_JSON_RPC,
    REFUSAL_MCP,
    REFUSAL_MCP_METHOD,
    REFUSAL_MCP_STATELESS_METHOD,
    REFUSAL_MCP_UNKNOWN_REVISION,
    REFUSAL_MCP_REVISION,
    REFUSAL_MCP_PROBE,
    REFUSAL_GIT,
    REFUSAL_MIDDLEWARE_DENIED,
    REFUSAL_MIDDLEWARE_FAILED,
    REFUSAL_MIDDLEWARE_REQUIRED,
    REFUSAL_UPSTREAM, /* a failure rather than a denial */
};

/* Borrows. No part may hold a query string. */
struct decision {
    enum refusal_kind refusal;
    const char *reason;      /* cause and remedy; with REFUSAL_NONE, what `audit` let pass */
    struct str rule;         /* the one that decided, if any */
    struct str method, path; /* if it is about a request */
    const char *protocol;    /* if gate two decided: the endpoint's */
    struct str content;      /* if that was by what it carries: that, in words */
    struct str middleware, reason_code;
    const struct request_verdict *verdict; /* if gate two decided */
    const struct request_content *carried; /* what `content` describes */
};

/* Hears what is decided for a caller that is only asking. No process stands behind such a caller,
 * so it has no pins, and its denials make no drafts. */
struct witness {
    void (*saw)(struct witness *witness, const struct route *route,
                const struct decision *decision);
    void (*ended)(struct witness *witness); /* optional: its connection is gone */
    bool withholds; /* an allowed request that may change things is answered 202, and not sent */
    bool withheld;  /* that has happened */
};

enum layer decision_layer(const struct decision *decision);

/* The answer that a refused client gets. Zeroed means that there is none. */
struct refusal {
    unsigned status;
    enum layer layer; /* LAYER_NONE if nothing was denied, as in an answer of policy.local */
    struct buf rule;
    struct buf body; /* JSON, or else what git-receive-pack would say */
    bool is_git_report;
    const char *allowed_methods; /* with 405; static */
};

void decision_log(const struct route *route, const struct decision *decision);

/* Logs it, and replaces the contents of *refusal. */
void decision_refuse(const struct route *route, const struct decision *decision,
                     struct refusal *refusal);

/* Fills in the head that goes before refusal->body. */
void refusal_head(const struct refusal *refusal, struct http_head *head);
/* `refusal` must be zeroed. */
void refusal_copy(struct refusal *refusal, const struct refusal *from);
void refusal_free(struct refusal *refusal);
