/* What a policy's `network_overrides` says of a call, whichever rule allows it. Only the gates
 * need it. */
#pragma once

#include "policy/gates.h"
#include "policy/glob_index.h"

extern const struct schema_type overrides_type;

/* Zeroed means none. */
struct overrides {
    struct glob_index denials, tls_skip; /* by host */
};

void overrides_compile(struct glob_store *store, const struct policy_overrides *written,
                       struct overrides *out);

/* May turn the verdict into CONNECT_DENIED, or change its mode. */
void overrides_connect(const struct gates *gates, const struct gate_call *call,
                       struct connect_verdict *verdict);
/* Its own, or a general one. */
const char *overrides_reason(const struct policy_denial *denial);
/* For an address that a name resolved to. */
bool overrides_deny_address(const struct gates *gates, const struct gate_call *call,
                            const struct address *address, bool own);
/* The first entry that denies the request under either reading of its path, or NULL. */
const struct policy_denial *overrides_deny_request(const struct gates *gates,
                                                   const struct gate_call *call, struct str method,
                                                   const struct target *target);
