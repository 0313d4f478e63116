/* The name and e-mail address that the user's git would commit under in a project, read from its
 * files: starting git would cost as much as the whole sandbox. */
#pragma once

#include "base/mem.h"

/* A system-wide configuration for git inside, which has these and the host's own system file. So
 * the repository's settings, and those made inside, still win. Empty if the user has set neither.
 */
struct str git_identity_config(struct arena *arena, const char *project);
