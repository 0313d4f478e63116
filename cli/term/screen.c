#include "cli/term/screen.h"

#include "base/file.h"

#include <unistd.h>

/* SGR parameters for each theme. The first takes the terminal's own palette. */
static const char *const looks[STYLES][THEMES] = {
    [STYLE_PLAIN] = {"", "", "", ""},
    [STYLE_FAINT] = {"2", "38;5;245", "38;5;242", "2"},
    [STYLE_STRONG] = {"1", "1", "1", "1"},
    [STYLE_ACCENT] = {"1;36", "1;38;5;80", "1;38;5;25", "1"},
    [STYLE_GOOD] = {"32", "38;5;114", "38;5;28", ""},
    [STYLE_WARN] = {"33", "38;5;221", "38;5;130", "1"},
    [STYLE_BAD] = {"1;31", "1;38;5;203", "1;38;5;160", "1"},
    [STYLE_UNTRUSTED] = {"35", "38;5;182", "38;5;90", "3"},
    [STYLE_CURSOR] = {"7", "38;5;231;48;5;24", "38;5;16;48;5;153", "7"},
    [STYLE_ALARM] = {"1;37;41", "1;38;5;231;48;5;124", "1;38;5;231;48;5;160", "1;7"},
};

void screen_free(struct screen *screen)
{
    for (size_t y = 0; y < screen->height; y++)
        buf_free(&screen->shown[y]);
    free(screen->shown);
    buf_free(&screen->row);
    buf_free(&screen->output);
    arena_free(&screen->frame);
}

void screen_reset(struct screen *screen, size_t width, size_t height)
{
    screen_free(screen);
    *screen = (struct screen){.theme = screen->theme,
                              .width = width,
                              .height = height,
                              .shown = mem_alloc(height, sizeof *screen->shown)};
    buf_add(&screen->output, STR("\033[m\033[H\033[J"));
}

static void set_style(struct screen *screen, enum style style)
{
    buf_printf(&screen->row, "\033[m\033[%sm", looks[style][screen->theme]);
}

void screen_text(struct screen *screen, enum style style, const char *format, ...)
{
    size_t room = screen->width - screen->x;
    if (!room)
        return;
    AUTO_BUF struct buf raw = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&raw, format, args);
    va_end(args);
    struct str text = layout_escape(&screen->frame, buf_str(&raw));
    size_t width = layout_width(text);
    set_style(screen, style);
    if (width <= room)
        buf_add(&screen->row, text);
    else
        buf_printf(&screen->row, "%.*s…", STR_ARG(layout_head(text, room - 1)));
    screen->x += size_min(width, room);
}

void screen_fill(struct screen *screen, enum style style, const char *character, size_t column)
{
    set_style(screen, style);
    for (; screen->x < size_min(column, screen->width); screen->x++)
        buf_add(&screen->row, str_from(character));
}

void screen_end_row(struct screen *screen)
{
    struct str row = buf_str(&screen->row);
    if (screen->y < screen->height && !str_eq(row, buf_str(&screen->shown[screen->y]))) {
        buf_printf(&screen->output, "\033[%zuH\033[K%.*s\033[m", screen->y + 1, STR_ARG(row));
        buf_clear(&screen->shown[screen->y]);
        buf_add(&screen->shown[screen->y], row);
    }
    buf_clear(&screen->row);
    screen->x = 0;
    screen->y++;
}

void screen_skip_to(struct screen *screen, size_t y)
{
    while (screen->y < y)
        screen_end_row(screen);
}

void screen_sheet(struct screen *screen, const struct sheet *sheet, size_t first, size_t bottom)
{
    for (size_t i = first; i < sheet->count && screen->y < bottom; i++) {
        screen_text(screen, sheet->lines[i].style, " %.*s", STR_ARG(sheet->lines[i].text));
        screen_end_row(screen);
    }
}

bool screen_flush(struct screen *screen)
{
    screen_skip_to(screen, screen->height);
    screen->y = 0;
    arena_free(&screen->frame);
    struct str output = buf_str(&screen->output);
    screen->output.len = 0;
    return fd_write_all(STDOUT_FILENO, output);
}
