/* Finds the globs that match a text without trying them all. Each glob is filed under its
 * literal ends, so a search costs one lookup for each distinct shape of those ends. */
#pragma once

#include "base/map.h"
#include "policy/glob.h"

/* The memory behind any number of indexes. Zeroed means ready. */
struct glob_store {
    struct arena arena;
    struct map buckets;
};

/* Zeroed means empty. It must not move once it has entries. */
struct glob_index {
    struct glob_entry *unfiled; /* the first few, which are quicker to try than to look up */
    struct glob_shape *shapes;
    size_t count;
};

/* Borrows the glob. */
void glob_index_add(struct glob_store *store, struct glob_index *index, const struct glob *glob,
                    const void *item);

typedef void glob_visitor(const void *item, void *context);

/* Visits each entry whose glob matches, in no set order. Allocates nothing. */
void glob_index_find(const struct glob_store *store, const struct glob_index *index,
                     struct str text, glob_visitor *visit, void *context);

void glob_store_free(struct glob_store *store);
