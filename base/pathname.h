/* The parts of a path, by its text alone: nothing here looks at a file or follows a link. */
#pragma once

#include "base/mem.h"

/* All before the last slash, so empty for "/name". With no slash, the whole path. */
static inline struct str pathname_folder(struct str path)
{
    return str_head(path, str_find_last(path, '/'));
}

/* All after the last slash. With no slash, the whole path. */
static inline struct str pathname_last(struct str path)
{
    size_t slash = str_find_last(path, '/');
    return slash < path.len ? str_skip(path, slash + 1) : path;
}

/* An absolute path with no empty, "." or ".." part. The parent of / is /. */
const char *pathname_tidy(struct arena *arena, struct str path);
