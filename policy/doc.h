/* One YAML or JSON document as a tree that remembers where each part was written.
 * Refused: a second document, repeated keys, `<<` merges, tags, keys that are not
 * text, and anything past the limits below, which count aliases as expanded. */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "base/str.h"

#include <stdint.h>

enum {
    DOC_BYTES_MAX = 4 << 20,
    DOC_DEPTH_MAX = 64,
    DOC_NODES_MAX = 500000,
    DOC_ENTRIES_MAX = 10000, /* in one map or list */
    DOC_KEY_MAX = 1000, /* bytes as JSON escapes it: libyaml reads no key of over 1,024 there */
    DOC_ALIASES_MAX = 100,
};

/* Both count from 1. Zeroed means that it was not written. */
struct position {
    uint32_t line, column;
};

enum doc_kind { DOC_NULL, DOC_SCALAR, DOC_LIST, DOC_MAP };

struct doc_node {
    enum doc_kind kind;
    struct position at;
    struct str text;              /* a scalar's */
    const struct doc_node *items; /* a list's items or a map's values, in order */
    size_t count;
    struct str key; /* if this is a value in a map */
    struct position key_at;
    bool bare; /* a scalar without quotes, which may mean a number or a truth value */
};

/* The tree lives in the arena and borrows nothing. An empty document is DOC_NULL.
 * Errors start with "FILE:LINE:COLUMN: ". */
MUST_USE bool doc_parse(struct arena *arena, const char *file, struct str text,
                        struct doc_node *root, struct err *err);

/* The value of `key`; NULL if there is none or `map` is not a map. */
const struct doc_node *doc_get(const struct doc_node *map, const char *key);

/* Is it the lines that `policy get` prints above "---"? doc_parse passes over them if a document
 * follows. */
bool doc_is_heading(const struct doc_node *node);

/* A deep copy in another arena. */
struct doc_node doc_copy(struct arena *arena, const struct doc_node *node);

/* Like err_set() and fail(), with "FILE:LINE:COLUMN: " in front. */
PRINTF(4, 5)
void doc_error(struct err *err, const char *file, struct position at, const char *format, ...);
#define doc_fail(...) (doc_error(__VA_ARGS__), err_false())
