/* What can be said of a proposed rule by looking at it alone. Nothing outside policy/ needs it. */
#pragma once

#include "policy/risk.h"

/* Fills in risk->notes. */
void risk_add_notes(struct arena *arena, const struct policy_rule *rule, struct risk *risk);

/* Does it hold a link-local address, or is it all a metadata service's? */
bool range_is_link_local(const struct address_range *range);
