/* Chunks of the approval queue, for people. */
#pragma once

#include "base/json.h"

/* Appends whole lines about a chunk of the API, the rule itself among them. All is escaped. */
void rule_show(struct buf *out, yyjson_val *chunk);
/* Its parts: what it allows, its findings and notes, why it cannot be approved, and the rule. */
void rule_show_reach(struct buf *out, yyjson_val *chunk);
void rule_show_risk(struct buf *out, yyjson_val *chunk);
void rule_show_obstacle(struct buf *out, yyjson_val *chunk);
void rule_show_yaml(struct buf *out, yyjson_val *chunk);

/* Of a sandbox of the API. If it was a run and has ended, an approval there reaches no later one:
 * gives a sentence that says how to keep it. Else NULL. */
const char *rule_show_keeping(struct arena *arena, yyjson_val *sandbox);
/* Says on stderr what a run has left pending, and how to keep what a person approved. */
void rule_show_leftovers(struct arena *arena, const char *sandbox);
