/* The names in a folder, in the file system's order. A folder that cannot be read has none. */
#pragma once

#include "base/mem.h"

/* `type` is a DT_*, and may be DT_UNKNOWN. */
typedef void folder_visitor(void *context, const char *name, unsigned type);
/* Visits all but "." and "..", from the start. Takes -1. The descriptor is not duplicated, since
 * closing a duplicate would end an F_NOTIFY watch on it. */
void folder_visit(int folder, folder_visitor *visit, void *context);

/* Those that do not start with a dot, then NULL. */
const char *const *folder_names(struct arena *arena, const char *path);
