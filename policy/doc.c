#include "policy/doc.h"

#include "base/json.h"
#include "base/map.h"
#include "base/text.h"

#include <yaml.h>

/* What a subtree counts for once its aliases are expanded. */
struct weight {
    size_t nodes, aliases, depth;
};

struct anchor {
    struct doc_node node;
    struct weight weight;
};

struct builder {
    struct arena *arena;
    const char *file;
    struct str text;
    struct err *err;
    yaml_parser_t parser;
    yaml_event_t event;
    struct map anchors;
    struct buf pending;  /* the items of the lists and maps that are still open */
    struct weight total; /* `depth` is the deepest level reached in the current subtree */
};

void doc_error(struct err *err, const char *file, struct position at, const char *format, ...)
{
    AUTO_BUF struct buf cause = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&cause, format, args);
    va_end(args);
    if (file[0])
        err_set(err, "%s:%u:%u: %s", file, at.line, at.column, buf_cstr(&cause));
    else
        err_set(err, "%s", buf_cstr(&cause));
}

#define refuse(builder, at, ...) doc_fail((builder)->err, (builder)->file, at, __VA_ARGS__)

static struct position position_of_mark(yaml_mark_t mark)
{
    return (struct position){(uint32_t)mark.line + 1, (uint32_t)mark.column + 1};
}

static struct position position_of_offset(struct str text, size_t offset)
{
    struct position at = {1, 1};
    for (size_t i = 0; i < size_min(offset, text.len); i++)
        at = text.ptr[i] == '\n' ? (struct position){at.line + 1, 1}
                                 : (struct position){at.line, at.column + 1};
    return at;
}

static const char *syntax_remedy(const struct builder *b, struct position at)
{
    struct str rest = b->text, line = {0};
    for (uint32_t i = 0; i < at.line && str_next(&rest, '\n', &line);)
        i++;
    if (str_contains(str_from(b->parser.context), STR("alias")))
        return "put quotes around a value that starts with '*'";
    if (str_has(str_head(line, at.column), '\t'))
        return "indent with spaces, not tabs";
    if (str_starts(line, STR("```")))
        return "remove the Markdown fence";
    if (str_contains(b->text, STR("\xc2\xa0")))
        return "replace the file's non-breaking spaces with plain ones";
    if (str_contains(b->text, STR("// ")))
        return "start comments with '#', and check the indentation, quotes and brackets";
    return "check the indentation, quotes and brackets here and just above";
}

static bool next_event(struct builder *b)
{
    yaml_event_delete(&b->event);
    if (yaml_parser_parse(&b->parser, &b->event))
        return true;
    const char *problem = b->parser.problem ? b->parser.problem : "out of memory";
    if (b->parser.error == YAML_READER_ERROR)
        return refuse(b, position_of_offset(b->text, b->parser.problem_offset),
                      "%s; save the file as plain UTF-8 text", problem);
    struct position at = position_of_mark(b->parser.problem_mark);
    return refuse(b, at, "not valid YAML or JSON: %s; %s", problem, syntax_remedy(b, at));
}

static bool add_weight(struct builder *b, struct weight weight, size_t depth, struct position at)
{
    b->total.nodes += weight.nodes;
    b->total.aliases += weight.aliases;
    b->total.depth = size_max(b->total.depth, depth + weight.depth);
    if (b->total.depth > DOC_DEPTH_MAX)
        return refuse(b, at, "nested more than %d levels deep; check the brackets", DOC_DEPTH_MAX);
    if (b->total.aliases > DOC_ALIASES_MAX)
        return refuse(b, at, "more than %d alias expansions; write some out", DOC_ALIASES_MAX);
    if (b->total.nodes > DOC_NODES_MAX)
        return refuse(b, at, "more than %d keys and values; shorten the file", DOC_NODES_MAX);
    return true;
}

static bool read_alias(struct builder *b, size_t depth, struct doc_node *node)
{
    const char *name = (const char *)b->event.data.alias.anchor;
    const struct anchor *anchor = map_get(&b->anchors, str_from(name));
    struct position at = node->at;
    if (!anchor)
        return refuse(b, at, "no anchor '&%.80s' ends before this alias; if it is text, quote it",
                      name);
    *node = anchor->node;
    node->at = at;
    b->total.aliases++;
    return add_weight(b, anchor->weight, depth, at);
}

static void read_scalar(struct builder *b, struct doc_node *node)
{
    struct str text = {(const char *)b->event.data.scalar.value, b->event.data.scalar.length};
    node->bare = b->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    bool null =
        node->bare && (!text.len || str_eq(text, STR("~")) || str_eq_nocase(text, STR("null")));
    node->kind = null ? DOC_NULL : DOC_SCALAR;
    node->text = arena_str(b->arena, text);
}

