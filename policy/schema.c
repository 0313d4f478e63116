#include "policy/schema.h"

#include "base/text.h"

enum { QUOTE_MAX = 80 };

const struct schema_type schema_text = {.kind = SCHEMA_TEXT};
const struct schema_type schema_texts = {LIST_OF(schema_text)};
const struct schema_type schema_prose = {.kind = SCHEMA_PROSE};
const struct schema_type schema_flag = {.kind = SCHEMA_FLAG};
const struct schema_type schema_number = {.kind = SCHEMA_NUMBER, .max = UINT32_MAX};
const struct schema_type schema_tree = {.kind = SCHEMA_TREE};

/* A value on its way from the tree to a struct. */
struct reading {
    struct schema_reader *reader;
    const struct schema_type *type;
    const struct doc_node *node;
    const char *key; /* that it is under, for messages; NULL at the top */
    bool is_item;    /* of the list or map under `key` */
};

struct array {
    void *items;
    size_t count;
};

/* Collects the valid words in a place, to suggest one for a wrong word. */
struct suggestion {
    struct str wrong;
    const char *nearest;
    size_t distance;
    struct buf all;
};

const char *texts_join(struct arena *arena, struct texts texts, const char *separator)
{
    AUTO_BUF struct buf joined = {0};
    FOR_EACH(text, texts)
        buf_printf(&joined, "%s%.*s", text == texts.items ? "" : separator, STR_ARG(*text));
    return arena_cstr(arena, buf_str(&joined));
}

void schema_warn(struct schema_reader *reader, struct position at, const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    buf_printf(&line, "%s:%u:%u: warning: ", reader->file, at.line, at.column);
    va_list args;
    va_start(args, format);
    buf_vprintf(&line, format, args);
    va_end(args);
    text_escape(reader->warnings, buf_str(&line), "");
    buf_add_char(reader->warnings, '\n');
}

struct position schema_where(const struct doc_node *map, const char *key)
{
    const struct doc_node *value = doc_get(map, key);
    return value ? value->key_at : map->at;
}

static void consider(struct suggestion *s, const char *word)
{
    size_t distance = str_distance(s->wrong, str_from(word));
    if (s->wrong.len > 3 && str_starts(str_from(word), s->wrong))
        distance = size_min(distance, 2);
    if (!s->nearest || distance < s->distance) {
        s->nearest = word;
        s->distance = distance;
    }
    buf_printf(&s->all, "%s%s", s->all.len ? ", " : "", word);
}

static bool fail_unknown(struct schema_reader *reader, struct position at, const char *what,
                         struct suggestion *s)
{
    AUTO_BUF struct buf all = s->all;
    struct str wrong = str_head(s->wrong, QUOTE_MAX);
    if (s->distance <= 1 + s->wrong.len / 3)
        return schema_fail(reader, at, "unknown %s '%.*s'; did you mean '%s'?", what,
                           STR_ARG(wrong), s->nearest);
    /* A value that is only spelt alike may mean far more, as 'tcp' does for 'https'. */
    if (strcmp(what, "key") != 0)
        return schema_fail(reader, at, "unknown %s '%.*s' (valid here: %s)", what, STR_ARG(wrong),
                           buf_cstr(&all));
    return schema_fail(reader, at, "unknown %s '%.*s'; the nearest is '%s' (valid here: %s)", what,
                       STR_ARG(wrong), s->nearest, buf_cstr(&all));
}

static bool fail_shape(const struct reading *r, const char *expected)
{
    static const char *const shapes[] = {
        [DOC_NULL] = "empty", [DOC_SCALAR] = "text", [DOC_LIST] = "a list", [DOC_MAP] = "a map"};
    AUTO_BUF struct buf text = {0};
    if (r->key)
        buf_printf(&text, "%s'%s' is ", r->is_item ? "an entry of " : "", r->key);
    else
        buf_add(&text, STR("the document is "));
    if (r->node->kind == DOC_SCALAR)
        buf_printf(&text, "'%.*s'", STR_ARG(str_head(r->node->text, QUOTE_MAX)));
    else
        buf_add(&text, str_from(shapes[r->node->kind]));
    return schema_fail(r->reader, r->node->at, "%s; write %s", buf_cstr(&text), expected);
}

static bool copy_text(struct schema_reader *reader, struct str text, struct position at,
                      struct str *out)
{
    for (size_t i = 0; i < text.len; i++)
        if ((unsigned char)text.ptr[i] < ' ' || text.ptr[i] == '\x7f')
            return schema_fail(reader, at, "a line break or control character in '%.*s'; remove it",
                               STR_ARG(str_head(text, QUOTE_MAX)));
    *out = arena_str(reader->arena, text);
    return true;
}

static bool read_text(const struct reading *r, struct str *out)
{
    if (r->node->kind != DOC_SCALAR)
        return fail_shape(r, "one text value, in quotes if it starts with '[' or '{'");
    if (r->type->kind == SCHEMA_TEXT)
        return copy_text(r->reader, r->node->text, r->node->at, out);
    *out = arena_str(r->reader->arena, r->node->text);
    return true;
}

static bool read_flag(const struct reading *r, bool *out)
{
    *out = str_eq_nocase(r->node->text, STR("true"));
    return *out || str_eq_nocase(r->node->text, STR("false")) || fail_shape(r, "true or false");
}

