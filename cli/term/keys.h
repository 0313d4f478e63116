/* Turns a terminal's bytes into keys. No I/O. */
#pragma once

#include "base/str.h"

/* A key is a character, or one of these. */
enum {
    KEY_ERASE_LINE = 0x15,
    KEY_REDRAW = 0x0c,
    KEY_ESCAPE = 0x1b,
    KEY_BACKSPACE = 0x7f,
    KEY_UNKNOWN = 0x110000,
    KEY_UP,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_HOME,
    KEY_END,
    KEY_PASTE_BEGIN,
    KEY_PASTE_END,
};

struct key {
    uint32_t code;
    struct str bytes;
    /* For the caller to fill. */
    bool pasted;
    bool alone; /* nothing else came with it, as when a finger pressed it */
};

/* Takes a key off *input. False if that is empty or may be the start of a longer key. */
bool key_next(struct str *input, struct key *key);