static bool read_node(struct builder *b, size_t depth, struct doc_node *node);

/* At most. */
static size_t escaped_length(struct str text)
{
    size_t length = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = (uint8_t)text.ptr[i];
        length += c < ' ' || c == 0x7f ? 6 : c > 0x7f ? 3 : c == '"' || c == '\\' ? 2 : 1;
    }
    return length;
}

static bool read_pair(struct builder *b, size_t depth, struct map *seen, struct doc_node *value)
{
    struct doc_node key;
    if (!read_node(b, depth, &key))
        return false;
    if (key.kind != DOC_SCALAR && !key.text.len)
        return refuse(b, key.at, "a key must be text; check the ':' and the brackets here");
    if (escaped_length(key.text) > DOC_KEY_MAX)
        return refuse(b, key.at, "this key is longer than %d bytes, counting escapes; shorten it",
                      DOC_KEY_MAX);
    if (str_eq(key.text, STR("<<")))
        return refuse(b, key.at, "'<<' merges are not supported; write the keys out");
    if (map_get(seen, key.text))
        return refuse(b, key.at, "duplicate key '%.*s'; keep one", STR_ARG(str_head(key.text, 80)));
    map_put(seen, key.text, b);
    if (!next_event(b) || !read_node(b, depth, value))
        return false;
    value->key = key.text;
    value->key_at = key.at;
    return true;
}

/* YAML reads an entry that is indented too far as more text of the one above. */
static bool read_entry(struct builder *b, size_t depth, struct doc_node *node)
{
    bool folded = b->event.type == YAML_SCALAR_EVENT &&
                  b->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                  b->event.start_mark.line != b->event.end_mark.line;
    if (!read_node(b, depth, node))
        return false;
    return !folded || !str_contains(node->text, STR(" - ")) ||
           refuse(b, node->at, "this entry runs on into the next; line up the list's dashes");
}

static bool read_items(struct builder *b, size_t depth, struct doc_node *node)
{
    CLEANUP(map_free) struct map seen = {0};
    size_t start = b->pending.len;
    for (;; node->count++) {
        if (!next_event(b))
            return false;
        if (b->event.type == YAML_SEQUENCE_END_EVENT || b->event.type == YAML_MAPPING_END_EVENT)
            break;
        if (node->count == DOC_ENTRIES_MAX)
            return refuse(b, position_of_mark(b->event.start_mark),
                          "more than %d entries in one map or list; remove some", DOC_ENTRIES_MAX);
        struct doc_node item;
        if (node->kind == DOC_MAP ? !read_pair(b, depth, &seen, &item)
                                  : !read_entry(b, depth, &item))
            return false;
        buf_add(&b->pending, (struct str){(const char *)&item, sizeof item});
    }
    if (node->count)
        node->items = memcpy(arena_alloc(b->arena, node->count, sizeof *node),
                             b->pending.ptr + start, node->count * sizeof *node);
    b->pending.len = start;
    return true;
}

static bool read_content(struct builder *b, size_t depth, struct doc_node *node)
{
    bool scalar = b->event.type == YAML_SCALAR_EVENT;
    if (!add_weight(b, (struct weight){.nodes = 1, .depth = !scalar}, depth, node->at))
        return false;
    if (scalar) {
        read_scalar(b, node);
        return true;
    }
    node->kind = b->event.type == YAML_MAPPING_START_EVENT ? DOC_MAP : DOC_LIST;
    return read_items(b, depth + 1, node);
}

static bool read_anchored(struct builder *b, size_t depth, struct str name, struct doc_node *node)
{
    struct weight before = b->total;
    b->total.depth = depth;
    if (!read_content(b, depth, node))
        return false;
    struct anchor *anchor = ARENA_NEW(b->arena, struct anchor);
    anchor->node = *node;
    anchor->weight = (struct weight){b->total.nodes - before.nodes,
                                     b->total.aliases - before.aliases, b->total.depth - depth};
    map_put(&b->anchors, name, anchor);
    b->total.depth = size_max(b->total.depth, before.depth);
    return true;
}

/* Reads the node that the current event starts. */
static bool read_node(struct builder *b, size_t depth, struct doc_node *node)
{
    *node = (struct doc_node){.at = position_of_mark(b->event.start_mark)};
    if (b->event.type == YAML_ALIAS_EVENT)
        return read_alias(b, depth, node);
    /* The events that start a scalar, a list and a map all begin with these two members. */
    const char *anchor = (const char *)b->event.data.scalar.anchor;
    if (b->event.data.scalar.tag)
        return refuse(b, node->at, "tags are not supported; quote a value that starts with '!'");
    if (anchor)
        return read_anchored(b, depth, arena_str(b->arena, str_from(anchor)), node);
    return read_content(b, depth, node);
}

