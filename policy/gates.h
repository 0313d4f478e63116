/* The network decisions. A policy is compiled once; after that a decision is a pure
 * function that allocates nothing, and whose cost does not grow with the policy.
 *
 *     gate_connect   who is calling which host and port
 *     gate_address   each address that the host resolved to
 *     gate_request   each HTTP request, if gate_connect said GATE_INSPECT
 *     gate_content   the same, once what it carries has been parsed
 *
 * Nothing is remembered between calls, so to judge an open connection under a new
 * policy, just ask again. Verdicts point into the policy and are valid as long as
 * the gates that gave them. */
#pragma once

#include "policy/content.h"
#include "policy/host.h"
#include "policy/policy.h"
#include "policy/target.h"

enum { GATE_CHAIN_MAX = 64 };

struct gates;

/* A binary entry that also stands for another file: a symlink's real path. */
struct gates_alias {
    struct str listed, target;
};

/* Gives the caller one reference. Retains the policy and copies the aliases. */
struct gates *gates_compile(const struct policy *policy, const struct gates_alias *aliases,
                            size_t alias_count);

/* What decides beside the policy. */
struct gates_conditions {
    const struct gates_alias *aliases;
    size_t alias_count;
    uint64_t now;              /* seconds since the epoch: rules that have expired are left out */
    struct str trusted_ranges; /* the setting: private addresses that any rule may reach */
};

struct gates *gates_compile_under(const struct policy *policy,
                                  const struct gates_conditions *conditions);
/* When the next of their rules expires, and they must be compiled again; 0 for never. */
uint64_t gates_expiry(const struct gates *gates);

/* Not thread-safe. Releasing NULL does nothing. */
struct gates *gates_retain(struct gates *gates);
void gates_release(struct gates *gates);
const struct policy *gates_policy(const struct gates *gates);

static inline void gates_cleanup(struct gates **gates)
{
    gates_release(*gates);
}
#define AUTO_GATES CLEANUP(gates_cleanup)

struct gate_call {
    /* The caller's executable, then its ancestors'. Those past GATE_CHAIN_MAX and
     * empty ones match nothing. */
    const struct str *chain;
    size_t chain_length;
    const struct host *host;
    uint16_t port;
};

/* ---- Gate one ---- */

enum connect_reason {
    CONNECT_ALLOWED,
    CONNECT_NO_HOST,   /* no rule lists the host */
    CONNECT_NO_PORT,   /* some do, but with other ports */
    CONNECT_NO_BINARY, /* some list host and port, but for other binaries */
    CONNECT_DENIED,    /* network_overrides forbids it, so no rule would help */
};

enum gate_mode {
    GATE_RAW,       /* `tls: skip` or `protocol: tcp`: relay the bytes */
    GATE_TERMINATE, /* end TLS, check HTTP's authority and target; relay what is not HTTP */
    GATE_INSPECT,   /* the same, but only HTTP, and each request goes to gate_request */
};

struct connect_verdict {
    enum connect_reason reason;
    /* If allowed, the matching rule with the smallest key. If not, the nearest miss,
     * which decided nothing; NULL for CONNECT_NO_HOST. */
    const struct policy_rule *rule;
    const struct policy_endpoint *endpoint;
    const struct policy_denial *denial; /* for CONNECT_DENIED, which has no rule */

    /* The rest is set only if allowed. */
    enum gate_mode mode;
    uint64_t matched; /* bit N: chain[N] matched a rule, so pin its hash */
    /* Do not resolve the name: dial the host's loopback, 127.0.0.1 or ::1. */
    bool door;
    bool reaches_private, reaches_control_ports; /* for gate_address, like the next */
    struct address_ranges trusted;
    const struct gates *overridden_by; /* if their policy has network_overrides */
};

struct connect_verdict gate_connect(const struct gates *gates, const struct gate_call *call);

/* ---- The address check ---- */

enum reach_reason {
    REACH_ALLOWED,
    REACH_CLOSED,       /* its class is never reachable */
    REACH_PRIVATE,      /* the rule reaches public addresses only */
    REACH_NOT_LISTED,   /* outside allowed_ips */
    REACH_BAD_RANGE,    /* allowed_ips has an unusable entry */
    REACH_CONTROL_PORT, /* etcd, the Kubernetes API or the kubelet */
    REACH_DOOR_SHUT,    /* a name for the host's loopback, without a hand-written rule */
    REACH_DENIED,       /* network_overrides forbids the address */
};

