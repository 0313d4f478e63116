/* The operations of `policy update`, as people type them. docs/live-policy.md has the grammar. */
#pragma once

#include "policy/edit.h"

/* Each list ends with NULL or is NULL. They are applied in this order. */
struct policy_update {
    const char *const *remove_presets; /* names */
    const char *const *add_endpoints, *const *remove_endpoints, *const *remove_rules;
    const char *const *add_allows, *const *add_denies;
    const char *const *add_presets; /* the text of each */

    const char *const *binaries;
    bool any_binary;
    const char *rule_name, *endpoint_path; /* NULL if not given */
};

/* Of operations and binaries together. */
enum { POLICY_UPDATE_MAX = 1000 };

MUST_USE bool policy_edit_update(struct policy_edit *edit, const struct policy_update *update,
                                 struct err *err);
