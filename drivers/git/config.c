#include "drivers/git/config.h"

#include "base/map.h"

enum { KEY_MAX = 1024 };

struct reader {
    struct str text;
    size_t at;
};

/* The end of the text reads as the end of a line. */
static char next(struct reader *r)
{
    if (r->at == r->text.len)
        return '\n';
    if (str_starts(str_skip(r->text, r->at), STR("\r\n")))
        r->at++;
    return r->text.ptr[r->at++];
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static char skip_blanks(struct reader *r, char c)
{
    while (is_blank(c))
        c = next(r);
    return c;
}

static void skip_line(struct reader *r)
{
    while (next(r) != '\n')
        continue;
}

static bool read_header(struct reader *r, struct buf *key)
{
    char c;
    while (ascii_is_alnum(c = next(r)) || c == '-' || c == '.')
        buf_add_char(key, ascii_lower(c));
    if (!key->len || key->ptr[0] == '.')
        return false;
    buf_add_char(key, '.');
    if (!is_blank(c))
        return c == ']';
    if (skip_blanks(r, c) != '"')
        return false;
    while ((c = next(r)) != '"') {
        if (c == '\\')
            c = next(r);
        if (c == '\n')
            return false;
        buf_add_char(key, c);
    }
    buf_add_char(key, '.');
    return next(r) == ']';
}

static bool read_escape(struct reader *r, struct buf *value)
{
    char c = next(r);
    size_t which = str_find(STR("tbn\\\""), c);
    if (which < 5)
        buf_add_char(value, "\t\b\n\\\""[which]);
    return which < 5 || c == '\n';
}

static bool read_value(struct reader *r, struct buf *value)
{
    bool quoted = false;
    size_t blanks = 0;
    for (char c; (c = next(r)) != '\n';) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(r);
            break;
        }
        if (!quoted && is_blank(c)) {
            blanks += value->len > 0;
            continue;
        }
        for (; blanks; blanks--)
            buf_add_char(value, ' ');
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add_char(value, c);
        else if (!read_escape(r, value))
            return false;
    }
    return !quoted;
}

static bool read_setting(struct reader *r, char c, struct arena *arena, struct buf *key,
                         const char **value)
{
    if (!key->len || !ascii_is_alnum(c) || ascii_is_digit(c))
        return false;
    for (; ascii_is_alnum(c) || c == '-'; c = next(r))
        buf_add_char(key, ascii_lower(c));
    if ((c = skip_blanks(r, c)) != '=')
        return c == '\n';
    AUTO_BUF struct buf text = {0};
    if (!read_value(r, &text))
        return false;
    *value = arena_cstr(arena, buf_str(&text));
    return true;
}

static bool is_plain_text(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!text.ptr[i] || (text.ptr[i] == '\r' && !str_starts(str_skip(text, i), STR("\r\n"))))
            return false;
    return true;
}

bool git_config_parse(struct arena *arena, struct str text, struct git_config *out)
{
    *out = (struct git_config){.text = text};
    struct reader r = {text, .at = str_starts(text, STR("\xef\xbb\xbf")) ? 3 : 0};
    AUTO_BUF struct buf key = {0};
    size_t section_len = 0;
    if (!is_plain_text(text))
        return false;
    while (r.at < text.len) {
        struct git_setting item = {.start = r.at};
        char c = skip_blanks(&r, next(&r));
        if (c == '#' || c == ';')
            skip_line(&r);
        if (c == '#' || c == ';' || c == '\n')
            continue;
        size_t first = r.at - 1;
        key.len = c == '[' ? 0 : section_len;
        if (c == '[' ? !read_header(&r, &key) : !read_setting(&r, c, arena, &key, &item.value))
            return false;
        if (key.len > KEY_MAX)
            return false;
        if (c == '[')
            section_len = key.len;
        item.key = arena_str(arena, buf_str(&key));
        item.name = str_head(str_skip(text, first), key.len - section_len);
        item.end = r.at;
        *ARENA_PUSH(arena, out->items, out->count) = item;
    }
    return true;
}

const char *git_config_get(const struct git_config *config, const char *key)
{
    for (size_t i = config->count; i--;)
        if (str_eq(config->items[i].key, str_from(key)))
            return config->items[i].value;
    return NULL;
}

static struct str section_of(struct str key)
{
    return str_head(key, str_find_last(key, '.') + 1);
}

static bool is_header(const struct git_setting *item)
{
    return str_ends(item->key, STR("."));
}

static void add_escaped(struct buf *out, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '"' || c == '\\' || c == '\n')
            buf_add_char(out, '\\');
        buf_add_char(out, c == '\n' ? 'n' : c);
    }
}

static void add_header(struct buf *out, struct str section)
{
    struct str name, rest;
    str_cut(section, '.', &name, &rest);
    buf_printf(out, "[%.*s", STR_ARG(name));
    if (rest.len) {
        buf_add(out, STR(" \""));
        add_escaped(out, str_head(rest, rest.len - 1));
        buf_add_char(out, '"');
    }
    buf_add(out, STR("]\n"));
}

