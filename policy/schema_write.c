/* The reverse of schema.c. */
#include "policy/schema.h"

struct array {
    const char *items;
    size_t count;
};

static struct array array_at(const void *value)
{
    struct array array;
    memcpy(&array, value, sizeof array);
    return array;
}

static bool same_texts(const struct texts *a, const struct texts *b)
{
    for (size_t i = 0; i < size_min(a->count, b->count); i++)
        if (!str_eq(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

/* A NULL `usual` stands for zeroes. */
static bool is_default(const struct schema_type *type, const void *value, const void *usual)
{
    switch (type->kind) {
    case SCHEMA_TEXT:
    case SCHEMA_PROSE:
        return !((const struct str *)value)->len;
    case SCHEMA_FLAG:
        return *(const bool *)value == (usual && *(const bool *)usual);
    case SCHEMA_NUMBER:
    case SCHEMA_CHOICE:
        return *(const uint32_t *)value == (usual ? *(const uint32_t *)usual : 0);
    case SCHEMA_OBJECT:
        return !((const struct position *)value)->line;
    case SCHEMA_TREE:
        return !((const struct doc_node *)value)->count;
    case SCHEMA_LIST:
    case SCHEMA_MAP:
        break;
    }
    if (usual && type->item == &schema_text)
        return same_texts(value, usual);
    return !array_at(value).count;
}

void schema_write_tree(const struct doc_node *node, struct json parent, const char *key)
{
    if (node->kind == DOC_NULL) {
        json_add_text(parent, key, NULL);
    } else if (node->kind == DOC_SCALAR) {
        json_add_str(parent, key, node->text);
    } else {
        bool map = node->kind == DOC_MAP;
        struct json out = map ? json_add_object(parent, key) : json_add_array(parent, key);
        FOR_EACH(item, *node)
            schema_write_tree(item, out, map ? item->key.ptr : NULL);
    }
}

static void write_value(const struct schema_type *type, const void *value, const void *usual,
                        struct json parent, const char *key);

static void write_entries(const struct schema_type *type, struct array array, struct json out)
{
    for (size_t i = 0; i < array.count; i++) {
        const char *item = array.items + i * schema_size(type->item);
        const struct str *key = (const void *)(item + type->key_offset);
        write_value(type->item, item, NULL, out, type->kind == SCHEMA_MAP ? key->ptr : NULL);
    }
}

/* Writes the only item of the field's list; false if it has none or several. */
static bool write_single(const struct schema_field *field, const char *object, struct json parent,
                         const char *key)
{
    struct array array = array_at(object + field->offset);
    if (array.count == 1)
        write_value(field->type->item, array.items, NULL, parent, key);
    return array.count == 1;
}

static void write_members(const struct schema_type *type, const char *object, const char *usual,
                          struct json out)
{
    size_t written = SIZE_MAX; /* the offset of a list that went out as its only item */
    usual = type->defaults ? type->defaults : usual;
    for (const struct schema_field *field = type->fields; field->key; field++) {
        const void *value = object + field->offset;
        const void *field_usual = usual ? usual + field->offset : NULL;
        bool shown = field->flags & (FIELD_REQUIRED | FIELD_SHOWN) ||
                     (type->shows && type->shows(object, field));
        if (field->offset == written || (!shown && is_default(field->type, value, field_usual)))
            continue;
        if (!(field->flags & FIELD_SINGLE))
            write_value(field->type, value, field_usual, out, field->key);
        else if (write_single(field, object, out, field->key))
            written = field->offset;
    }
}

static void write_value(const struct schema_type *type, const void *value, const void *usual,
                        struct json parent, const char *key)
{
    switch (type->kind) {
    case SCHEMA_TEXT:
    case SCHEMA_PROSE:
        json_add_str(parent, key, *(const struct str *)value);
        break;
    case SCHEMA_FLAG:
        json_add_bool(parent, key, *(const bool *)value);
        break;
    case SCHEMA_NUMBER:
        json_add_int(parent, key, *(const uint32_t *)value);
        break;
    case SCHEMA_CHOICE:
        json_add_text(parent, key, type->words[*(const unsigned *)value]);
        break;
    case SCHEMA_OBJECT:
        if (!type->bare || !write_single(type->bare, value, parent, key))
            write_members(type, value, usual, json_add_object(parent, key));
        break;
    case SCHEMA_LIST:
        write_entries(type, array_at(value), json_add_array(parent, key));
        break;
    case SCHEMA_MAP:
        write_entries(type, array_at(value), json_add_object(parent, key));
        break;
    case SCHEMA_TREE:
        schema_write_tree(value, parent, key);
        break;
    }
}

void schema_write(const struct schema_type *type, const void *object, struct json out)
{
    write_members(type, object, NULL, out);
}