static bool read_number(const struct reading *r, uint32_t *out)
{
    struct str text = r->node->text;
    uint64_t value;
    /* Some YAML readers take a leading zero for octal. */
    if (str_to_u64(text, r->type->max, &value) && value >= r->type->min &&
        (text.len == 1 || text.ptr[0] != '0')) {
        *out = (uint32_t)value;
        return true;
    }
    AUTO_BUF struct buf expected = {0};
    if (r->type->min < r->type->max)
        buf_printf(&expected, "a plain whole number from %u to ", r->type->min);
    buf_add_u64(&expected, r->type->max);
    return fail_shape(r, buf_cstr(&expected));
}

static bool read_choice(const struct reading *r, unsigned *out)
{
    const char *const *words = r->type->words;
    for (*out = 0; words[*out]; ++*out)
        if (*words[*out] && str_eq_nocase(r->node->text, str_from(words[*out])))
            return true;
    struct suggestion s = {.wrong = r->node->text};
    for (; *words; words++)
        if (**words)
            consider(&s, *words);
    if (r->node->kind == DOC_SCALAR)
        return fail_unknown(r->reader, r->node->at, r->key ? r->key : "value", &s);
    AUTO_BUF struct buf expected = {0};
    buf_printf(&expected, "one of: %s", buf_cstr(&s.all));
    buf_free(&s.all);
    return fail_shape(r, buf_cstr(&expected));
}

static bool read_value(const struct reading *r, void *out);

size_t schema_size(const struct schema_type *type)
{
    if (type->size)
        return type->size;
    return type->kind == SCHEMA_NUMBER ? sizeof(uint32_t) : sizeof(struct str);
}

static bool read_entries(const struct reading *r, const struct doc_node *nodes, size_t count,
                         void *out)
{
    size_t size = schema_size(r->type->item);
    struct array array = {arena_alloc(r->reader->arena, count, size), count};
    for (size_t i = 0; i < count; i++) {
        char *item = (char *)array.items + i * size;
        struct reading entry = {r->reader, r->type->item, &nodes[i], r->key, nodes != r->node};
        if (!read_value(&entry, item))
            return false;
        if (r->type->kind == SCHEMA_MAP && !copy_text(r->reader, nodes[i].key, nodes[i].key_at,
                                                      (void *)(item + r->type->key_offset)))
            return false;
    }
    memcpy(out, &array, sizeof array);
    return true;
}

static bool read_field(const struct reading *r, const struct schema_field *field,
                       const struct doc_node *node, void *object)
{
    struct reading value = {r->reader, field->type, node, field->key, false};
    void *out = (char *)object + field->offset;
    return field->flags & FIELD_SINGLE ? read_entries(&value, node, 1, out)
                                       : read_value(&value, out);
}

static bool read_member(const struct reading *r, const struct doc_node *member, void *object)
{
    for (const struct schema_field *field = r->type->fields; field->key; field++)
        if (str_eq(member->key, str_from(field->key)))
            return read_field(r, field, member, object);
    struct suggestion s = {.wrong = member->key};
    for (const struct schema_field *field = r->type->fields; field->key; field++)
        consider(&s, field->key);
    return fail_unknown(r->reader, member->key_at, "key", &s);
}

static bool read_object(const struct reading *r, void *out)
{
    const struct doc_node *node = r->node;
    if (r->type->defaults)
        memcpy(out, r->type->defaults, r->type->size);
    *(struct position *)out = node->key_at.line ? node->key_at : node->at;
    if (node->kind == DOC_SCALAR && r->type->bare)
        return read_field(r, r->type->bare, node, out);
    if (node->kind != DOC_MAP) {
        AUTO_BUF struct buf expected = {0};
        buf_printf(&expected, "a map, such as {%s: ...}", r->type->fields[0].key);
        return fail_shape(r, buf_cstr(&expected));
    }
    for (size_t i = 0; i < node->count; i++)
        if (!read_member(r, &node->items[i], out))
            return false;
    for (const struct schema_field *field = r->type->fields; field->key; field++)
        if (field->flags & FIELD_REQUIRED && !doc_get(node, field->key))
            return schema_fail(r->reader, node->at, "'%s' is missing here; add it", field->key);
    return true;
}

static bool read_by_kind(const struct reading *r, void *out)
{
    const struct doc_node *node = r->node;
    switch (r->type->kind) {
    case SCHEMA_TEXT:
    case SCHEMA_PROSE:
        return read_text(r, out);
    case SCHEMA_FLAG:
        return read_flag(r, out);
    case SCHEMA_NUMBER:
        return read_number(r, out);
    case SCHEMA_CHOICE:
        return read_choice(r, out);
    case SCHEMA_OBJECT:
        return read_object(r, out);
    case SCHEMA_LIST:
        if (node->kind != DOC_LIST && node->kind != DOC_NULL)
            return fail_shape(r, "a list, with '- ' before each entry");
        return read_entries(r, node->items, node->count, out);
    case SCHEMA_MAP:
    case SCHEMA_TREE:
        break;
    }
    if (node->kind != DOC_MAP)
        return fail_shape(r, "a map of 'key: value' entries, or {} for none");
    if (r->type->kind == SCHEMA_MAP)
        return read_entries(r, node->items, node->count, out);
    *(struct doc_node *)out = doc_copy(r->reader->arena, node);
    return true;
}

static bool read_value(const struct reading *r, void *out)
{
    bool done = false;
    if (r->type->before && !r->type->before(r->reader, r->node, &done))
        return false;
    return done ||
           (read_by_kind(r, out) && (!r->type->after || r->type->after(r->reader, r->node, out)));
}

bool schema_read(struct schema_reader *reader, const struct schema_type *type,
                 const struct doc_node *node, void *out)
{
    return read_value(&(struct reading){reader, type, node, NULL, false}, out);
}
