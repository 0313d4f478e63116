/* Bytes waiting in order, in one piece, on storage borrowed from a pool. Zeroed means empty. The
 * pool belongs to the loop's thread. */
#pragma once

#include "base/str.h"

/* The most that a stream reads at once. A pooled block holds that with room for TLS framing. */
enum { QUEUE_BATCH = 128 * 1024 };

struct queue {
    char *block;
    size_t start, end, capacity;
    bool secret; /* what it holds now is to be wiped once it has been dropped */
};

static inline size_t queue_len(const struct queue *queue)
{
    return queue->end - queue->start;
}

static inline struct str queue_str(const struct queue *queue)
{
    return (struct str){queue->block ? queue->block + queue->start : "", queue_len(queue)};
}

/* Drops the first bytes, which stay in place until the queue is next added to or trimmed. */
static inline void queue_drop(struct queue *queue, size_t count)
{
    queue->start += size_min(count, queue_len(queue));
}

/* Room for `count` more bytes; the caller fills some and adds that many to `end`. */
char *queue_reserve(struct queue *queue, size_t count);
void queue_add(struct queue *queue, struct str bytes);

/* Gives the storage back: queue_trim only if it holds nothing. */
void queue_trim(struct queue *queue);
void queue_free(struct queue *queue);
