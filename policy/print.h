/* A policy in its one canonical form, which loads as an equal policy. Comments, anchors, obsolete
 * keys and most defaults are gone from it; the order of rules and lists is kept. */
#pragma once

#include "policy/policy.h"

/* Adds the policy's members to the object `out`. */
void policy_json(const struct policy *policy, struct json out);
/* Whole lines of printable ASCII, ending in NUL. */
struct str policy_yaml(const struct policy *policy, struct arena *arena);

/* SHA-256 of the canonical form as compact JSON, in hexadecimal. */
struct policy_hash {
    char text[65];
};
struct policy_hash policy_hash(const struct policy *policy);
/* The same for many policies that differ only in their last rule, at the cost of that rule. *shared
 * is NULL for the first of them, and is the caller's to free(). */
struct policy_hasher;
struct policy_hash policy_hash_variant(const struct policy *policy, struct policy_hasher **shared);
/* How many of its digits people are shown. */
enum { POLICY_HASH_SHOWN = 12 };

/* Do two objects of this type, such as policy_endpoint_type, have the same canonical form? */
bool policy_parts_equal(const struct schema_type *type, const void *a, const void *b);
/* Has it a middleware of the same canonical form, under any key? */
bool policy_has_middleware(const struct policy *policy, const struct policy_middleware *wanted);
