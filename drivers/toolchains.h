/* The toolchains that a user has installed under the home: which of their folders hold programs and
 * libraries, and what they need to run from another home (docs/laptop.md). Only names on the search
 * path and in a fixed table are looked at, and no tree is walked. */
#pragma once

#include "drivers/programs.h"

/* Adds those on programs->search_path, and the Python of the work directory's own .venv. */
void toolchains_find(struct programs *programs);
/* Afterwards: adds the installation that a program belongs to, given its real path. */
void toolchains_add_owner(struct programs *programs, const char *real);
/* Last: passes on the variables that name what has been added. */
void toolchains_pass_variables(struct programs *programs);
