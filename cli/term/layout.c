#include "cli/term/layout.h"

#include "base/text.h"

#include <wchar.h>

enum { MARKS_MAX = 3, HANG = 4 };

/* Takes a character off *text and returns its columns, or -1 if it has no shape. */
static int next_character(struct str *text, uint32_t *code)
{
    *text = str_skip(*text, size_max(utf8_decode(*text, code), 1));
    return wcwidth((wchar_t)*code);
}

struct str layout_escape(struct arena *arena, struct str raw)
{
    AUTO_BUF struct buf plain = {0}, out = {0};
    text_escape(&plain, raw, "");
    size_t marks = MARKS_MAX; /* a mark at the start would join someone else's text */
    for (struct str rest = buf_str(&plain); rest.len;) {
        struct str before = rest;
        uint32_t code = 0;
        int columns = next_character(&rest, &code);
        marks = columns ? 0 : marks + 1;
        if (columns < 0 || marks > MARKS_MAX)
            buf_printf(&out, "\\u{%x}", code);
        else
            buf_add(&out, str_head(before, before.len - rest.len));
    }
    return arena_str(arena, buf_str(&out));
}

size_t layout_width(struct str text)
{
    size_t width = 0;
    for (uint32_t code = 0; text.len;)
        width += (size_t)next_character(&text, &code);
    return width;
}

struct str layout_head(struct str text, size_t columns)
{
    size_t len = 0, width = 0;
    uint32_t code = 0;
    for (struct str rest = text; rest.len; len = text.len - rest.len) {
        width += (size_t)next_character(&rest, &code);
        if (width > columns)
            break;
    }
    return str_head(text, len);
}

static void wrap(struct sheet *sheet, enum style style, struct str text, const char *margin,
                 const char *later_margin)
{
    do {
        struct str part = layout_head(text, sheet->width - layout_width(str_from(margin)));
        size_t space = str_find_last(part, ' ');
        if (part.len < text.len && space < part.len && space > part.len / 2)
            part.len = space + 1;
        *ARENA_PUSH(sheet->arena, sheet->lines, sheet->count) = (struct sheet_line){
            style, str_from(arena_printf(sheet->arena, "%s%.*s", margin, STR_ARG(part)))};
        text = str_skip(text, part.len);
        margin = later_margin;
    } while (text.len);
}

void sheet_add(struct sheet *sheet, enum style style, struct str text)
{
    for (struct str line; str_next(&text, '\n', &line);) {
        line = layout_escape(sheet->arena, line);
        size_t indent = size_min(strspn(line.ptr, " ") + HANG, sheet->width / 2);
        wrap(sheet, style, line, "", arena_printf(sheet->arena, "%*s", (int)indent, ""));
    }
}

void sheet_quote(struct sheet *sheet, enum style style, struct str text)
{
    wrap(sheet, style, layout_escape(sheet->arena, text), "  │ ", "  │ ");
}