static void add_setting(struct buf *out, const struct git_setting *item)
{
    struct str value = str_from(item->value);
    buf_printf(out, "\t%.*s", STR_ARG(item->name));
    if (item->value) {
        const char *quote = str_consists_of(value, "+*:/@._~-") ? "" : "\"";
        buf_printf(out, " = %s", quote);
        add_escaped(out, value);
        buf_add(out, str_from(quote));
    }
    buf_add_char(out, '\n');
}

/* All the values of one key, written out. */
struct change {
    struct str key;
    struct buf lines[2]; /* before and after */
    bool refused, taken;
};

struct section {
    struct str name;
    struct buf added;
    bool changed;
    size_t kept;                    /* how many of its settings stay */
    const struct git_setting *last; /* of its items in the text being changed */
};

struct merge {
    struct arena arena;
    struct map by_key, by_section;
    struct change **changes;
    size_t change_count;
    struct section **sections;
    size_t section_count;
};

static void merge_free(struct merge *m)
{
    for (size_t i = 0; i < m->change_count; i++) {
        buf_free(&m->changes[i]->lines[0]);
        buf_free(&m->changes[i]->lines[1]);
    }
    for (size_t i = 0; i < m->section_count; i++)
        buf_free(&m->sections[i]->added);
    map_free(&m->by_key);
    map_free(&m->by_section);
    arena_free(&m->arena);
}

static struct section *find_section(struct merge *m, struct str key)
{
    struct section *section = map_get(&m->by_section, section_of(key));
    if (!section) {
        section = ARENA_NEW(&m->arena, struct section);
        section->name = section_of(key);
        map_put(&m->by_section, section->name, section);
        *ARENA_PUSH(&m->arena, m->sections, m->section_count) = section;
    }
    return section;
}

static void collect(struct merge *m, const struct git_config *config, bool after,
                    const struct git_config_judge *judge)
{
    for (size_t i = 0; i < config->count; i++) {
        const struct git_setting *item = &config->items[i];
        if (is_header(item))
            continue;
        struct change *change = map_get(&m->by_key, item->key);
        if (!change) {
            change = ARENA_NEW(&m->arena, struct change);
            change->key = item->key;
            map_put(&m->by_key, item->key, change);
            *ARENA_PUSH(&m->arena, m->changes, m->change_count) = change;
        }
        add_setting(&change->lines[after], item);
        change->refused |= !judge->allows(judge->context, item, !after);
    }
}

static void decide(struct merge *m, const struct git_config_judge *judge)
{
    for (size_t i = 0; i < m->change_count; i++) {
        struct change *change = m->changes[i];
        if (str_eq(buf_str(&change->lines[0]), buf_str(&change->lines[1])))
            continue;
        if (change->refused) {
            judge->refused(judge->context, change->key);
            continue;
        }
        struct section *section = find_section(m, change->key);
        buf_add(&section->added, buf_str(&change->lines[1]));
        section->changed = change->taken = true;
    }
}

static bool is_replaced(const struct merge *m, const struct git_setting *item)
{
    const struct change *change = map_get(&m->by_key, item->key);
    return change && change->taken;
}

/* A last line that ends with a backslash would swallow the next. */
static void end_line(struct buf *out)
{
    if (out->len && !str_ends(buf_str(out), STR("\n")))
        buf_add_char(out, '\n');
    if (str_ends(buf_str(out), STR("\\\n")) || str_ends(buf_str(out), STR("\\\r\n")))
        buf_add_char(out, '\n');
}

static void rewrite(struct merge *m, const struct git_config *onto, struct buf *out)
{
    size_t copied = 0;
    for (size_t i = 0; i < onto->count; i++) {
        const struct git_setting *item = &onto->items[i];
        struct section *section = find_section(m, item->key);
        bool emptied = section->changed && !section->kept && !section->added.len;
        bool dropped = emptied || is_replaced(m, item);
        buf_add(out, str_skip(str_head(onto->text, dropped ? item->start : item->end), copied));
        copied = item->end;
        if (is_header(item) && str_starts(str_skip(onto->text, copied), STR("\n"))) {
            buf_add(out, dropped ? STR("") : STR("\n"));
            copied++;
        }
        if (item == section->last && section->added.len) {
            end_line(out);
            buf_add(out, buf_str(&section->added));
        }
    }
    buf_add(out, str_skip(onto->text, copied));
}

void git_config_merge(const struct git_config *before, const struct git_config *after,
                      const struct git_config *onto, const struct git_config_judge *judge,
                      struct buf *out)
{
    CLEANUP(merge_free) struct merge m = {0};
    collect(&m, before, false, judge);
    collect(&m, after, true, judge);
    decide(&m, judge);
    for (size_t i = 0; i < onto->count; i++) {
        const struct git_setting *item = &onto->items[i];
        struct section *section = find_section(&m, item->key);
        section->kept += !is_header(item) && !is_replaced(&m, item);
        section->last = item;
    }
    rewrite(&m, onto, out);
    for (size_t i = 0; i < m.section_count; i++) {
        const struct section *section = m.sections[i];
        if (section->last || !section->added.len)
            continue;
        end_line(out);
        add_header(out, section->name);
        buf_add(out, buf_str(&section->added));
    }
}
