/* Measures and wraps text in a terminal's columns. No I/O. */
#pragma once

#include "base/mem.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_ACCENT,
    STYLE_GOOD,
    STYLE_WARN,
    STYLE_BAD,
    STYLE_UNTRUSTED,
    STYLE_CURSOR,
    STYLE_ALARM,
    STYLES,
};

/* Safe to show: as text_escape leaves it, and with piles of combining marks spelled out too. */
struct str layout_escape(struct arena *arena, struct str raw);
/* These take escaped text. */
size_t layout_width(struct str text);
/* The longest start that fits, with its combining marks. */
struct str layout_head(struct str text, size_t columns);

/* Escaped lines, none wider than `width`, which must be at least 16. Set the first two fields. */
struct sheet {
    struct arena *arena;
    size_t width;
    struct sheet_line {
        enum style style;
        struct str text;
    } * lines;
    size_t count;
};

/* Adds each line of the text. Where one wraps, it goes on further in than it began, so that its
 * rest cannot pass for a line of its own. */
void sheet_add(struct sheet *sheet, enum style style, struct str text);
/* Adds one line, with a bar before every part of it. */
void sheet_quote(struct sheet *sheet, enum style style, struct str text);
