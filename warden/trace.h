/* For --trace-files: tells the supervisor each path that the workload uses, once, and lets the call
 * go on. It decides nothing, and a workload can mislead it. */
#pragma once

#include "base/channel.h"
#include "base/filter.h"
#include "warden/call.h"

/* Makes the calls that take a path notifications, unless a rule before says otherwise. */
void trace_add_rules(struct filter *filter);

/* False, and unanswered, if it is not one of those calls. */
bool trace_call(struct channel *supervisor, const struct call *call);
