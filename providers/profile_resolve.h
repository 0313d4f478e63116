/* From a profile's file to the profile of one provider. */
#pragma once

#include "plugins/script.h"
#include "providers/profile.h"

/* Runs the parts of a script that have no capabilities and see no secret, so that their results can
 * be kept. It starts a host when it first needs one. */
struct profile_evaluator {
    int host;
    /* Optional. `key` stands for the script, the function and its argument. */
    bool (*recall)(void *store, struct arena *arena, struct str key, struct str *result);
    void (*keep)(void *store, struct str key, struct str result);
    void *store;
};

void profile_evaluator_close(struct profile_evaluator *evaluator);
/* Declares one; any further arguments are its optional members. */
#define PROFILE_EVALUATOR(name, ...) \
    CLEANUP(profile_evaluator_close) struct profile_evaluator name = {.host = -1, __VA_ARGS__}

/* Reads Lua if `file` ends in ".lua", else YAML or JSON. */
MUST_USE bool profile_read(struct arena *arena, struct profile_evaluator *evaluator,
                           const char *file, struct str text, struct profile *out, struct err *err);

/* Applies a provider's `config`, an object of text or NULL: runs `configure` and `placeholder`,
 * moves the endpoints to `base_url`, and fills in {{config.KEY}} in files and variables. */
MUST_USE bool profile_resolve(struct arena *arena, struct profile_evaluator *evaluator,
                              const struct profile *profile, yyjson_val *config,
                              struct profile *out, struct err *err);
