/* What the gateway adds to a sandbox's log, and the route that reads it. */
#pragma once

#include "base/event.h"
#include "gateway/gateway.h"

extern const struct feature feature_logs;

/* Logs the event with the source `gateway`; with a NULL id, for every sandbox. Call it after the
 * commit. The change stands whether or not the line can be written. */
void gateway_log(struct gateway *gateway, const char *sandbox_id, const struct event *event);
