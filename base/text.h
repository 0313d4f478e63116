/* Makes untrusted bytes safe to put in a log line or on a terminal. */
#pragma once

#include "base/buf.h"

/* Decodes the UTF-8 character that starts s and returns its length, or 0 if it is invalid. */
size_t utf8_decode(struct str s, uint32_t *code);
bool utf8_valid(struct str s);

/* Appends s with controls, line separators and direction overrides as \u{hex}, bytes that are
 * not UTF-8 as \x{hex}, and each ASCII character listed in `also` escaped: a space as \u{20},
 * any other with a backslash. */
void text_escape(struct buf *out, struct str s, const char *also);
/* The same for formatted text, and then a newline. */
PRINTF(2, 0) void text_escape_line(struct buf *out, const char *format, va_list args);
/* As text_escape for at most `limit` bytes of s, cut between characters and then marked "...". */
void text_escape_cut(struct buf *out, struct str s, const char *also, size_t limit);
