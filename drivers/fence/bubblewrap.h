/* Chooses the bubblewrap to run: the host's, which its distribution keeps patched, or failing that
 * the static one that is installed with Ultari. */
#pragma once

#include "base/err.h"

/* NULL if there is neither. Starts no process. */
const char *bwrap_find(struct err *err);

/* Replaces *path, which may be NULL, by a name that lasts when this process mounts over /tmp or
 * becomes another user: Ultari may have been unpacked there, or in root's home. */
MUST_USE bool bwrap_hold(const char **path, struct err *err);
