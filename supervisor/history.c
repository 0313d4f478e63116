#include "supervisor/history.h"

/* Bounds the bookkeeping for a command that changes stream with each byte. */
enum { MAX_BLOCKS = 4096 };

struct block {
    struct list_link link;
    uint64_t start;
    bool is_stderr;
    struct buf bytes;
};

static struct block *block_of(struct list_link *link)
{
    return LIST_ITEM(link, struct block, link);
}

void history_add(struct history *history, struct msg_piece piece)
{
    struct block *last = block_of(history->blocks.last);
    if (!last || last->is_stderr != piece.is_stderr ||
        last->bytes.len + piece.bytes.len > PIECE_MAX) {
        last = NEW(struct block);
        *last = (struct block){.start = history->end, .is_stderr = piece.is_stderr};
        list_append(&history->blocks, &last->link);
    }
    buf_add(&last->bytes, piece.bytes);
    history->end += piece.bytes.len;
}

struct msg_piece history_at(const struct history *history, uint64_t position)
{
    /* Readers are usually at one end or the other. */
    struct block *block = block_of(history->blocks.first);
    if (position >= block->start + block->bytes.len)
        block = block_of(history->blocks.last);
    while (position < block->start)
        block = block_of(block->link.previous);
    return (struct msg_piece){block->is_stderr,
                              str_skip(buf_str(&block->bytes), position - block->start)};
}

uint64_t history_excess(const struct history *history)
{
    size_t count = history->blocks.count;
    LIST_EACH(block, &history->blocks, struct block, link)
        if (count-- <= MAX_BLOCKS && history->end - block->start <= HISTORY_MAX)
            return block->start;
    return history->end;
}

void history_forget(struct history *history, uint64_t position)
{
    LIST_EACH(block, &history->blocks, struct block, link) {
        if (block->start >= position)
            break;
        list_remove(&history->blocks, &block->link);
        buf_free(&block->bytes);
        free(block);
    }
    history->start = position;
}
