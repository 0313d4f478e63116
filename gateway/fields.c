#include "gateway/fields.h"

void fields_reject(struct fields *fields, const char *name, const char *format, ...)
{
    if (fields->failure)
        return;
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "'%s' ", name);
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    fields->failure = arena_cstr(fields->arena, buf_str(&text));
}

yyjson_val *fields_any(struct fields *fields, const char *name)
{
    *ARENA_PUSH(fields->arena, fields->asked, fields->asked_count) = name;
    yyjson_val *value = yyjson_obj_get(fields->object, name);
    return yyjson_is_null(value) ? NULL : value;
}

static bool is_text(yyjson_val *value)
{
    return yyjson_is_str(value) && !str_has(json_str(value), '\0');
}

const char *fields_text(struct fields *fields, const char *name)
{
    yyjson_val *value = fields_any(fields, name);
    if (is_text(value))
        return yyjson_get_str(value);
    if (value)
        fields_reject(fields, name, "must be a string with no NUL");
    return NULL;
}

const char *fields_required_text(struct fields *fields, const char *name)
{
    const char *text = fields_text(fields, name);
    if (!text)
        fields_reject(fields, name, "is required");
    return text ? text : "";
}

unsigned fields_choice(struct fields *fields, const char *name, const char *choices)
{
    const char *text = fields_text(fields, name);
    int place = text ? str_choice(choices, str_from(text)) : 0;
    if (place >= 0)
        return (unsigned)place;
    fields_reject(fields, name, "must be one of %s", choices);
    return 0;
}

uint64_t fields_number(struct fields *fields, const char *name, uint64_t fallback, uint64_t max)
{
    yyjson_val *value = fields_any(fields, name);
    uint64_t number = yyjson_get_uint(value);
    if (fields->is_query ? str_to_u64(json_str(value), max, &number)
                         : yyjson_is_int(value) && number <= max)
        return number;
    if (value)
        fields_reject(fields, name, "must be a whole number from 0 to %ju", (uintmax_t)max);
    return fallback;
}

bool fields_switch(struct fields *fields, const char *name)
{
    if (fields->is_query)
        return fields_choice(fields, name, "false|true") == 1;
    yyjson_val *value = fields_any(fields, name);
    if (value && !yyjson_is_bool(value))
        fields_reject(fields, name, "must be true or false");
    return yyjson_is_true(value);
}

const char *const *fields_texts(struct fields *fields, const char *name)
{
    yyjson_val *array = fields_any(fields, name);
    const char **texts = arena_alloc(fields->arena, yyjson_arr_size(array) + 1, sizeof *texts);
    yyjson_arr_iter items = yyjson_arr_iter_with(array);
    size_t count = 0;
    for (yyjson_val *item; is_text(item = yyjson_arr_iter_next(&items));)
        texts[count++] = yyjson_get_str(item);
    if (array && (!yyjson_is_arr(array) || count < yyjson_arr_size(array)))
        fields_reject(fields, name, "must be an array of strings with no NUL");
    return texts;
}

yyjson_val *fields_text_map(struct fields *fields, const char *name)
{
    yyjson_val *object = fields_any(fields, name);
    bool valid = !object || yyjson_is_obj(object);
    yyjson_obj_iter keys = yyjson_obj_iter_with(object);
    for (yyjson_val *key; valid && (key = yyjson_obj_iter_next(&keys));)
        valid = is_text(key) && is_text(yyjson_obj_iter_get_val(key));
    if (!valid)
        fields_reject(fields, name, "must be an object of strings with no NUL");
    return valid ? object : NULL;
}

static size_t asked_place(const struct fields *fields, struct str name)
{
    size_t place = 0;
    while (place < fields->asked_count && !str_eq(name, str_from(fields->asked[place])))
        place++;
    return place;
}

static bool fail_unknown(const struct fields *fields, struct str name, struct err *err)
{
    AUTO_BUF struct buf known = {0};
    for (size_t i = 0; i < fields->asked_count; i++)
        buf_printf(&known, "%s%s", i ? ", " : "choose from ", fields->asked[i]);
    return fail(err, "'%.*s' is unknown; %s", STR_ARG(str_head(name, 80)),
                known.len ? buf_cstr(&known) : "leave it out");
}

bool fields_check(const struct fields *fields, struct err *err)
{
    if (fields->object && !yyjson_is_obj(fields->object))
        return fail(err, "expected a JSON object");
    /* A misspelt name comes first, as it explains a missing one. */
    bool *seen = arena_alloc(fields->arena, fields->asked_count, sizeof *seen);
    yyjson_obj_iter keys = yyjson_obj_iter_with(fields->object);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));) {
        size_t place = asked_place(fields, json_str(key));
        if (place == fields->asked_count)
            return fail_unknown(fields, json_str(key), err);
        if (seen[place])
            return fail(err, "'%s' is given twice; keep one", fields->asked[place]);
        seen[place] = true;
    }
    return !fields->failure || fail(err, "%s", fields->failure);
}
