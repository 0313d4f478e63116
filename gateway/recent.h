/* The last few policies that the gateway has read, by their text. One change, or one burst of
 * denials, needs the same policy many times. They are forgotten soon after the last use. */
#pragma once

#include "gateway/gateway.h"
#include "policy/print.h"

extern const struct feature feature_recent;

/* As policy_parse_effective, for a text that the gateway has saved or composed, and so has checked.
 * The policy has no file name. */
MUST_USE bool recent_parse(struct str text, const struct policy **out, struct err *err);

/* Spares it the work for a policy that policy_edit_finish made, and its canonical text. */
void recent_add(struct str text, const struct policy *policy);

/* As policy_hash, of any policy. */
struct policy_hash recent_hash(const struct policy *policy);
/* As policy_hash_variant. All but the variant's last rule must follow from `origin` alone. */
struct policy_hash recent_hash_variant(const struct policy *origin, const struct policy *variant);
