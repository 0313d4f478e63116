/* Allocation. Running out of memory aborts, which closes the fence; callers
 * bound what hostile input can ask for. Nothing here returns NULL. */
#pragma once

#include "base/str.h"

#include <stdlib.h>

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/* Zeroed. */
ALLOCATES void *mem_alloc(size_t count, size_t size);
/* Like realloc; added bytes are not zeroed. */
ALLOCATES void *mem_resize(void *block, size_t count, size_t size);
/* A terminated copy. */
ALLOCATES char *mem_cstr(struct str s);

#define NEW(type) ((type *)mem_alloc(1, sizeof(type)))

static inline void mem_free_at(void *variable)
{
    free(*(void **)variable);
}
#define AUTO_FREE CLEANUP(mem_free_at)

/* Many allocations with one lifetime. Zeroed means ready. */
struct arena {
    struct arena_block *blocks;
    size_t used; /* of the first block */
};

/* Zeroed, and aligned for any type. */
ALLOCATES void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* Returns an array with room for items[count], which is zeroed. The array must have been
 * built by this function alone, one item at a time, starting from NULL. */
ALLOCATES void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);
/* Terminated copies. */
ALLOCATES char *arena_cstr(struct arena *arena, struct str s);
struct str arena_str(struct arena *arena, struct str s);
ALLOCATES char *arena_lower(struct arena *arena, struct str s); /* in lower case */
ALLOCATES char *arena_upper(struct arena *arena, struct str s);
PRINTF(2, 3) ALLOCATES char *arena_printf(struct arena *arena, const char *format, ...);
/* Frees everything; the arena is ready again. */
void arena_free(struct arena *arena);
/* The same, for one that has held a secret. */
void arena_wipe(struct arena *arena);
/* Wipes it too, but keeps a small block, so that using it again allocates nothing. */
void arena_clear(struct arena *arena);

#define AUTO_ARENA CLEANUP(arena_free)
#define AUTO_SECRET_ARENA CLEANUP(arena_wipe)
#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
/* Appends a zeroed item to the array `items` of `count`, and yields a pointer to it. */
#define ARENA_PUSH(arena, items, count) \
    ((items) = arena_grow(arena, (void *)(items), count, sizeof(__typeof__(*(items)))), \
     &(items)[(count)++])
