#include "net/queue.h"

#include "base/mem.h"

/* Small blocks are for heads and short bodies, of which HTTP/2 has hundreds waiting at once. */
enum { SMALL_SIZE = 4 * 1024, MAX_SPARE_SMALL = 256 };
enum { BLOCK_SIZE = QUEUE_BATCH + 32 * 1024, MAX_SPARE_BLOCKS = 16 };

/* A stack, so that the block most likely to be in the processor's cache is used next. */
struct pool {
    char **blocks;
    size_t count, max;
};

static struct pool small_pool = {(char *[MAX_SPARE_SMALL]){0}, .max = MAX_SPARE_SMALL};
static struct pool block_pool = {(char *[MAX_SPARE_BLOCKS]){0}, .max = MAX_SPARE_BLOCKS};

static struct pool *pool_for(size_t capacity)
{
    return capacity == SMALL_SIZE ? &small_pool : capacity == BLOCK_SIZE ? &block_pool : NULL;
}

static void wipe_from(struct queue *queue, size_t start)
{
    if (queue->secret && queue->block)
        explicit_bzero(queue->block + start, queue->end - start);
}

static void move_to_new_block(struct queue *queue, size_t capacity)
{
    struct pool *pool = pool_for(capacity);
    char *block =
        pool && pool->count > 0 ? pool->blocks[--pool->count] : mem_resize(NULL, capacity, 1);
    struct str held = queue_str(queue);
    memcpy(block, held.ptr, held.len);
    struct queue old = *queue;
    *queue = (struct queue){block, .end = held.len, .capacity = capacity, .secret = old.secret};
    queue_free(&old);
}

char *queue_reserve(struct queue *queue, size_t count)
{
    size_t len = queue_len(queue);
    if (len == 0) {
        wipe_from(queue, 0);
        queue->start = queue->end = 0;
    }
    if (queue->block && count <= queue->capacity - queue->end)
        return queue->block + queue->end;

    /* Sliding a long queue for a small gain would take quadratic time. */
    bool worth_sliding = queue->capacity <= BLOCK_SIZE || queue->start >= len;
    if (queue->block && worth_sliding && len + count <= queue->capacity) {
        memmove(queue->block, queue->block + queue->start, len);
        wipe_from(queue, len);
        queue->start = 0;
        queue->end = len;
    } else if (len + count <= SMALL_SIZE) {
        move_to_new_block(queue, SMALL_SIZE);
    } else {
        move_to_new_block(queue, len + count <= BLOCK_SIZE ? BLOCK_SIZE : 2 * len + count);
    }
    return queue->block + queue->end;
}

void queue_add(struct queue *queue, struct str bytes)
{
    if (bytes.len == 0)
        return;
    memcpy(queue_reserve(queue, bytes.len), bytes.ptr, bytes.len);
    queue->end += bytes.len;
}

void queue_trim(struct queue *queue)
{
    if (queue->block && queue_len(queue) == 0)
        queue_free(queue);
}

void queue_free(struct queue *queue)
{
    wipe_from(queue, 0);
    struct pool *pool = pool_for(queue->capacity);
    if (pool && pool->count < pool->max)
        pool->blocks[pool->count++] = queue->block;
    else
        free(queue->block);
    *queue = (struct queue){0};
}
