/* Tells a repository as `git init` or `git clone` leaves it from one that would make the host's
 * git run a program. */
#pragma once

#include "base/str.h"

/* Is `path` a .git/hooks with only samples, or a .git/config with only harmless settings? `fd`
 * names what is there now, and may be O_PATH. When in doubt, false. */
bool git_control_is_harmless(const char *path, int fd);

/* Accepts only the plain form in which git itself writes the file. */
bool git_config_is_harmless(struct str text);
