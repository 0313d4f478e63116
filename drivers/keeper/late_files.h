/* Adds files to /etc in a running fence. Nothing can be created in the host's folder, so another is
 * mounted over it that holds the new files and a mount of each name in the old. That takes
 * milliseconds, which is why no fence starts with them. */
#pragma once

#include "drivers/fence/tree.h"

/* On failure /etc is as it was. */
MUST_USE bool late_files_add(struct tree *tree, struct err *err);
