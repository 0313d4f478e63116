/* The allocator of HTTP/2, which takes and frees dozens of small blocks for each request. Some
 * freed blocks of each size are kept for the next, under 1 MiB in all, since musl's malloc is slow
 * and gives pages back to the kernel at once. For the loop's thread. */
#pragma once

#include "base/mem.h"

/* As malloc, calloc, realloc and free, but only for each other's blocks. A second free aborts.
 * Resizing wipes the old block, which its owner no longer can. */
ALLOCATES void *recycle_take(size_t size);
ALLOCATES void *recycle_take_zeroed(size_t count, size_t size);
ALLOCATES void *recycle_resize(void *block, size_t size);
void recycle_give(void *block);

/* The size that was asked for. */
size_t recycle_size(const void *block);
