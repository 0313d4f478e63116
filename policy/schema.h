/* Reads a document into plain structs, following constant tables that describe
 * them. The same tables write the structs out again. */
#pragma once

#include "base/json.h"
#include "policy/doc.h"

#include <stddef.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ARRAY_OF(type) \
    struct { \
        const type *items; \
        size_t count; \
    }

/* Runs `item`, a pointer, over an ARRAY_OF. */
#define FOR_EACH(item, array) \
    for (__auto_type item = (array).items; (array).count && item < (array).items + (array).count; \
         item++)
// NOLINTEND(bugprone-macro-parentheses)

struct texts {
    const struct str *items;
    size_t count;
};

/* All of them, with `separator` between. */
const char *texts_join(struct arena *arena, struct texts texts, const char *separator);

struct schema_reader {
    struct arena *arena; /* receives the result, which borrows nothing from the tree */
    const char *file;
    struct buf *warnings; /* lines of "FILE:LINE:COLUMN: warning: ...", safe to print */
    struct err *err;
};

enum schema_kind {
    SCHEMA_TEXT,   /* struct str: ends in NUL, has no control characters */
    SCHEMA_PROSE,  /* struct str: any text */
    SCHEMA_FLAG,   /* bool */
    SCHEMA_NUMBER, /* uint32_t from `min` to `max` */
    SCHEMA_CHOICE, /* an enum: the index in `words`, where "" cannot be written */
    SCHEMA_OBJECT, /* a struct of `fields` that starts with a struct position */
    SCHEMA_LIST,   /* ARRAY_OF(`item`) */
    SCHEMA_MAP,    /* the same from a map; each item has a struct str at `key_offset` */
    SCHEMA_TREE,   /* struct doc_node: a map of anything */
};

enum {
    FIELD_REQUIRED = 1,
    FIELD_SINGLE = 2, /* the value is the only item of the list that `type` describes */
    FIELD_SHOWN = 4,  /* written out even if it has its default value */
    FIELD_OWN = 8,    /* this bit and those above are for the table's owner */
};

struct schema_field {
    const char *key;
    const struct schema_type *type;
    size_t offset;
    unsigned flags;
};

/* A field whose key is the member's name. */
#define FIELD(owner, member, type, flags) \
    { \
#member, &(type), offsetof(struct owner, member), flags \
    }

struct schema_type {
    enum schema_kind kind;
    uint32_t min, max;
    const char *const *words; /* ends with NULL */

    const struct schema_field *fields; /* ends with a NULL key */
    size_t size;                       /* of the value; may be left out unless it is an object */
    const void *defaults;              /* an object before it is read; NULL means zeroed */
    const struct schema_field *bare;   /* if set, a scalar is short for this field alone */

    const struct schema_type *item;
    size_t key_offset;

    /* Optional. `before` sets *done to pass over the node. `after`
     * checks and completes the value that was read. */
    bool (*before)(struct schema_reader *reader, const struct doc_node *node, bool *done);
    bool (*after)(struct schema_reader *reader, const struct doc_node *node, void *value);
    /* Optional. Like FIELD_SHOWN, for this object alone. */
    bool (*shows)(const void *object, const struct schema_field *field);
};

#define OBJECT_OF(owner, table) \
    .kind = SCHEMA_OBJECT, .size = sizeof(struct owner), .fields = (table)
#define LIST_OF(type) .kind = SCHEMA_LIST, .item = &(type)
#define MAP_OF(owner, type) \
    .kind = SCHEMA_MAP, .item = &(type), .key_offset = offsetof(struct owner, key)
#define CHOICE_OF(...) \
    .kind = SCHEMA_CHOICE, .words = (const char *const[]) \
    { \
        __VA_ARGS__, NULL \
    }

extern const struct schema_type schema_text, schema_texts, schema_prose, schema_flag, schema_number,
    schema_tree;

/* Fills *out, leaving alone the fields that are not written. An unknown key is an error that
 * names the nearest valid one. */
MUST_USE bool schema_read(struct schema_reader *reader, const struct schema_type *type,
                          const struct doc_node *node, void *out);

/* Adds an object's members to `out`, such that schema_read gives the same value. Those that have
 * their default are left out, and so is a nested object whose `at.line` is 0. */
void schema_write(const struct schema_type *type, const void *object, struct json out);

/* Adds a SCHEMA_TREE, or part of one. Every scalar becomes a string. */
void schema_write_tree(const struct doc_node *node, struct json parent, const char *key);

/* The bytes that one value takes in a list. */
size_t schema_size(const struct schema_type *type);

/* Fills the reader's err and returns false. */
#define schema_fail(reader, at, ...) doc_fail((reader)->err, (reader)->file, at, __VA_ARGS__)

PRINTF(3, 4)
void schema_warn(struct schema_reader *reader, struct position at, const char *format, ...);

/* Where `key` is written in `map`, or else where the map is. */
struct position schema_where(const struct doc_node *map, const char *key);
