#include "base/json_yaml.h"

#include <yaml.h>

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

static int append(void *out, unsigned char *bytes, size_t len)
{
    buf_add(out, (struct str){(const char *)bytes, len});
    return 1;
}

void json_write_yaml(struct buf *out, yyjson_val *value)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    if (!yaml_emitter_initialize(&emitter))
        abort();
    yaml_emitter_set_output(&emitter, append, out);
    yaml_emitter_set_width(&emitter, -1);
    /* Every string is valid, so only memory can run out. */
    if (!yaml_emitter_open(&emitter) ||
        !yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true) ||
        !yaml_emitter_emit(&emitter, &event) || !emit_value(&emitter, value) ||
        !yaml_document_end_event_initialize(&event, true) || !yaml_emitter_emit(&emitter, &event))
        abort();
    yaml_emitter_delete(&emitter);
}
