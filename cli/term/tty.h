/* Takes over the terminal on stdin and stdout, and gives it back, also on a crash. Ctrl-C and
 * Ctrl-Z remain signals. */
#pragma once

#include "base/err.h"

/* Fails unless both streams are a terminal that can move its cursor. */
MUST_USE bool tty_check(struct err *err);
bool tty_in_foreground(void);
/* Both drop what was typed and not yet read, and are safe to repeat. */
MUST_USE bool tty_take(struct err *err);
void tty_release(void);
bool tty_is_taken(void);
void tty_size(size_t *width, size_t *height);
