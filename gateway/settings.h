/* Stored settings, and their routes. */
#pragma once

#include "base/settings.h"
#include "gateway/gateway.h"

extern const struct feature feature_settings;

/* The values in force for a sandbox: global ones beat its own. With NULL, the global ones. */
MUST_USE bool settings_load(struct db *db, struct arena *arena, const char *sandbox_id,
                            struct settings *out, struct err *err);
/* Those of the company proxy, with its password, for a command that makes requests of its own. */
MUST_USE bool settings_add_upstream(struct db *db, struct arena *arena, struct json object,
                                    struct err *err);
/* Stores a canonical value where there is none, and tells nobody: for a new sandbox. */
MUST_USE bool settings_insert(struct db *db, const char *sandbox_id, enum setting setting,
                              const char *value, struct err *err);
/* In the caller's transaction: checks and sets a global value, and tells nobody. */
MUST_USE bool settings_stage(struct request *request, const char *key, const char *typed);
