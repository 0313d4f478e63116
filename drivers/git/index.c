#include "drivers/git/index.h"

#include "base/mem.h"
#include "drivers/git/config.h"

#include <bearssl.h>
#include <limits.h>
#include <sys/stat.h>

enum { HEADER = 12, MODE_AT = 24, HASH_AT = 40, ALIGNMENT = 8, EXTENSION_HEADER = 8 };
enum { MARKED = 0x8000, EXTENDED = 0x4000, LENGTH = 0xfff, SUBMODULE = 0160000 };

/* In version 4 a few bytes can stand for a long path. */
enum { PATHS_ALLOWANCE = 16 << 20, PATHS_PER_BYTE = 8 };

struct cursor {
    struct str text, rest;
    size_t hash_size, left;
    bool compact;
    struct buf path;

    /* The entry read last. */
    struct git_index_entry entry;
    size_t mode, flags; /* the latter with the extended ones above them */
    size_t shared;      /* how much of its path is taken from the one before */
    struct str hash;
};

static size_t number_at(struct str bytes, size_t at, size_t width)
{
    size_t value = 0;
    for (size_t i = at; i < at + width && i < bytes.len; i++)
        value = value << CHAR_BIT | (uint8_t)bytes.ptr[i];
    return value;
}

static struct cursor cursor_start(struct str text, size_t hash_size)
{
    return (struct cursor){text, str_skip(str_head(text, text.len - hash_size), HEADER), hash_size,
                           .left = number_at(text, 8, 4), .compact = number_at(text, 4, 4) == 4};
}

static void cursor_free(struct cursor *c)
{
    buf_free(&c->path);
}

#define AUTO_CURSOR CLEANUP(cursor_free) struct cursor

/* Version 4 says how much of the path before is not shared, seven bits to a byte. */
static size_t take_unshared(struct str *rest)
{
    size_t value = 0;
    for (size_t byte = 0x80; byte & 0x80 && rest->len && value < PATH_MAX;) {
        byte = number_at(*rest, 0, 1);
        *rest = str_skip(*rest, 1);
        value = (value << 7 | (byte & 0x7f)) + (byte >> 7);
    }
    return value;
}

/* Git goes by the length in the flags, so a name that ends elsewhere could hide an entry. */
static bool advance(struct cursor *c)
{
    struct str entry = c->rest, name;
    size_t flags_at = HASH_AT + c->hash_size, flags = number_at(entry, flags_at, 2);
    size_t fixed = flags_at + (flags & EXTENDED ? 4 : 2);
    struct str rest = str_skip(entry, fixed);
    size_t unshared = c->compact ? take_unshared(&rest) : c->path.len;
    if (!c->left || unshared > c->path.len || !str_cut(rest, '\0', &name, &rest))
        return false;
    c->shared = c->path.len -= unshared;
    buf_add(&c->path, name);
    if (c->path.len >= PATH_MAX || (flags & LENGTH) != c->path.len)
        return false;
    c->left--;
    c->rest = c->compact ? rest : str_skip(entry, ((fixed + name.len) / ALIGNMENT + 1) * ALIGNMENT);
    c->mode = number_at(entry, MODE_AT, 4);
    c->flags = flags | (flags & EXTENDED ? number_at(entry, flags_at + 2, 2) << 16 : 0);
    c->hash = str_head(str_skip(entry, HASH_AT), c->hash_size);
    c->entry = (struct git_index_entry){buf_str(&c->path), (c->mode & S_IFMT) == SUBMODULE,
                                        .is_marked = flags & MARKED,
                                        .flags_at = (size_t)(entry.ptr - c->text.ptr) + flags_at};
    return true;
}

/* With its header; or nothing. */
static struct str find_extension(struct str extensions, struct str signature)
{
    while (extensions.len && !str_starts(extensions, signature))
        extensions = str_skip(extensions, EXTENSION_HEADER + number_at(extensions, 4, 4));
    return str_head(extensions, EXTENSION_HEADER + number_at(extensions, 4, 4));
}

/* Where a split index says what it takes from its shared part. */
static struct str link_of(struct str extensions)
{
    return find_extension(extensions, STR("link"));
}

/* In a split index, an entry that replaces one of the shared part has no path. */
static bool stays_in_work_tree(struct str path)
{
    for (struct str part; str_next(&path, '/', &part);)
        if (!part.len || (part.ptr[0] == '.' && (part.len == 1 || str_eq(part, STR("..")) ||
                                                 str_eq_nocase(part, STR(".git")))))
            return false;
    return true;
}

static size_t offset_of(const struct cursor *c)
{
    return (size_t)(c->rest.ptr - c->text.ptr);
}

/* With threads, git goes to the extensions by an offset at the very end. That must not overlap an
 * entry, whose mark we may yet set or clear. */
