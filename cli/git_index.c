#include "cli/git_index.h"

#include "base/buf.h"

#include <limits.h>

enum { HEADER = 12, FLAGS_AT = 60, EXTENDED = 0x4000, ALIGNMENT = 8 };

static size_t number_at(struct str bytes, size_t at, size_t width)
{
    size_t value = 0;
    for (size_t i = at; i < at + width && i < bytes.len; i++)
        value = value << CHAR_BIT | (uint8_t)bytes.ptr[i];
    return value;
}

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

static void track(struct str path, struct arena *arena, struct map *tracked)
{
    path = arena_str(arena, path);
    while (path.len && !map_get(tracked, path)) {
        map_put(tracked, path, tracked);
        size_t slash = str_find_last(str_head(path, path.len - 1), '/');
        path.len = slash == path.len - 1 ? 0 : slash + 1;
    }
}

void git_index_read(struct str index, struct str prefix, struct arena *arena, struct map *tracked)
{
    bool compact = number_at(index, 4, 4) == 4;
    size_t count = str_starts(index, STR("DIRC")) ? number_at(index, 8, 4) : 0;
    AUTO_BUF struct buf path = {0};
    buf_add(&path, prefix);
    for (struct str entry = str_skip(index, HEADER); count--;) {
        size_t fixed = FLAGS_AT + (number_at(entry, FLAGS_AT, 2) & EXTENDED ? 4 : 2);
        struct str rest = str_skip(entry, fixed), name;
        size_t before = path.len - prefix.len, unshared = compact ? take_unshared(&rest) : before;
        if (unshared > before || !str_cut(rest, '\0', &name, &rest) ||
            before - unshared + name.len >= PATH_MAX)
            return;
        path.len -= unshared;
        buf_add(&path, name);
        track(buf_str(&path), arena, tracked);
        entry = compact ? rest : str_skip(entry, ((fixed + name.len) / ALIGNMENT + 1) * ALIGNMENT);
    }
}
