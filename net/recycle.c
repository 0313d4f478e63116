#include "net/recycle.h"

#include <stdalign.h>

/* Sizes are powers of two, so that few shelves serve: 32 bytes to 1 KiB. */
enum { SMALLEST_SHIFT = 5, SHELVES = 6, SHELF_BLOCKS = 256 };

/* A sanitizer must see every block freed. */
#ifdef __SANITIZE_ADDRESS__
enum { KEEPS = false };
#else
enum { KEEPS = true };
#endif

struct header {
    size_t size;
    uintptr_t seal; /* its own address while it is in use */
    alignas(max_align_t) char bytes[];
};

/* Apart from the blocks, so that a write to a freed one cannot steer a later allocation. */
struct shelf {
    size_t count;
    struct header *blocks[SHELF_BLOCKS];
};

static struct shelf shelves[SHELVES];

static size_t block_size(size_t shelf)
{
    return (size_t)1 << (shelf + SMALLEST_SHIFT);
}

/* SHELVES if there is none. */
static size_t shelf_for(size_t size)
{
    if (!KEEPS || size > block_size(SHELVES - 1) - sizeof(struct header))
        return SHELVES;
    unsigned last_byte = (unsigned)((size + sizeof(struct header) - 1) | (block_size(0) - 1));
    return (size_t)(32 - __builtin_clz(last_byte) - SMALLEST_SHIFT);
}

static struct header *header_of(const void *block)
{
    struct header *header = (struct header *)block - 1;
    if (header->seal != (uintptr_t)header)
        abort();
    return header;
}

void *recycle_take(size_t size)
{
    size_t index = shelf_for(size);
    struct header *header;
    if (index == SHELVES)
        header = mem_resize(NULL, size_min(size, SIZE_MAX / 2) + sizeof *header, 1);
    else if (shelves[index].count > 0)
        header = shelves[index].blocks[--shelves[index].count];
    else
        header = mem_resize(NULL, block_size(index), 1);
    *header = (struct header){size, (uintptr_t)header};
    return header->bytes;
}

void recycle_give(void *block)
{
    if (!block)
        return;
    struct header *header = header_of(block);
    header->seal = 0;
    size_t index = shelf_for(header->size);
    if (index < SHELVES && shelves[index].count < SHELF_BLOCKS)
        shelves[index].blocks[shelves[index].count++] = header;
    else
        free(header);
}

void *recycle_take_zeroed(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        abort();
    return memset(recycle_take(total), 0, total);
}

void *recycle_resize(void *block, size_t size)
{
    void *moved = recycle_take(size);
    if (block) {
        memcpy(moved, block, size_min(size, recycle_size(block)));
        explicit_bzero(block, recycle_size(block));
    }
    recycle_give(block);
    return moved;
}

size_t recycle_size(const void *block)
{
    return header_of(block)->size;
}
