/* Proofs about policies that are given as text. */
#pragma once

#include "policy/prove/prove.h"
#include "tests/unit/policy_support.h"

/* A rule for a flow map of network_policies. */
#define RULE(key, binary, endpoints) \
    key ": {binaries: [{path: '" binary "'}], endpoints: [" endpoints "]},"
#define NETWORK(rules) "network_policies: {" rules "}"

/* The caller gets one reference. Fails the test unless it loads. */
const struct policy *compared(const char *text);

/* The result's name, then ": " and the counterexample or the reason's code. It lasts until the
 * next call. */
const char *proved(const char *candidate, const char *boundary);
