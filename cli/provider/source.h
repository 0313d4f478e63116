/* Where a provider's values come from: the command line, or what this user already has. Errors
 * quote no value, and no word that might be one. */
#pragma once

#include "cli/command.h"
#include "gateway/client.h"
#include "providers/profile.h"

/* Keeps this process out of core dumps and debuggers. Call it before reading a secret. */
void source_guard(void);

/* Adds each KEY=VALUE of a flag to `out`. */
MUST_USE bool source_pairs(struct args *args, const char *flag, struct json out, struct err *err);
/* Adds a secret without the blanks around it. */
MUST_USE bool source_add_secret(struct json out, const char *key, struct str value,
                                struct err *err);
/* Adds each --credential KEY=VALUE, and for a bare KEY that variable's value. */
MUST_USE bool source_given(struct args *args, const struct profile *profile, struct json out,
                           struct err *err);

/* Adds the profile's variables that are set, and what its `discover` function finds. Finding
 * nothing is a failure, unless there is nothing to look for. */
MUST_USE bool source_discover(struct arena *arena, const struct profile *profile,
                              yyjson_val *config, struct json out, struct err *err);

/* Adds "config" and, found as above, "credentials" to the body that creates a provider. A variable
 * that points the user's own clients at another address is where the key belongs, so it becomes
 * base_url unless `config` has one. */
MUST_USE bool source_existing(struct api *api, const char *type, bool global, struct json config,
                              struct json body, struct err *err);
