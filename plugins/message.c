#include "plugins/message.h"

#include "base/text.h"

void message_write_string(struct buf *out, struct str text, bool as_bytes)
{
    buf_add_char(out, '"');
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.ptr[i];
        if (byte < ' ') {
            buf_add(out, STR("\\u00"));
            buf_add_hex(out, &byte, 1);
        } else if (byte >= 0x80 && as_bytes) {
            buf_add_char(out, (char)(0xc0 | byte >> 6));
            buf_add_char(out, (char)(0x80 | (byte & 0x3f)));
        } else {
            if (byte == '"' || byte == '\\')
                buf_add_char(out, '\\');
            buf_add_char(out, (char)byte);
        }
    }
    buf_add_char(out, '"');
}

static void write_value(struct buf *out, yyjson_mut_val *value)
{
    size_t i, count;
    yyjson_mut_val *key, *item;
    if (yyjson_mut_is_str(value)) {
        struct str text = {yyjson_mut_get_str(value), yyjson_mut_get_len(value)};
        message_write_string(out, text, true);
    } else if (yyjson_mut_is_arr(value)) {
        buf_add_char(out, '[');
        yyjson_mut_arr_foreach(value, i, count, item) {
            buf_add(out, i ? STR(",") : STR(""));
            write_value(out, item);
        }
        buf_add_char(out, ']');
    } else if (yyjson_mut_is_obj(value)) {
        buf_add_char(out, '{');
        yyjson_mut_obj_foreach(value, i, count, key, item) {
            buf_add(out, i ? STR(",") : STR(""));
            write_value(out, key);
            buf_add_char(out, ':');
            write_value(out, item);
        }
        buf_add_char(out, '}');
    } else {
        json_write(out, (struct json){.value = value});
    }
}

void message_write(struct buf *out, struct json message)
{
    write_value(out, message.value);
    buf_add_char(out, '\n');
}

/* In place: the parser's copy of the text is ours. */
static void narrow_string(yyjson_val *value)
{
    struct str rest = json_str(value);
    char *bytes = (char *)rest.ptr;
    size_t len = 0;
    for (uint32_t code; rest.len; bytes[len++] = (char)code)
        rest = str_skip(rest, utf8_decode(rest, &code));
    bytes[len] = '\0';
    yyjson_set_strn(value, bytes, len);
}

bool message_read(struct arena *arena, struct str line, yyjson_val **out, struct err *err)
{
    if (!json_parse(arena, line, out, err))
        return false;
    /* A document's values lie in one array. */
    for (yyjson_val *value = *out, *end = unsafe_yyjson_get_next(*out); value < end; value++)
        if (yyjson_is_str(value))
            narrow_string(value);
    return true;
}
