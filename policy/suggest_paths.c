/* Covers many paths with few globs: where a folder has many names in it, a '*' stands for them. */
#include "policy/merge.h"
#include "policy/suggest.h"

enum { DEPTH_MAX = 32 };

struct cover {
    struct arena *arena, scratch;
    size_t names_max; /* in one folder */
    struct buf prefix;
    struct str *globs;
    size_t count;
};

/* From its '/' up to the next. */
static struct str first_segment(struct str path)
{
    return str_head(path, path.len ? 1 + str_find(str_skip(path, 1), '/') : 0);
}

static int compare_paths(const void *left, const void *right)
{
    const struct str *a = left, *b = right;
    return str_compare(first_segment(*a), first_segment(*b));
}

static size_t run_end(const struct str *paths, size_t from, size_t count)
{
    size_t end = from + 1;
    while (end < count && !compare_paths(&paths[from], &paths[end]))
        end++;
    return end;
}

static void emit(struct cover *c, const char *ending)
{
    *ARENA_PUSH(c->arena, c->globs, c->count) =
        str_from(arena_printf(c->arena, "%s%s", buf_cstr(&c->prefix), ending));
}

static void cover(struct cover *c, struct str *paths, size_t count, unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static void descend(struct cover *c, struct str segment, struct str *paths, size_t count,
                    unsigned depth)
{
    size_t length = c->prefix.len;
    buf_add(&c->prefix, segment);
    for (size_t i = 0; i < count; i++)
        paths[i] = str_skip(paths[i], first_segment(paths[i]).len);
    cover(c, paths, count, depth + 1);
    c->prefix.len = length;
}

/* `paths` are what follows the prefix; they are used up. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX
static void cover(struct cover *c, struct str *paths, size_t count, unsigned depth)
{
    size_t ended = 0;
    for (size_t i = 0; i < count; i++)
        if (!paths[i].len)
            paths[i] = paths[ended++];
    if (ended)
        emit(c, "");
    paths += ended;
    count -= ended;
    if (!count || c->count > SUGGEST_PATHS_MAX)
        return;
    if (depth == DEPTH_MAX) {
        emit(c, "/**");
        return;
    }
    /* The usual crowd shows without sorting. */
    CLEANUP(map_free) struct map seen = {0};
    for (size_t i = 0; i < count && seen.count <= c->names_max; i++)
        map_put(&seen, first_segment(paths[i]), c);
    if (seen.count > c->names_max || seen.count == 1) {
        descend(c, seen.count == 1 ? first_segment(paths[0]) : STR("/*"), paths, count, depth);
        return;
    }
    qsort(paths, count, sizeof *paths, compare_paths);
    for (size_t from = 0, end; from < count; from = end) {
        end = run_end(paths, from, count);
        descend(c, first_segment(paths[from]), paths + from, end - from, depth);
    }
}

struct texts suggest_cover_paths(struct arena *arena, const struct str *globs, size_t count)
{
    if (count <= SUGGEST_PATHS_MAX)
        return (struct texts){globs, count};
    /* With one name to a folder there is a glob for each depth, and those are few enough. */
    for (size_t names_max = SUGGEST_PATHS_MAX / 4;; names_max /= 4) {
        struct cover c = {arena, .names_max = names_max};
        cover(&c, array_copy(&c.scratch, globs, count, 0, sizeof *globs), count, 0);
        buf_free(&c.prefix);
        arena_free(&c.scratch);
        if (c.count <= SUGGEST_PATHS_MAX)
            return (struct texts){c.globs, c.count};
    }
}
