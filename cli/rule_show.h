/* Chunks of the approval queue, for people. */
#pragma once

#include "base/json.h"

/* Appends whole lines about a chunk of the API, the rule itself among them. All is escaped. */
void rule_show(struct buf *out, yyjson_val *chunk);

/* Says on stderr what a run has left pending, if anything. */
void rule_show_leftovers(struct arena *arena, const char *sandbox);