struct reach_verdict {
    enum reach_reason reason;
    enum address_class class;
    struct address address;
};

/* The part of the check that needs no address: ask before resolving the name. */
struct reach_verdict gate_destination(const struct gate_call *call,
                                      const struct connect_verdict *allowed);

/* The whole check. Ask for every resolved address, or for the literal or the door's
 * loopback, and refuse the connection if any fails. `own` says that the address is
 * one of the host's, which makes it private. */
struct reach_verdict gate_address(const struct gate_call *call,
                                  const struct connect_verdict *allowed,
                                  const struct address *address, bool own);

/* ---- Gate two ---- */

enum request_reason {
    REQUEST_ALLOWED,
    REQUEST_NOT_ALLOWED,   /* no allow rule matches */
    REQUEST_DENY_RULE,     /* `matcher` forbids it */
    REQUEST_NO_SELECTOR,   /* no endpoint's `path` covers it */
    REQUEST_NO_CONNECTION, /* gate one does not allow the call */
    REQUEST_UNSUPPORTED,   /* it is not of the selected endpoint's protocol, or too large */
    REQUEST_BAD_REVISION,  /* no endpoint for its path lists its MCP revision */
};

struct request_verdict {
    enum request_reason reason;
    /* Forward it. With a reason other than REQUEST_ALLOWED, the endpoint says
     * `enforcement: audit`: log it as AUDIT. */
    bool pass;
    /* It is a git push whose refs are limited: `pass` counts only once gate_content has passed each
     * of its updates. */
    bool limits_refs;
    /* It is about a WebSocket whose text must be read as GraphQL: the selected endpoint has such
     * rules, or another that covers the path has such deny rules. */
    bool limits_operations;
    bool by_decoded_path; /* target.path would do, but target.decoded does not */
    /* The rule that allowed or forbade it, else the selected endpoint's, else gate
     * one's. NULL only for REQUEST_NO_CONNECTION. */
    const struct policy_rule *rule;
    const struct policy_matcher *matcher;   /* NULL if none decided, or `access` did */
    const struct policy_denial *denial;     /* if network_overrides gave REQUEST_DENY_RULE */
    const struct policy_endpoint *selected; /* supplies protocol and options; may be NULL */
    /* REST rules judged it, but a server could take its path for that of this narrower endpoint,
     * which would have read its body. `pass` counts only if it carries nothing. */
    const struct policy_endpoint *sidesteps;
    bool sidesteps_socket; /* likewise for a WebSocket endpoint, so it must not be an upgrade */
};

/* Under GATE_RAW and GATE_TERMINATE every request is allowed. If the selected endpoint's protocol
 * is not REST, the answer is REQUEST_UNSUPPORTED: parse by that protocol and ask gate_content. */
struct request_verdict gate_request(const struct gates *gates, const struct gate_call *call,
                                    struct str method, const struct target *target);

/* Only allow rules of the selected endpoint's protocol count; its deny rules and REST's both do.
 * Ask for each member of a batch. A text message comes with its upgrade's method and target. */
struct request_verdict gate_content(const struct gates *gates, const struct gate_call *call,
                                    struct str method, const struct target *target,
                                    const struct request_content *content);

/* Of two verdicts on one request, of which `than` passes: is the first the one that counts? */
bool request_verdict_is_worse(const struct request_verdict *verdict,
                              const struct request_verdict *than);

/* ---- Denials in words ----
 * Each fills `why` with the cause and, where there is one, the remedy. They quote
 * the workload's paths and method as they are: escape them for where they go. */

void gate_connect_why(const struct gate_call *call, const struct connect_verdict *verdict,
                      struct err *why);
void gate_reach_why(const struct gate_call *call, const struct reach_verdict *verdict,
                    struct err *why);
/* "POST /x not permitted by policy", "POST /x blocked by deny rule", ... */
void gate_request_why(struct str method, const struct target *target,
                      const struct request_verdict *verdict, struct err *why);
