#include "cli/review/held.h"

#include "base/text.h"
#include "cli/review/hunks.h"

#include <errno.h>

enum { TEXT_MAX = 16 << 20 };

struct version {
    unsigned mode; /* as git has it; 0 if there is no file or link */
    struct buf text;
    bool too_large;
};

static bool read_version(int folder, const char *name, uint64_t mode, struct version *out)
{
    if (!S_ISREG(mode) && !S_ISLNK(mode))
        return true;
    out->mode = S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755U : 0644U);
    out->too_large = side_stamp(folder, name).size > TEXT_MAX;
    return out->too_large || side_read(folder, name, TEXT_MAX, &out->text);
}

/* As git quotes a name: all but printable ASCII in octal. */
static const char *quote(struct arena *arena, char side, const char *path)
{
    AUTO_BUF struct buf text = {0};
    for (const unsigned char *c = (const unsigned char *)path; *c; c++)
        buf_printf(&text, *c <= ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\%03o" : "%c", *c);
    return arena_printf(arena, text.len == strlen(path) ? "%c/%s" : "\"%c/%s\"", side,
                        buf_cstr(&text));
}

static void add_safely(struct buf *out, struct str text)
{
    for (struct str line, part; str_next(&text, '\n', &line);) {
        while (str_cut(line, '\t', &part, &line)) {
            text_escape(out, part, "");
            buf_add_char(out, '\t');
        }
        text_escape(out, part, "");
        buf_add_char(out, '\n');
    }
}

static void add_file(struct buf *out, const char *path, const struct version *old,
                     const struct version *new)
{
    AUTO_ARENA struct arena arena = {0};
    const char *a = quote(&arena, 'a', path), *b = quote(&arena, 'b', path);
    struct str before = buf_str(&old->text), after = buf_str(&new->text);
    bool alike = str_eq(before, after) && !old->too_large && !new->too_large;
    if (alike && old->mode == new->mode)
        return;
    buf_printf(out, "diff --git %s %s\n", a, b);
    if (!old->mode || !new->mode)
        buf_printf(out, "%s file mode %o\n", old->mode ? "deleted" : "new", old->mode | new->mode);
    else if (old->mode != new->mode)
        buf_printf(out, "old mode %o\nnew mode %o\n", old->mode, new->mode);
    a = old->mode ? a : "/dev/null";
    b = new->mode ? b : "/dev/null";
    if (alike)
        return;
    if (old->too_large || new->too_large || str_has(before, '\0') || str_has(after, '\0')) {
        buf_printf(out, "Binary files %s and %s differ\n", a, b);
        return;
    }
    buf_printf(out, "--- %s\n+++ %s\n", a, b);
    hunks_write(out, before, after);
}

bool held_patch(const struct held *held, const struct held_change *change, bool raw,
                struct buf *out, struct err *err)
{
    AUTO_SIDES struct sides sides = sides_open(held, change);
    AUTO_BUF struct buf patch = {0};
    const char *path = held_shown(held, change);
    struct version old = {0}, new = {0}, none = {0};
    bool read =
        read_version(sides.host, sides.name, side_stamp(sides.host, sides.name).mode, &old) &&
        read_version(sides.upper, sides.name, change->mode, &new);
    if (!read) {
        err_set_errno(err, "cannot read %s", path);
    } else if (S_ISLNK(old.mode) == S_ISLNK(new.mode)) {
        add_file(&patch, path, &old, &new);
    } else {
        add_file(&patch, path, &old, &none);
        add_file(&patch, path, &none, &new);
    }
    (raw ? buf_add : add_safely)(out, buf_str(&patch));
    buf_free(&old.text);
    buf_free(&new.text);
    return read;
}
