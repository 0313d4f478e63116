#include "proxy/inspect/strict.h"

#include "policy/load.h"

enum { SHOWN_MAX = 64, FIELDS_SHOWN_MAX = 8 };

struct request_content *contents_add(struct arena *arena, struct contents *contents,
                                     enum content_kind kind)
{
    struct request_content *content = ARENA_PUSH(arena, contents->items, contents->count);
    content->kind = kind;
    return content;
}

static void add_word(struct buf *out, const char *before, struct str word)
{
    if (word.len)
        buf_printf(out, "%s%.*s", before, STR_ARG(str_head(word, SHOWN_MAX)));
}

static void describe_operation(const struct graphql_operation *operation, struct buf *out)
{
    add_word(out, "", str_from(operation_type.words[operation->type]));
    add_word(out, " ", operation->name);
    for (size_t i = 0; i < size_min(operation->fields.count, FIELDS_SHOWN_MAX); i++)
        add_word(out, i ? " " : " {", operation->fields.items[i]);
    buf_add(out, operation->fields.count > FIELDS_SHOWN_MAX ? STR(" ...}") : STR("}"));
}

void content_describe(const struct request_content *content, struct buf *out)
{
    if (content->kind == CONTENT_GRAPHQL)
        describe_operation(&content->operation, out);
    if (content->kind == CONTENT_RESPONSE)
        buf_add(out, STR("a response"));
    add_word(out, "persisted query ", content->persisted_id);
    add_word(out, "", content->rpc_method);
    add_word(out, " ", content->tool);
    add_word(out, content->deletes_ref ? "deleting " : "pushing to ", content->ref);
}

/* ---- JSON ---- */

static int compare_keys(const void *a, const void *b)
{
    return str_compare(*(const struct str *)a, *(const struct str *)b);
}

static bool check_keys(yyjson_val *object, struct err *err)
{
    if (yyjson_obj_size(object) < 2)
        return true;
    AUTO_FREE struct str *keys = mem_alloc(yyjson_obj_size(object), sizeof *keys);
    yyjson_val *key, *value;
    size_t index, count;
    yyjson_obj_foreach(object, index, count, key, value)
        keys[index] = json_str(key);
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (str_eq(keys[i - 1], keys[i]))
            return fail(err, "a JSON object has the same key twice; write each once");
    return true;
}

static bool check_tree(yyjson_val *node, unsigned depth, struct err *err)
{
    if (!yyjson_is_ctn(node))
        return true;
    if (depth == STRICT_DEPTH_MAX)
        return fail(err, "the JSON is nested more than %d deep; flatten it", STRICT_DEPTH_MAX);
    yyjson_val *key, *value;
    size_t index, count;
    yyjson_arr_foreach(node, index, count, value)
        if (!check_tree(value, depth + 1, err))
            return false;
    yyjson_obj_foreach(node, index, count, key, value)
        if (!check_tree(value, depth + 1, err))
            return false;
    return check_keys(node, err);
}

bool strict_json(struct arena *arena, struct str text, yyjson_val **out, struct err *err)
{
    return json_parse(arena, text, out, err) && check_tree(*out, 0, err);
}

/* Some decoders ignore case and punctuation, and some read "key[0]" as a part of "key". */
static bool resembles(struct str key, struct str name)
{
    key = str_head(key, 1 + str_find(str_skip(key, 1), '['));
    for (size_t k = 0, n = 0;; k++, n++) {
        while (k < key.len && !ascii_is_alnum(key.ptr[k]))
            k++;
        while (n < name.len && !ascii_is_alnum(name.ptr[n]))
            n++;
        if (k == key.len || n == name.len)
            return k == key.len && n == name.len;
        if (ascii_lower(key.ptr[k]) != ascii_lower(name.ptr[n]))
            return false;
    }
}

struct str strict_lookalike(struct str key, const char *names)
{
    for (struct str rest = str_from(names), name; str_next(&rest, '|', &name);)
        if (resembles(key, name))
            return name;
    return STR("");
}

