#include "policy/files.h"

#include "base/buf.h"

#include <limits.h>

static const char wildcards[] = "*?[{";

static bool has_wildcard(struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '\\')
            i++;
        else if (strchr(wildcards, text.ptr[i]))
            return true;
    }
    return false;
}

static void add_unescaped(struct buf *out, struct str part)
{
    buf_add_char(out, '/');
    for (size_t i = 0; i < part.len; i++) {
        i += part.ptr[i] == '\\' && i + 1 < part.len;
        buf_add_char(out, part.ptr[i]);
    }
}

static bool take_anchor(struct str *text, struct file_pattern *out, struct err *err)
{
    if (!text->len)
        return fail(err, "it is empty");
    if (str_eq(*text, STR("~")) || str_starts(*text, STR("~/"))) {
        out->anchor = ANCHOR_HOME;
        *text = str_skip(*text, 1);
        return true;
    }
    if (strchr("~$!", text->ptr[0]))
        return fail(err, "variables, '~USER' and '!' mean nothing here (if the name does start so, "
                         "put './' before it)");
    out->anchor = text->ptr[0] == '/' ? ANCHOR_ROOT : ANCHOR_WORKDIR;
    return true;
}

static bool compile_below(struct arena *arena, struct str below, struct file_pattern *out,
                          struct err *err)
{
    struct glob *glob = ARENA_NEW(arena, struct glob);
    out->below = glob;
    if (str_contains(below, STR("**")))
        out->depth = UINT_MAX;
    return glob_compile(arena, below, GLOB_FILE, glob, err);
}

/* As in .gitignore. */
static bool is_for_any_depth(struct str relative)
{
    while (str_ends(relative, STR("/")))
        relative.len--;
    return !str_has(relative, '/') && has_wildcard(relative);
}

bool file_pattern_parse(struct arena *arena, struct str text, struct file_pattern *out,
                        struct err *err)
{
    *out = (struct file_pattern){0};
    if (!take_anchor(&text, out, err))
        return false;
    while (str_ends(text, STR("/")))
        text.len--;
    bool any_depth = out->anchor == ANCHOR_WORKDIR && is_for_any_depth(text);
    if (str_ends(text, STR("/**")) || str_eq(text, STR("**")))
        text.len -= 2; /* to deny a folder is to deny all that is in it */

    AUTO_BUF struct buf folder = {0};
    AUTO_BUF struct buf below = {0};
    AUTO_BUF struct buf plain = {0};
    if (any_depth && text.len)
        buf_add(&below, STR("/**"));
    for (struct str part; str_next(&text, '/', &part);) {
        if (!part.len || str_eq(part, STR(".")))
            continue;
        if (str_eq(part, STR("..")) && (below.len || out->anchor != ANCHOR_WORKDIR))
            return fail(err, "it has a '..' part");
        buf_printf(&plain, "/%.*s", STR_ARG(part));
        if (below.len || has_wildcard(part)) {
            buf_printf(&below, "/%.*s", STR_ARG(part));
            out->depth++;
        } else {
            add_unescaped(&folder, part);
        }
    }
    out->folder = arena_str(arena, buf_str(&folder));
    out->plain = arena_str(arena, buf_str(&plain));
    return !below.len || compile_below(arena, buf_str(&below), out, err);
}

struct str file_pattern_escape(struct arena *arena, struct str path)
{
    AUTO_BUF struct buf text = {0};
    if (path.len && strchr("~$!", path.ptr[0]))
        buf_add(&text, STR("./"));
    for (size_t i = 0; i < path.len; i++) {
        bool edge_space = path.ptr[i] == ' ' && (i == 0 || i + 1 == path.len);
        if (path.ptr[i] == '\\' || edge_space || strchr(wildcards, path.ptr[i]))
            buf_add_char(&text, '\\');
        buf_add_char(&text, path.ptr[i]);
    }
    return arena_str(arena, buf_str(&text));
}

struct str file_pattern_anchor(struct arena *arena, struct str text, struct str folder)
{
    if (str_starts(text, STR("/")) || str_starts(text, STR("~")))
        return text;
    const char *between = is_for_any_depth(text) ? "**/" : "";
    for (struct str part, rest; text.len; text = rest) {
        str_cut(text, '/', &part, &rest);
        if (str_eq(part, STR("..")))
            folder.len = folder.len ? str_find_last(folder, '/') : 0;
        else if (!str_eq(part, STR(".")))
            break;
    }
    return str_from(arena_printf(arena, "%s/%s%.*s", file_pattern_escape(arena, folder).ptr,
                                 between, STR_ARG(text)));
}