/* A stray "---" makes an empty document, which is harmless. */
static bool read_stream(struct builder *b, struct doc_node *root)
{
    *root = (struct doc_node){.at = {1, 1}};
    while (next_event(b)) {
        if (b->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (b->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct doc_node node;
        if (!next_event(b) || !read_node(b, 0, &node))
            return false;
        if (node.kind == DOC_NULL)
            continue;
        if (root->kind != DOC_NULL && !doc_is_heading(root))
            return refuse(b, node.at, "a second document; keep one in each file");
        *root = node;
    }
    return false;
}

/* JSON escapes a character above U+FFFF as two surrogates, which YAML forbids. */
static struct str without_surrogates(struct arena *arena, struct str text)
{
    yyjson_val *value;
    struct err not_json;
    if ((!str_contains(text, STR("\\ud")) && !str_contains(text, STR("\\uD"))) ||
        !json_parse(arena, text, &value, &not_json))
        return text;
    AUTO_FREE char *plain = yyjson_val_write(value, YYJSON_WRITE_PRETTY_TWO_SPACES, NULL);
    return plain ? arena_str(arena, str_from(plain)) : text;
}

/* In a string JSON takes these as they are. YAML refuses them, or folds them as line breaks. */
static bool needs_escape(uint32_t code)
{
    return (code >= 0x7f && code <= 0x9f) || code == 0x2028 || code == 0x2029 || code == 0xfffe ||
           code == 0xffff;
}

static struct str with_escapes(struct arena *arena, struct str text)
{
    AUTO_BUF struct buf escaped = {0};
    size_t copied = 0;
    for (size_t at = 0, len; at < text.len; at += len) {
        uint32_t code = (uint8_t)text.ptr[at];
        len = code < 0x80 ? 1 : utf8_decode(str_skip(text, at), &code);
        if (!len)
            return text;
        if (needs_escape(code)) {
            buf_add(&escaped, str_skip(str_head(text, at), copied));
            buf_printf(&escaped, "\\u%04x", code);
            copied = at + len;
        }
    }
    if (!copied || !json_parse(arena, text, &(yyjson_val *){NULL}, &(struct err){""}))
        return text;
    buf_add(&escaped, str_skip(text, copied));
    return arena_str(arena, buf_str(&escaped));
}

bool doc_parse(struct arena *arena, const char *file, struct str text, struct doc_node *root,
               struct err *err)
{
    struct builder b = {.arena = arena, .file = file, .text = text, .err = err};
    if (text.len > DOC_BYTES_MAX)
        return refuse(&b, position_of_offset(text, DOC_BYTES_MAX),
                      "larger than %d MiB; shorten the file", DOC_BYTES_MAX >> 20);
    str_consume(&text, STR("\xef\xbb\xbf"));
    b.text = text = with_escapes(arena, without_surrogates(arena, text));
    if (!yaml_parser_initialize(&b.parser))
        return fail(err, "out of memory");
    yaml_parser_set_input_string(&b.parser, (const unsigned char *)(text.ptr ? text.ptr : ""),
                                 text.len);
    bool ok = read_stream(&b, root);
    yaml_event_delete(&b.event);
    yaml_parser_delete(&b.parser);
    map_free(&b.anchors);
    buf_free(&b.pending);
    return ok;
}

const struct doc_node *doc_get(const struct doc_node *map, const char *key)
{
    struct str wanted = str_from(key);
    for (size_t i = 0; map && map->kind == DOC_MAP && i < map->count; i++)
        if (str_eq(map->items[i].key, wanted))
            return &map->items[i];
    return NULL;
}

bool doc_is_heading(const struct doc_node *node)
{
    for (size_t i = 0; i < node->count; i++)
        if (node->items[i].kind > DOC_SCALAR)
            return false;
    return doc_get(node, "Version") && doc_get(node, "Hash");
}

struct doc_node doc_copy(struct arena *arena, const struct doc_node *node)
{
    struct doc_node copy = *node;
    struct doc_node *items = arena_alloc(arena, node->count, sizeof *items);
    for (size_t i = 0; i < node->count; i++)
        items[i] = doc_copy(arena, &node->items[i]);
    copy.items = items;
    copy.text = arena_str(arena, node->text);
    copy.key = arena_str(arena, node->key);
    return copy;
}
