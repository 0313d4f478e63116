/* One request put as a question, the proxy's answer to it, and what came close to deciding it.
 * proxy/judge.h gives the answer. */
#pragma once

#include "policy/gates.h"

/* Where a refusal comes from. LAYER_UPSTREAM is no denial: the server could not be used. */
enum layer {
    LAYER_NONE,
    LAYER_CONNECTION,
    LAYER_ADDRESS,
    LAYER_REQUEST,
    LAYER_CREDENTIAL,
    LAYER_UPSTREAM,
    LAYERS
};
enum verdict { VERDICT_DENY, VERDICT_ALLOW, VERDICT_AUDIT, VERDICTS };

/* Both end with NULL. LAYER_NONE has "". */
extern const char *const layer_names[], *const verdict_names[];

/* Borrows. Only `binary` and `url` are needed. */
struct question {
    struct str binary;    /* the real path of the caller's executable */
    struct texts parents; /* those of its ancestors, nearest first */
    struct str method;    /* if empty: GET, or POST with a body */
    /* http, https, ws or wss; https if it has no scheme. Any other is a connection that does not
     * speak HTTP, such as tcp://db.example:5432. */
    struct str url;
    struct texts headers; /* each "Name: value" */
    struct str body;
    struct str credential; /* the variable of a provider whose key the request carries */
    struct str address;    /* what the host resolves to; if empty, that is left unjudged */
};

/* A question, taken apart and checked. */
struct aim {
    enum { AIM_HTTP, AIM_WEBSOCKET, AIM_BYTES } kind;
    bool secure;
    struct host host;
    uint16_t port;
    struct str method, target; /* the path and query; both are empty for AIM_BYTES */
    struct texts chain;        /* the binary, then its parents */
    bool has_address;
    struct address address;
};

MUST_USE bool question_aim(struct arena *arena, const struct question *question, struct aim *out,
                           struct err *err);
/* The host, with the port unless it is the scheme's own. */
const char *aim_authority(struct arena *arena, const struct aim *aim);
/* "POST https://pypi.org/legacy/" */
const char *aim_text(struct arena *arena, const struct aim *aim);

/* Its pointers are into the policy that was asked; the rest lives in an arena. */
struct answer {
    struct aim aim;
    enum verdict verdict;
    enum layer layer;   /* that refused it, or would have but for `audit` */
    const char *reason; /* as the client is told it; never NULL */
    /* What decided. No rule does for a connection that none allows. */
    const struct policy_rule *rule;
    const struct policy_endpoint *endpoint;
    const struct policy_matcher *matcher; /* NULL if no allow or deny rule did */
    const struct policy_denial *denial;   /* of network_overrides, in place of all three */
    enum request_reason request;          /* what gate two said, if it was asked */
    struct str method;                    /* that it was judged by, which an override can change */
    bool raw;                             /* the endpoint has its bytes relayed unread */
    bool has_middleware;                  /* which was not run, and may yet refuse */
    /* Of a JSON-RPC or MCP call that was judged. */
    struct str rpc_method, tool;
    enum mcp_revision revision;
};

/* The key of the rule that decided, or "network_overrides"; else NULL. */
const char *answer_rule(const struct answer *answer);

struct near_miss {
    const struct policy_rule *rule;
    const struct policy_endpoint *endpoint;
    const char *failed; /* host, port, binary, expiry, method, path, query or content */
    const char *text;   /* "lists this host but not /usr/bin/git" */
};

struct near_misses {
    const struct near_miss *items;
    size_t count;
};

/* Does the rule name the caller or one of its ancestors, itself or by a link to it? */
bool rule_lists_caller(const struct policy_rule *rule, struct texts chain,
                       const struct gates_conditions *conditions);

/* The rules that fail to allow a request by one thing, nearest first, each once. `conditions` are
 * those that the gates were compiled under. */
struct near_misses explain_near_misses(struct arena *arena, const struct policy *policy,
                                       const struct gates_conditions *conditions,
                                       const struct answer *answer);
