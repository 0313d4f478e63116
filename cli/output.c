#include "cli/output.h"

#include "base/json_yaml.h"
#include "base/text.h"

enum { COLUMN_GAP = 2 };

bool output_structured(const struct args *args, yyjson_val *value)
{
    struct str format = str_from(args_value(args, "output"));
    if (str_eq(format, STR("json")))
        output_json(value);
    else if (str_eq(format, STR("yaml")))
        output_yaml(value);
    else
        return false;
    return true;
}

/* Both formats come out as ASCII, with escapes that their readers undo. */
void output_json(yyjson_val *value)
{
    AUTO_FREE char *text =
        yyjson_val_write(value, YYJSON_WRITE_PRETTY_TWO_SPACES | YYJSON_WRITE_ESCAPE_UNICODE, NULL);
    puts(text ? text : "null");
}

/* A write that fails is noticed on stdout, when the command ends. */
void output_yaml(yyjson_val *value)
{
    AUTO_BUF struct buf text = {0};
    json_write_yaml(&text, value);
    (void)fputs(buf_cstr(&text), stdout);
}

void output_line(FILE *to, const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    va_list args;
    va_start(args, format);
    text_escape_line(&line, format, args);
    va_end(args);
    (void)fputs(buf_cstr(&line), to);
}

void output_block(struct str text, int indent)
{
    for (struct str line; str_next(&text, '\n', &line);)
        output_line(stdout, "%*s%.*s", line.len ? indent : 0, "", STR_ARG(line));
}

void table_add(struct table *table, const char *const *cells, size_t count)
{
    if (table->columns == 0)
        table->columns = count;
    for (size_t i = 0; i < table->columns; i++) {
        AUTO_BUF struct buf cell = {0};
        text_escape(&cell, str_from(i < count ? cells[i] : NULL), "");
        *ARENA_PUSH(table->arena, table->cells, table->count) =
            arena_cstr(table->arena, buf_str(&cell));
    }
}

static size_t character_count(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += ((uint8_t)*text & 0xc0) != 0x80;
    return count;
}

void table_print(const struct table *table)
{
    if (table->columns == 0)
        return;
    size_t *widths = arena_alloc(table->arena, table->columns, sizeof *widths);
    for (size_t i = 0; i < table->count; i++) {
        size_t *width = &widths[i % table->columns];
        *width = size_max(*width, character_count(table->cells[i]));
    }
    size_t padding = 0; /* owed before the next cell, so that no line ends in spaces */
    for (size_t i = 0; i < table->count; i++) {
        const char *cell = table->cells[i];
        if (cell[0]) {
            printf("%*s%s", (int)padding, "", cell);
            padding = 0;
        }
        padding += widths[i % table->columns] + COLUMN_GAP - character_count(cell);
        if ((i + 1) % table->columns == 0) {
            putchar('\n');
            padding = 0;
        }
    }
}
