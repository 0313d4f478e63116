/* Stored settings, and their routes. */
#pragma once

#include "base/settings.h"
#include "gateway/gateway.h"

extern const struct feature feature_settings;

/* The values in force for a sandbox: global ones beat its own. With NULL, the global ones. */
MUST_USE bool settings_load(struct db *db, struct arena *arena, const char *sandbox_id,
                            struct settings *out, struct err *err);
