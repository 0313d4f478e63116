/* The gateway's link to the supervisor of each running sandbox. It keeps the stored phase true,
 * and pushes the configuration on attaching and on each gateway_reconfigure. Other features hear
 * of it through `configured` and `phase_changed` in their struct feature. */
#pragma once

#include "gateway/gateway.h"

/* Is the sandbox running, or being launched? If so, it will answer a change of configuration or
 * change its phase. */
bool link_exists(const char *sandbox_id);
