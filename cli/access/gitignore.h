/* Leaves out of an upload what git would ignore (gitignore(5)). git itself is not run, as the
 * repository's configuration could have it execute anything. */
#pragma once

#include "base/archive.h"

struct gitignore;

/* For the folder `top`, a real path: the rules of the repository above it apply too. */
struct gitignore *gitignore_new(const char *top);
struct archive_filter *gitignore_filter(struct gitignore *ignore);
/* Says on stderr what was left out, if anything, and frees it. Takes NULL. */
void gitignore_finish(struct gitignore *ignore);
