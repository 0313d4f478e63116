#include "policy/glob_index.h"

#include <stddef.h>

enum { UNFILED_MAX = 2, HEAD_MAX = 96, TAIL_MAX = 64 };

struct glob_entry {
    const struct glob *glob;
    const void *item;
    struct glob_entry *next;
};

/* Which bytes of a text to look up. The bytes at the inner edges rule out most shapes
 * without a lookup. */
struct glob_shape {
    bool literal; /* use as much of the text as fits */
    uint8_t head, tail;
    char head_edge, tail_edge;
    struct glob_shape *next;
};

struct key {
    const struct glob_shape *shape;
    char ends[HEAD_MAX + TAIL_MAX];
};

static struct str make_key(struct key *key, const struct glob_shape *shape, struct str start,
                           struct str end)
{
    size_t head = shape->literal ? size_min(start.len, HEAD_MAX) : shape->head;
    size_t tail = shape->literal ? size_min(start.len - head, TAIL_MAX) : shape->tail;
    key->shape = shape;
    if (head)
        memcpy(key->ends, start.ptr, head);
    if (tail)
        memcpy(key->ends + head, end.ptr + end.len - tail, tail);
    return (struct str){(const char *)key, offsetof(struct key, ends) + head + tail};
}

static struct glob_shape shape_of(const struct glob *glob)
{
    if (!glob->step_count)
        return (struct glob_shape){.literal = true};
    struct glob_shape shape = {.head = (uint8_t)size_min(glob->prefix.len, HEAD_MAX),
                               .tail = (uint8_t)size_min(glob->suffix.len, TAIL_MAX)};
    if (shape.head)
        shape.head_edge = glob->prefix.ptr[shape.head - 1];
    if (shape.tail)
        shape.tail_edge = glob->suffix.ptr[glob->suffix.len - shape.tail];
    return shape;
}

static const struct glob_shape *add_shape(struct glob_store *store, struct glob_index *index,
                                          struct glob_shape shape)
{
    for (const struct glob_shape *known = index->shapes; known; known = known->next)
        if (known->literal == shape.literal && known->head == shape.head &&
            known->tail == shape.tail && known->head_edge == shape.head_edge &&
            known->tail_edge == shape.tail_edge)
            return known;
    shape.next = index->shapes;
    index->shapes = ARENA_NEW(&store->arena, struct glob_shape);
    *index->shapes = shape;
    return index->shapes;
}

void glob_index_add(struct glob_store *store, struct glob_index *index, const struct glob *glob,
                    const void *item)
{
    struct glob_entry *entry = ARENA_NEW(&store->arena, struct glob_entry);
    *entry = (struct glob_entry){glob, item, index->unfiled};
    if (index->count++ < UNFILED_MAX || glob == &glob_anything) {
        index->unfiled = entry;
        return;
    }
    const struct glob_shape *shape = add_shape(store, index, shape_of(glob));
    struct key space;
    struct str key =
        make_key(&space, shape, glob->prefix, shape->literal ? glob->prefix : glob->suffix);
    entry->next = map_get(&store->buckets, key);
    map_put(&store->buckets, arena_str(&store->arena, key), entry);
}

static bool fits(const struct glob_shape *shape, struct str text)
{
    return text.len >= (size_t)shape->head + shape->tail &&
           (!shape->head || text.ptr[shape->head - 1] == shape->head_edge) &&
           (!shape->tail || text.ptr[text.len - shape->tail] == shape->tail_edge);
}

static void try_entries(const struct glob_entry *entry, struct str text, glob_visitor *visit,
                        void *context)
{
    for (; entry; entry = entry->next)
        if (glob_match(entry->glob, text))
            visit(entry->item, context);
}

void glob_index_find(const struct glob_store *store, const struct glob_index *index,
                     struct str text, glob_visitor *visit, void *context)
{
    try_entries(index->unfiled, text, visit, context);
    for (const struct glob_shape *shape = index->shapes; shape; shape = shape->next) {
        if (!fits(shape, text))
            continue;
        struct key space;
        try_entries(map_get(&store->buckets, make_key(&space, shape, text, text)), text, visit,
                    context);
    }
}

void glob_store_free(struct glob_store *store)
{
    map_free(&store->buckets);
    arena_free(&store->arena);
}
