/* What a reviewer should know about one proposed rule. The findings come from the exact difference
 * between the effective policies without and with it. The work is bounded, whatever the rule. */
#pragma once

#include "policy/policy.h"

enum { RISK_FINDINGS_MAX = 256 }; /* a rule that has more is RISK_UNAVAILABLE */

enum risk_category {
    RISK_LINK_LOCAL_REACH,
    RISK_L7_BYPASS_CREDENTIALED,
    RISK_CREDENTIAL_REACH_EXPANSION,
    RISK_CAPABILITY_EXPANSION,
};

/* All text here may come from the workload: escape it for where it goes. */
struct risk_finding {
    enum risk_category category;
    const char *binary, *host; /* examples, where the rule has globs */
    uint16_t port;
    const char *method;  /* "" unless RISK_CAPABILITY_EXPANSION */
    const char *summary; /* "capability_expansion: PUT on h:443 via /usr/bin/curl" */
    const char *request; /* what becomes possible: "PUT h:443/docs/a" */
};

struct risk_note {
    /* internal_address, wildcard_host, internal_allowed_ips, hostless_allowed_ips, ephemeral_port,
     * service_port or uninspected_credentials */
    const char *name;
    const char *text; /* a sentence */
};

enum risk_outcome {
    RISK_UNAVAILABLE, /* it could not be analysed, and must not be approved */
    RISK_COVERED,     /* it allows nothing new, and has no findings */
    RISK_WIDENS,
};

struct risk {
    enum risk_outcome outcome;
    ARRAY_OF(struct risk_finding) findings;
    ARRAY_OF(struct risk_note) notes;
    /* "prover: no new findings"; "prover: N new findings" and an indented summary a line; or
     * "validation unavailable". */
    const char *validation_result;
    const char *reason; /* why it is RISK_UNAVAILABLE, with the remedy; else "" */
};

struct risk_question {
    const struct policy *before, *after; /* effective and loaded; see policy/edit.h */
    const struct policy_rule *rule;      /* as proposed, read by policy_rule_type */
    struct texts credentialed;           /* the host patterns that a key is bound to, on any port */
};

/* The result lives in the arena and borrows nothing. */
struct risk risk_check(struct arena *arena, const struct risk_question *question);

/* The hosts of the providers' rules and of endpoints with a credential_binding; "**" for one that
 * has no host. The array lives in the arena and borrows the text. */
struct texts risk_credentialed_hosts(struct arena *arena, const struct policy *effective);

/* "link_local_reach", ... */
const char *risk_category_name(enum risk_category category);
