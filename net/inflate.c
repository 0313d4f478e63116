#include "net/inflate.h"

static void *allocate(void *arena, unsigned count, unsigned size)
{
    return arena_alloc(arena, count, size);
}

static void leave_to_arena(void *arena, void *block)
{
    (void)arena, (void)block;
}

void inflate_start(z_stream *z, struct arena *arena, int window_bits)
{
    z->zalloc = allocate;
    z->zfree = leave_to_arena;
    z->opaque = arena;
    if (inflateInit2(z, window_bits) != Z_OK)
        abort();
}
