/* Globs, compiled to a small automaton. A match takes time linear in the text,
 * allocates nothing and never backtracks. */
#pragma once

#include "base/err.h"
#include "base/mem.h"
#include "base/str.h"

#include <stdint.h>

enum {
    GLOB_LENGTH_MAX = 4096,
    GLOB_STEPS_MAX = 1023, /* from the first wildcard to the last */
};

enum glob_dialect {
    GLOB_DOTTED,   /* '.' separates: query values, tool and operation names */
    GLOB_HOST,     /* the same, but literal unless it has a '*' */
    GLOB_BINARY,   /* '/' separates; literal unless it has a '*' */
    GLOB_FILE,     /* '/' separates */
    GLOB_PATH,     /* '/' separates; literals are respelled like target.path */
    GLOB_SELECTOR, /* an endpoint's `path`: '*' crosses '/' */
    GLOB_LITERAL,  /* no byte is special */
};

struct glob_set {
    uint64_t bits[4];
};

/* State N is step N; the state after the last step accepts. Every move that
 * consumes nothing leads forward, so one pass closes a set of states. */
enum glob_op {
    GLOB_BYTE, /* consume `byte`, go to the next step */
    GLOB_ONE,  /* consume a byte of `set`, go to the next step */
    GLOB_MANY, /* consume a byte of `set` and stay, or just go to the next step */
    GLOB_FORK, /* go to the next step, or to `to` */
    GLOB_JUMP, /* go to `to` */
};

struct glob_step {
    uint8_t op; /* enum glob_op */
    uint8_t byte;
    uint16_t to;
    const struct glob_set *set;
};

/* Matches `prefix`, then what the steps accept, then `suffix`. A literal is all
 * prefix. */
struct glob {
    struct str prefix, suffix;
    const struct glob_step *steps;
    size_t step_count;
};

/* Fails on a malformed pattern. The result lives in the arena. */
MUST_USE bool glob_compile(struct arena *arena, struct str pattern, enum glob_dialect dialect,
                           struct glob *out, struct err *err);

/* Matches the whole of `text`. */
bool glob_match(const struct glob *glob, struct str text);

/* Is there a text that both match? */
bool glob_overlap(const struct glob *a, const struct glob *b);

/* A glob as one automaton, with its literal ends as steps too. State glob_whole_length() accepts,
 * and its step leads nowhere. */
size_t glob_whole_length(const struct glob *glob);
struct glob_step glob_whole_step(const struct glob *glob, size_t state);

/* Matches any text. */
extern const struct glob glob_anything;

static inline bool glob_set_has(const struct glob_set *set, uint8_t byte)
{
    return set->bits[byte / 64] >> (byte % 64) & 1;
}
