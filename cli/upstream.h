/* The company proxy and its CAs, for the requests that a command makes itself. */
#pragma once

#include "base/settings.h"

/* For http_client_take_settings. Asks the gateway once. */
MUST_USE bool upstream_settings(void *unused, struct arena *arena, struct settings *out,
                                struct err *err);
