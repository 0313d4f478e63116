/* Finds the registries that the user's package clients are set up with, for the built-in presets.
 *
 * Only the user's variables and the user's and the system's files count, never a project's, and
 * never one that the workload can write: it would choose its own hosts for the next run. Of a file,
 * only the settings that name registries are taken, and of a URL never its user, password or query.
 */
#pragma once

#include "policy/preset.h"

struct mirrors {
    /* Its notes and `needs` are added to, and its writable paths are distrusted. */
    struct policy_edit *edit;
    const char **shared; /* other folders to distrust; ends with NULL or is NULL */
    bool running;        /* the sandbox has started, so its clients cannot be told */
};

/* Distrusts the current directory, and `workdir` unless it is NULL. */
struct mirrors mirrors_from_here(struct policy_edit *edit, const char *workdir);

/* Adds them to a built-in preset. Fails if the preset is left with no endpoint. */
MUST_USE bool mirrors_add(const struct mirrors *mirrors, struct preset *preset, struct err *err);
