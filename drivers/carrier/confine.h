/* System-call filters for the host's processes that read what the far end of a carrier sends. */
#pragma once

#include "base/err.h"
#include "base/filter.h"

/* For an outer bridge: no file, no process, and no socket but TCP. Its network must be loopback. */
MUST_USE bool confine_bridge(struct err *err);

/* Leaves these, and what any program needs to use its memory and descriptors. */
MUST_USE bool confine_to_calls(const uint32_t *calls, size_t call_count,
                               const struct filter_rule *rules, size_t rule_count, struct err *err);
/* Leaves all but these. */
MUST_USE bool confine_from_calls(const uint32_t *calls, size_t count, struct err *err);
