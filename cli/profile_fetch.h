/* A profile from the gateway, for the functions that run in the CLI. */
#pragma once

#include "gateway/client.h"
#include "providers/profile.h"

/* Like profiles_resolve in gateway/profiles.h. The profile lives in the api's arena. */
MUST_USE bool profile_fetch(struct api *api, const char *id, bool global, yyjson_val *config,
                            struct profile *out, struct err *err);
