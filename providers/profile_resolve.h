/* From a profile's file to the profile of one provider. */
#pragma once

#include "plugins/script.h"
#include "providers/profile.h"

/* Runs the parts of a script that have no capabilities and see no secret, so that their results can
 * be kept. Start with {.host = -1}, and close `host` afterwards. */
struct profile_evaluator {
    int host;
    /* Optional. `key` stands for the script, the function and its argument. */
    bool (*recall)(void *store, struct arena *arena, struct str key, struct str *result);
    void (*keep)(void *store, struct str key, struct str result);
    void *store;
};

/* Reads Lua if `file` ends in ".lua", else YAML or JSON. */
MUST_USE bool profile_read(struct arena *arena, struct profile_evaluator *evaluator,
                           const char *file, struct str text, struct profile *out, struct err *err);

/* Applies a provider's `config`, an object of text or NULL: runs `configure` and `placeholder`,
 * moves the endpoints to `base_url`, and fills in {{config.KEY}} in files and variables. */
MUST_USE bool profile_resolve(struct arena *arena, struct profile_evaluator *evaluator,
                              const struct profile *profile, yyjson_val *config,
                              struct profile *out, struct err *err);
