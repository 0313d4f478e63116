/* Profiles from the gateway, for what runs in the CLI. */
#pragma once

#include "cli/command.h"
#include "gateway/client.h"
#include "providers/profile.h"

#define PROFILE_GLOBAL_FLAG \
    { \
        .name = "global", .help = "Use the global profiles, which a workspace's own hide" \
    }

/* Like profiles_resolve in gateway/profiles.h. The profile lives in the api's arena. */
MUST_USE bool profile_fetch(struct api *api, const char *id, bool global, yyjson_val *config,
                            struct profile *out, struct err *err);
/* The same with no config applied. api->reply is left as the gateway sent it. */
MUST_USE bool profile_fetch_unresolved(struct api *api, const char *id, bool global,
                                       struct profile *out, struct err *err);
/* The API's path for one profile or, with NULL, for all. */
const char *profile_path(struct api *api, const char *id, bool global);

/* Lists a script's functions, and what they may reach. */
void profile_print_capabilities(struct arena *arena, const struct profile *profile);
