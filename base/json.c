#include "base/json.h"

#include "base/text.h"
#include "base/times.h"

static void *allocate(void *arena, size_t size)
{
    return arena_alloc(arena, size, 1);
}

static void *reallocate(void *arena, void *block, size_t old_size, size_t size)
{
    void *moved = arena_alloc(arena, size, 1);
    return block ? memcpy(moved, block, size_min(old_size, size)) : moved;
}

static void leave(void *arena, void *block)
{
    (void)arena;
    (void)block;
}

static yyjson_alc allocator_of(struct arena *arena)
{
    return (yyjson_alc){.malloc = allocate, .realloc = reallocate, .free = leave, .ctx = arena};
}

struct json json_object(struct arena *arena)
{
    yyjson_alc allocator = allocator_of(arena);
    yyjson_mut_doc *doc = yyjson_mut_doc_new(&allocator);
    return (struct json){doc, yyjson_mut_obj(doc)};
}

static yyjson_mut_val *make_string(yyjson_mut_doc *doc, struct str text)
{
    if (utf8_valid(text))
        return yyjson_mut_strncpy(doc, text.len ? text.ptr : "", text.len);
    AUTO_BUF struct buf valid = {0};
    for (size_t len; text.len; text = str_skip(text, size_max(len, 1))) {
        uint32_t code;
        len = utf8_decode(text, &code);
        if (len)
            buf_add(&valid, str_head(text, len));
        else
            text_escape(&valid, str_head(text, 1), "");
    }
    return yyjson_mut_strncpy(doc, valid.ptr, valid.len);
}

static struct json add(struct json parent, const char *key, yyjson_mut_val *value)
{
    if (key)
        yyjson_mut_obj_add(parent.value, make_string(parent.doc, str_from(key)), value);
    else
        yyjson_mut_arr_append(parent.value, value);
    return (struct json){parent.doc, value};
}

void json_add_str(struct json parent, const char *key, struct str text)
{
    add(parent, key, make_string(parent.doc, text));
}

void json_add_text(struct json parent, const char *key, const char *text)
{
    add(parent, key, text ? make_string(parent.doc, str_from(text)) : yyjson_mut_null(parent.doc));
}

void json_add_int(struct json parent, const char *key, int64_t number)
{
    add(parent, key, yyjson_mut_sint(parent.doc, number));
}

void json_add_bool(struct json parent, const char *key, bool truth)
{
    add(parent, key, yyjson_mut_bool(parent.doc, truth));
}

void json_add_copy(struct json parent, const char *key, yyjson_val *value)
{
    add(parent, key, value ? yyjson_val_mut_copy(parent.doc, value) : yyjson_mut_null(parent.doc));
}

void json_add_time(struct json parent, const char *key, uint64_t ms)
{
    json_add_text(parent, key, ms ? timestamp_of(ms / 1000).text : NULL);
}

void json_add_texts(struct json parent, const char *key, const char *const *list)
{
    struct json array = json_add_array(parent, key);
    for (; list && *list; list++)
        json_add_text(array, NULL, *list);
}

struct json json_add_object(struct json parent, const char *key)
{
    return add(parent, key, yyjson_mut_obj(parent.doc));
}

struct json json_add_array(struct json parent, const char *key)
{
    return add(parent, key, yyjson_mut_arr(parent.doc));
}

void json_write(struct buf *out, struct json json)
{
    size_t len;
    AUTO_SECRET_ARENA struct arena scratch = {0};
    yyjson_alc wiped = allocator_of(&scratch);
    char *text = yyjson_mut_val_write_opts(json.value, 0, out->secret ? &wiped : NULL, &len, NULL);
    /* Every string is valid, so only memory can have run out. */
    if (!text)
        abort();
    buf_add(out, (struct str){text, len});
    if (!out->secret)
        free(text);
}

struct str json_object_text(struct arena *arena, yyjson_val *object)
{
    yyjson_alc allocator = allocator_of(arena);
    if (!object)
        return STR("{}");
    return str_from(
        yyjson_val_write_opts(object, YYJSON_WRITE_ALLOW_INVALID_UNICODE, &allocator, NULL, NULL));
}

yyjson_val *json_merge_texts(struct arena *arena, yyjson_val *object, yyjson_val *changes)
{
    struct json merged = json_object(arena);
    size_t i, count;
    yyjson_val *key, *value;
    yyjson_obj_foreach(object, i, count, key, value)
        if (!yyjson_obj_get(changes, json_str(key).ptr))
            json_add_str(merged, json_str(key).ptr, json_str(value));
    yyjson_obj_foreach(changes, i, count, key, value)
        if (json_str(value).len)
            json_add_str(merged, json_str(key).ptr, json_str(value));
    return json_freeze(merged);
}

yyjson_val *json_freeze(struct json json)
{
    return yyjson_doc_get_root(yyjson_mut_val_imut_copy(json.value, &json.doc->alc));
}

yyjson_val *json_copy(struct arena *arena, yyjson_val *value)
{
    struct json copy = json_object(arena);
    copy.value = yyjson_val_mut_copy(copy.doc, value);
    return json_freeze(copy);
}

bool json_parse(struct arena *arena, struct str text, yyjson_val **out, struct err *err)
{
    yyjson_alc allocator = allocator_of(arena);
    yyjson_read_err fault;
    yyjson_doc *doc = yyjson_read_opts((char *)text.ptr, text.len, 0, &allocator, &fault);
    if (!doc) {
        size_t line, column, character;
        yyjson_locate_pos(text.ptr, text.len, fault.pos, &line, &column, &character);
        return fail(err, "invalid JSON at line %zu, column %zu: %s", size_max(line, 1),
                    size_max(column, 1), fault.msg);
    }
    *out = yyjson_doc_get_root(doc);
    return true;
}

struct str json_str(yyjson_val *value)
{
    if (!yyjson_is_str(value))
        return STR("");
    return (struct str){yyjson_get_str(value), yyjson_get_len(value)};
}

const char *json_get_text(yyjson_val *object, const char *key)
{
    return json_str(yyjson_obj_get(object, key)).ptr;
}

int64_t json_get_int(yyjson_val *object, const char *key)
{
    return yyjson_get_sint(yyjson_obj_get(object, key));
}
