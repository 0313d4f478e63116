/* A frame of rows, filled top to bottom. All text is escaped and clipped, and only the rows that
 * differ from the last frame are sent. */
#pragma once

#include "base/buf.h"
#include "cli/term/layout.h"

#define THEME_CHOICES "auto|dark|light"
enum theme { THEME_AUTO, THEME_DARK, THEME_LIGHT, THEME_NO_COLOR, THEMES };

/* Set the theme, then call screen_reset. */
struct screen {
    enum theme theme;
    size_t width, height;
    size_t y, x;        /* where the next text goes */
    struct arena frame; /* lasts until screen_flush */
    struct buf row, output, *shown;
};

/* Forgets what the terminal shows. */
void screen_reset(struct screen *screen, size_t width, size_t height);
void screen_free(struct screen *screen);

/* Text that passes the edge ends in an ellipsis. */
PRINTF(3, 4) void screen_text(struct screen *screen, enum style style, const char *format, ...);
/* Repeats a one-column character up to that column. */
void screen_fill(struct screen *screen, enum style style, const char *character, size_t column);
void screen_end_row(struct screen *screen);
/* Ends rows until that one is next. */
void screen_skip_to(struct screen *screen, size_t y);
/* Draws a sheet from line `first`, on the rows before `bottom`. */
void screen_sheet(struct screen *screen, const struct sheet *sheet, size_t first, size_t bottom);
/* Writes to stdout and starts the next frame. Sets errno. */
MUST_USE bool screen_flush(struct screen *screen);
