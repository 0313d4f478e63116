/* The least policy under which a sandbox's logged traffic would pass. */
#pragma once

#include "policy/edit.h"
#include "policy/traffic.h"

struct suggest_request {
    const struct traffic *traffic;
    const struct gates *gates; /* of the sandbox's policy, whose limits and options are kept */
    const struct gates_conditions *conditions;
    bool with_denied;
};

/* The result has the sandbox's other sections and one rule for each executable. What providers
 * allowed is left to them. *left_out counts the logged denials that it would not let through. */
struct policy_edit suggest_policy(struct arena *arena, const struct suggest_request *request,
                                  uint64_t *left_out);

enum { SUGGEST_PATHS_MAX = 64 };

/* At most SUGGEST_PATHS_MAX globs that cover all these: themselves, if they are few enough. Each
 * starts with '/'. */
struct texts suggest_cover_paths(struct arena *arena, const struct str *globs, size_t count);
