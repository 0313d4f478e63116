#include "base/mem.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* AddressSanitizer sees a block as one allocation, unless it is told what lies between its parts.
 */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(start, len) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, len) ((void)0)
enum { GAP = 0 };
#endif

struct arena_block {
    struct arena_block *next;
    size_t size;
    alignas(max_align_t) char bytes[];
};

enum { FIRST_BLOCK = 2048, LARGEST_BLOCK = 1 << 20 };

static _Noreturn void out_of_memory(void)
{
    static const char message[] = "ultari: out of memory\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

/* At least 1, and small enough that adding a header or padding cannot wrap. */
static size_t total_size(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 4)
        out_of_memory();
    return size_max(total, 1);
}

void *mem_alloc(size_t count, size_t size)
{
    void *block = calloc(1, total_size(count, size));
    if (!block)
        out_of_memory();
    return block;
}

void *mem_resize(void *block, size_t count, size_t size)
{
    void *moved = realloc(block, total_size(count, size));
    if (!moved)
        out_of_memory();
    return moved;
}

char *mem_cstr(struct str s)
{
    char *copy = mem_alloc(s.len + 1, 1);
    return s.len ? memcpy(copy, s.ptr, s.len) : copy;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t len = total_size(count, size);
    size_t need = (len + GAP + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_block *block = arena->blocks;
    if (!block || block->size - arena->used < need) {
        size_t room =
            size_max(need, block ? size_min(block->size * 2, LARGEST_BLOCK) : FIRST_BLOCK);
        block = mem_alloc(1, sizeof *block + room);
        block->next = arena->blocks;
        block->size = room;
        *arena = (struct arena){.blocks = block};
        ASAN_POISON_MEMORY_REGION(block->bytes, room);
    }
    char *bytes = block->bytes + arena->used;
    arena->used += need;
    ASAN_UNPOISON_MEMORY_REGION(bytes, len);
    return bytes;
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if (count & (count - 1)) {
        memset((char *)items + count * size, 0, size);
        return items;
    }
    void *larger = arena_alloc(arena, count ? count * 2 : 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

char *arena_cstr(struct arena *arena, struct str s)
{
    char *copy = arena_alloc(arena, s.len + 1, 1);
    return s.len ? memcpy(copy, s.ptr, s.len) : copy;
}

struct str arena_str(struct arena *arena, struct str s)
{
    return (struct str){arena_cstr(arena, s), s.len};
}

char *arena_lower(struct arena *arena, struct str s)
{
    char *copy = arena_cstr(arena, s);
    for (size_t i = 0; i < s.len; i++)
        copy[i] = ascii_lower(copy[i]);
    return copy;
}

char *arena_upper(struct arena *arena, struct str s)
{
    char *copy = arena_cstr(arena, s);
    for (size_t i = 0; i < s.len; i++)
        copy[i] = ascii_upper(copy[i]);
    return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    /* A buffer on the heap would often cost the allocator a mapping, made and removed each time. */
    char brief[256];
    va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    int len = vsnprintf(brief, sizeof brief, format, args);
    size_t size = len < 0 ? 1 : (size_t)len + 1;
    char *text = arena_alloc(arena, size, 1);
    if (size <= sizeof brief)
        memcpy(text, brief, size - 1);
    else
        (void)vsnprintf(text, size, format, again);
    va_end(again);
    va_end(args);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->used = 0;
}

static void wipe_block(struct arena_block *block, size_t len)
{
    ASAN_UNPOISON_MEMORY_REGION(block->bytes, len);
    explicit_bzero(block->bytes, len);
    ASAN_POISON_MEMORY_REGION(block->bytes, len);
}

void arena_wipe(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks; block; block = block->next)
        wipe_block(block, block == arena->blocks ? arena->used : block->size);
    arena_free(arena);
}

void arena_clear(struct arena *arena)
{
    if (!arena->blocks || arena->blocks->size > FIRST_BLOCK) {
        arena_wipe(arena);
        return;
    }
    wipe_block(arena->blocks, arena->used);
    arena->used = 0;
}
