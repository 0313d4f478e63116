/* The settings that a driver is given, as the gateway tells them. */
#pragma once

#include "base/settings.h"
#include "gateway/client.h"

/* An object of each setting that has a value, as in a ticket. */
struct settings launch_read_settings(struct arena *arena, yyjson_val *values);
/* The global ones, from the gateway. */
MUST_USE bool launch_fetch_settings(struct api *api, struct settings *out, struct err *err);
