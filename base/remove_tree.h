/* Removes a folder that a workload has filled. */
#pragma once

#include "base/err.h"

#include <stdatomic.h>

/* Follows no link and enters no mount. Takes any depth and any modes, with three descriptors and in
 * time linear in the entries. An absent folder is a success. Blocks until it is done or *cancel is
 * set; what is left then can be removed by another call. `cancel` may be NULL. */
MUST_USE bool remove_tree(int parent, const char *name, const atomic_bool *cancel, struct err *err);
