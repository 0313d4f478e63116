/* What a policy says of a host depends only on the rules that can match that host. Those make a
 * policy of their own, which is quick to check however large the whole is. */
#pragma once

#include "policy/edit.h"

/* Can one host match an endpoint of each? */
bool rules_share_host(const struct policy_rule *a, const struct policy_rule *b);

/* As policy_edit_begin, with only the rules that share a host with `rule`. */
struct policy_edit policy_edit_near(struct arena *arena, const struct policy *base,
                                    const struct policy_rule *rule);
