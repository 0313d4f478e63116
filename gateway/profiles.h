/* Stored and built-in profiles, and their routes. */
#pragma once

#include "gateway/gateway.h"
#include "providers/profile.h"

extern const struct feature feature_profiles;

/* The profile of a provider of this type with this `config` (an object of text, or NULL), as
 * profile_resolve gives it. A workspace profile, unless `global`, hides a global one, and that a
 * built-in one. Lua runs only the first time that a script meets a config; after that this is a
 * look-up and a parse. A failure is the caller's fault, as a rule: answer 400. */
MUST_USE bool profiles_resolve(struct gateway *gateway, struct arena *arena, const char *id,
                               bool global, yyjson_val *config, struct profile *out,
                               struct err *err);

/* In the caller's transaction: checks and stores `file`, a {file, text}, and tells nobody. */
MUST_USE bool profiles_stage(struct request *request, const char *id, yyjson_val *file,
                             bool global);