static bool end_offset_agrees(const struct cursor *end, size_t digest_size)
{
    size_t size = EXTENSION_HEADER + 4 + digest_size + end->hash_size;
    struct str last = str_skip(end->text, end->text.len - size_min(size, end->text.len));
    size_t unmarked = number_at(last, 0, 4) & 0x7f7f7f7f;
    return unmarked != number_at(STR("EOIE"), 0, 4) ||
           (end->rest.len + end->hash_size >= size &&
            number_at(last, EXTENSION_HEADER, 4) == offset_of(end));
}

/* And to each block of entries by a table. */
static bool block_offsets_agree(const struct cursor *end)
{
    struct str table = find_extension(end->rest, STR("IEOT"));
    if (!table.len)
        return true;
    AUTO_CURSOR c = cursor_start(end->text, end->hash_size);
    for (table = str_skip(table, EXTENSION_HEADER + 4); table.len; table = str_skip(table, 8)) {
        if (number_at(table, 0, 4) != offset_of(&c))
            return false;
        for (size_t i = 0; i < number_at(table, 4, 4); i++)
            if (!advance(&c) || (!i && c.shared))
                return false;
    }
    return !c.left;
}

bool git_index_parse_as(struct str text, size_t hash_size, struct git_index *out)
{
    size_t version = number_at(text, 4, 4);
    *out = (struct git_index){text, .hash_size = hash_size};
    if (!hash_size || text.len < HEADER + hash_size || !str_starts(text, STR("DIRC")) ||
        version < 2 || version > 4)
        return false;
    AUTO_CURSOR c = cursor_start(text, hash_size);
    for (size_t paths = 0; advance(&c);) {
        paths += c.path.len;
        if ((!c.entry.is_submodule && !S_ISREG(c.mode) && !S_ISLNK(c.mode) && !S_ISDIR(c.mode)) ||
            paths > PATHS_ALLOWANCE + PATHS_PER_BYTE * offset_of(&c) ||
            !stays_in_work_tree(c.entry.path))
            return false;
        out->count++;
        out->submodules += c.entry.is_submodule;
        out->is_partial |= S_ISDIR(c.mode);
    }
    out->is_partial |= link_of(c.rest).len > 0;
    return !c.left && end_offset_agrees(&c, GIT_SHA1_SIZE) && end_offset_agrees(&c, hash_size) &&
           block_offsets_agree(&c);
}

bool git_index_parse(struct str text, struct git_index *out)
{
    return git_index_parse_as(text, GIT_SHA1_SIZE, out) ||
           git_index_parse_as(text, GIT_SHA256_SIZE, out);
}

size_t git_hash_size(struct str config)
{
    AUTO_ARENA struct arena arena = {0};
    struct git_config parsed;
    (void)!git_config_parse(&arena, config, &parsed); /* keeps what it could */
    const char *format = git_config_get(&parsed, "extensions.objectformat");
    if (!format || strcmp(format, "sha1") == 0)
        return GIT_SHA1_SIZE;
    bool heeded =
        str_eq(str_from(git_config_get(&parsed, "core.repositoryformatversion")), STR("1"));
    return heeded && strcmp(format, "sha256") == 0 ? GIT_SHA256_SIZE : 0;
}

void git_index_each(const struct git_index *index, git_index_visit *visit, void *context)
{
    AUTO_CURSOR c = cursor_start(index->text, index->hash_size);
    while (advance(&c))
        visit(context, &c.entry);
}

static bool have_same_entry(const struct cursor *a, const struct cursor *b)
{
    size_t ignored = a->entry.is_submodule ? MARKED : 0;
    return a->mode == b->mode && (a->flags | ignored) == (b->flags | ignored) &&
           str_eq(a->hash, b->hash) && str_eq(a->entry.path, b->entry.path);
}

bool git_index_same(struct str a, struct str b)
{
    struct git_index first, second;
    if (!git_index_parse(a, &first) || !git_index_parse(b, &second))
        return false;
    AUTO_CURSOR one = cursor_start(a, first.hash_size);
    AUTO_CURSOR other = cursor_start(b, second.hash_size);
    if (one.left != other.left)
        return false;
    while (advance(&one) && advance(&other))
        if (!have_same_entry(&one, &other))
            return false;
    return str_eq(link_of(one.rest), link_of(other.rest));
}

void git_index_mark(struct buf *text, const struct git_index_entry *entry, bool marked)
{
    uint8_t *high = (uint8_t *)text->ptr + entry->flags_at;
    *high = (uint8_t)((*high & ~(MARKED >> CHAR_BIT)) | (marked ? MARKED >> CHAR_BIT : 0));
}

void git_index_seal(struct buf *text, const struct git_index *index)
{
    const br_hash_class *kind =
        index->hash_size == GIT_SHA1_SIZE ? &br_sha1_vtable : &br_sha256_vtable;
    size_t length = text->len - index->hash_size;
    br_hash_compat_context hash;
    kind->init(&hash.vtable);
    kind->update(&hash.vtable, text->ptr, length);
    kind->out(&hash.vtable, text->ptr + length);
}
