/* The paths that a repository tracks, from its index. */
#pragma once

#include "base/map.h"
#include "base/mem.h"

/* Adds each path after `prefix`, and each folder on its way with a closing slash. A damaged
 * index adds none. The keys live in the arena. */
void git_index_read(struct str text, struct str prefix, struct arena *arena, struct map *tracked);
