/* The paths that a repository tracks, from its index (gitformat-index(5), versions 2 to 4). */
#pragma once

#include "base/map.h"
#include "base/mem.h"

/* Adds each path after `prefix`, and each folder on its way with a closing slash. Stops at the
 * first entry that makes no sense. The keys live in the arena. */
void git_index_read(struct str index, struct str prefix, struct arena *arena, struct map *tracked);
