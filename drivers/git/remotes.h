/* Git takes the name of a remote that has no URL for a path in the work tree, and a push there
 * runs that repository's hooks. No I/O. */
#pragma once

#include "drivers/git/config.h"

/* As git_config_merge, but no setting is left to name a remote without a URL, unless it did so in
 * `onto`. One that is held back follows in the merge that brings the URL. */
void git_remotes_merge(const struct git_config *before, const struct git_config *after,
                       const struct git_config *onto, const struct git_config_judge *judge,
                       struct buf *out);