/* Beyond ASCII, Go and Java fold letters such as U+017F into it; C stops at a NUL. */
static bool is_plain_key(struct str key)
{
    for (size_t i = 0; i < key.len; i++)
        if ((uint8_t)key.ptr[i] < ' ' || (uint8_t)key.ptr[i] > '~')
            return false;
    return !str_eq(key, STR("__proto__"));
}

bool strict_object(yyjson_val *object, const char *names, struct err *err)
{
    if (!yyjson_is_obj(object))
        return fail(err, "a JSON object was expected; send one");
    yyjson_val *key, *value;
    size_t index, count;
    yyjson_obj_foreach(object, index, count, key, value) {
        if (!is_plain_key(json_str(key)))
            return fail(err, "a key is '__proto__' or not printable ASCII, which servers read "
                             "differently; remove it");
        struct str name = strict_lookalike(json_str(key), names);
        if (name.len && !str_eq(name, json_str(key)))
            return fail(err, "some servers take the key '%.*s' for '%.*s'; spell it exactly",
                        STR_ARG(str_head(json_str(key), SHOWN_MAX)), STR_ARG(name));
    }
    return true;
}

bool strict_batch(yyjson_val *value, size_t max, struct err *err)
{
    size_t count = yyjson_arr_size(value);
    return (count > 0 && count <= max) ||
           fail(err, "the batch has %zu members; send from 1 to %zu", count, max);
}

/* ---- HTTP ---- */

bool strict_header(const struct http_head *head, const char *name, struct str *value,
                   struct err *err)
{
    const struct http_field *found = NULL;
    for (size_t i = 0; i < head->fields.count; i++) {
        const struct http_field *field = &head->fields.items[i];
        if (!resembles(field->name, str_from(name)))
            continue;
        if (found || !str_eq_nocase(field->name, str_from(name)))
            return fail(err, "the header %s is repeated or misspelled; send it once", name);
        found = field;
    }
    *value = found ? found->value : STR("");
    return true;
}

/* A server that is told of another type or character set reads other words in the same bytes. */
static bool is_plain_json(struct str type)
{
    struct str part = {0};
    str_next(&type, ';', &part);
    if (!http_list_has(STR("application/json,application/json-rpc"), str_trim(part)))
        return false;
    while (str_next(&type, ';', &part))
        if (!http_list_has(STR("charset=utf-8,charset=utf8,charset=\"utf-8\""), str_trim(part)))
            return false;
    return true;
}

bool strict_query(const struct target *target, struct err *err)
{
    if (!target->query_is_text || str_has(target->query, ';'))
        return fail(err, "the URL's query has a ';', a bad escape or bytes that are not text; "
                         "percent-encode it as UTF-8");
    for (struct str rest = target->parameters, key, value;
         target_next_parameter(&rest, &key, &value);)
        if (!is_plain_key(key))
            return fail(err, "a name in the URL's query is not plain ASCII; remove it");
    return true;
}

bool strict_posted_json(struct arena *arena, const struct http_head *head,
                        const struct target *target, const char *names, struct str body,
                        yyjson_val **out, struct err *err)
{
    struct str type, encoding;
    if (!strict_header(head, "Content-Type", &type, err) ||
        !strict_header(head, "Content-Encoding", &encoding, err) || !strict_query(target, err))
        return false;
    if (!is_plain_json(type))
        return fail(err, "only JSON in UTF-8 can be inspected; send it with "
                         "'Content-Type: application/json'");
    if (encoding.len && !str_eq_nocase(encoding, STR("identity")))
        return fail(err, "the body has a Content-Encoding; send it uncompressed");
    for (struct str rest = target->parameters, key, value;
         target_next_parameter(&rest, &key, &value);) {
        struct str name = strict_lookalike(key, names);
        if (name.len)
            return fail(err, "some servers prefer the URL's '%.*s' to the body's; remove it",
                        STR_ARG(name));
    }
    return strict_json(arena, body, out, err);
}
