/* What `run --review` needs beyond cli/review/held.h. */
#pragma once

#include "cli/review/held.h"

/* Once the sandbox has ended: lists its changes, and says how to review them. */
void review_conclude(struct held *run);
