#include "cli/output.h"

#include "base/text.h"

#include <yaml.h>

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

/* Could a reader take it for a number, a date, a boolean or a null? */
static bool needs_quotes(struct str text)
{
    char lower[6] = {0};
    for (size_t i = 0; text.len < sizeof lower && i < text.len; i++)
        lower[i] = ascii_lower(text.ptr[i]);
    char first = text.len ? text.ptr[0] : '\0';
    return !(first == '/' || (ascii_is_alnum(first) && !ascii_is_digit(first))) ||
           str_has(text, '\n') ||
           str_choice("true|false|null|yes|no|on|off|y|n", str_from(lower)) >= 0;
}

static bool emit_scalar(yaml_emitter_t *emitter, yyjson_val *value)
{
    bool is_text = yyjson_is_str(value);
    AUTO_FREE char *literal = is_text ? NULL : yyjson_val_write(value, 0, NULL);
    struct str text = is_text ? json_str(value) : str_from(literal ? literal : "null");
    yaml_scalar_style_t style =
        is_text && needs_quotes(text) ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE;
    yaml_event_t event;
    return yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text.ptr,
                                        (int)text.len, true, true, style) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit_value(yaml_emitter_t *emitter, yyjson_val *value)
{
    yaml_event_t event;
    if (yyjson_is_obj(value)) {
        yaml_mapping_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE);
        bool ok = yaml_emitter_emit(emitter, &event);
        yyjson_obj_iter keys = yyjson_obj_iter_with(value);
        for (yyjson_val *key; ok && (key = yyjson_obj_iter_next(&keys));)
            ok = emit_scalar(emitter, key) && emit_value(emitter, yyjson_obj_iter_get_val(key));
        return ok && yaml_mapping_end_event_initialize(&event) &&
               yaml_emitter_emit(emitter, &event);
    }
    if (!yyjson_is_arr(value))
        return emit_scalar(emitter, value);
    yaml_sequence_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_SEQUENCE_STYLE);
    bool ok = yaml_emitter_emit(emitter, &event);
    yyjson_arr_iter items = yyjson_arr_iter_with(value);
    for (yyjson_val *item; ok && (item = yyjson_arr_iter_next(&items));)
        ok = emit_value(emitter, item);
    return ok && yaml_sequence_end_event_initialize(&event) && yaml_emitter_emit(emitter, &event);
}

/* A write that fails is noticed on stdout, when the command ends. */
void output_yaml(yyjson_val *value)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output_file(&emitter, stdout);
    yaml_emitter_set_width(&emitter, -1);
    (void)(yaml_emitter_open(&emitter) &&
           yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true) &&
           yaml_emitter_emit(&emitter, &event) && emit_value(&emitter, value) &&
           yaml_document_end_event_initialize(&event, true) && yaml_emitter_emit(&emitter, &event));
    yaml_emitter_delete(&emitter);
}

void output_line(FILE *to, const char *format, ...)
{
    AUTO_BUF struct buf raw = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&raw, format, args);
    va_end(args);
    AUTO_BUF struct buf line = {0};
    text_escape(&line, buf_str(&raw), "");
    (void)fprintf(to, "%s\n", buf_cstr(&line));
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
