/* The texts that can reach a matcher, as automata. Limits of length are left out, so each language
 * is a little too wide: that can spoil a witness, which replaying it shows, but never hide one. */
#pragma once

#include "policy/schema.h"

enum language_name {
    LANGUAGE_TEXT,   /* UTF-8 without NUL */
    LANGUAGE_METHOD, /* an HTTP token in upper case */
    LANGUAGE_NAME,   /* of a GraphQL field */
    LANGUAGE_NAME_OR_NONE,
    LANGUAGE_HOST, /* a name as host_parse spells it */
    LANGUAGE_FILE, /* an executable as the kernel names it */
    LANGUAGE_PATH, /* target.path */
    LANGUAGES,
};

enum { LANGUAGE_STATES = 96, NO_BYTE = -1 };

/* One byte, or one of a path's escaped separators. */
struct move {
    char text[3];
    uint8_t length;
    uint8_t next;
    int16_t decoded; /* what it adds to target.decoded, or NO_BYTE */
};

/* In the order that gives readable witnesses. */
struct moves {
    const struct move *items;
    size_t count;
    bool may_end;
};

/* Tables, filled in as they are asked for. Zeroed but for the arena means ready. */
struct languages {
    struct arena *arena;
    const struct moves *moves[LANGUAGES][LANGUAGE_STATES];
};

/* State 0 is the start. */
const struct moves *language_moves(struct languages *languages, enum language_name name,
                                   uint8_t state);
