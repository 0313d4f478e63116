/* The forms in which keys may come back from a server, and the search for them.
 *
 * The workload can often choose what a server echoes, and watch when it arrives. So neither the
 * time that a search takes nor what it leaves undecided depends on more than the length of a form,
 * its punctuation and its first two bytes. */
#pragma once

#include "base/mem.h"

/* Anything shorter would be found in text that has nothing to do with it. */
enum { NEEDLE_MIN = 6 };

struct needle {
    struct str text, replacement;
};

/* Zeroed means empty. */
struct needles {
    struct needle *items; /* longest first */
    size_t count;
    uint16_t *openings; /* their first two bytes, each pair once */
    size_t opening_count;
    /* By byte of an opening, its low or high half, and that half's value: a bit for each group. */
    uint8_t groups[2][2][16];
    uint8_t roles[256];
    struct arena arena;
};

/* Both copy. The second adds the key as it is, percent-encoded, as JSON and inside base64, and its
 * longest part that no encoder escapes. */
void needles_add(struct needles *needles, struct str text, struct str replacement);
void needles_add_key(struct needles *needles, struct str key, struct str placeholder);
/* Wipes them, and leaves the set empty. */
void needles_free(struct needles *needles);

static inline size_t needles_longest(const struct needles *needles)
{
    return needles->count ? needles->items[0].text.len : 0;
}

/* The longest of those that start first, and its offset; NULL if there is none. */
const struct needle *needles_find(const struct needles *needles, struct str text, size_t *at);

/* The offset from which the text may be the start of one, or text.len. What follows it is shorter
 * than the longest, and holds no line break. */
size_t needles_undecided(const struct needles *needles, struct str text);
