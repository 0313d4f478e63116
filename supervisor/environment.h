/* The variables that every command in a sandbox starts with (docs/run.md). */
#pragma once

#include "drivers/spec.h"

#define CA_FILE SPEC_MATERIAL "/ca.crt"
#define CA_BUNDLE_FILE SPEC_MATERIAL "/ca-bundle.crt"
#define GIT_CONFIG_FILE SPEC_MATERIAL "/gitconfig"

/* A few harmless ones of this process. Both lists end with NULL. */
const char *const *environment_inherit(bool on_image, struct arena *arena);
/* Those, the ones that describe the fence, and then `own`, which is borrowed and may be NULL. */
const char *const *environment_for(const struct spec *spec, const char *const *inherited,
                                   const char *const *own, struct arena *arena);

/* Erases this process's own variables, which can hold keys that are not this sandbox's. */
void environment_wipe(void);

/* The PATH that environment_for would give. */
const char *environment_search_path(const char *const *own);
