/* How attached providers and a sandbox's own policy make its effective policy. */
#pragma once

#include "policy/edit.h"
#include "providers/keyring.h"

/* Appends a rule for each that has endpoints. Only their names and profiles are read. */
void compose_rules(struct policy_edit *edit, const struct keyring_source *providers, size_t count);

/* Can a sandbox run under `own` with these? The whole must load and be enforceable, each
 * credential_binding must name one that has no endpoints, each endpoint that signs must have AWS
 * keys bound to it, and no host and port that a key is bound to may be reached uninspected. */
MUST_USE bool compose_check(const struct policy *own, const struct keyring_source *providers,
                            size_t count, struct err *err);
