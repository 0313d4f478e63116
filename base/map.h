/* A hash table from bytes to non-NULL pointers. Keys are borrowed and must outlive their
 * entry. The hash is seeded per process, so order is arbitrary. Zeroed means empty. */
#pragma once

#include "base/str.h"

struct map_entry {
    struct str key;
    void *value; /* NULL in a free slot */
    uint64_t hash;
};

struct map {
    struct map_entry *slots;
    size_t capacity;
    size_t count;
};

/* NULL if absent. */
void *map_get(const struct map *map, struct str key);
/* Adds the entry, or replaces its key and value. */
void map_put(struct map *map, struct str key, void *value);
/* Returns the value that was there, or NULL. */
void *map_remove(struct map *map, struct str key);
/* Frees the table, not the keys or values. */
void map_free(struct map *map);
/* The entry after `previous`, or the first for NULL; NULL at the end. */
struct map_entry *map_next(const struct map *map, const struct map_entry *previous);

/* The body must not add or remove entries. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP_EACH(entry, map) \
    for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))
// NOLINTEND(bugprone-macro-parentheses)
