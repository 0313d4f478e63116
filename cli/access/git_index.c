#include "cli/access/git_index.h"

#include "drivers/git/index.h"

struct tracking {
    struct str prefix;
    struct arena *arena;
    struct map *tracked;
};

static void track(void *context, const struct git_index_entry *entry)
{
    const struct tracking *t = context;
    struct str path =
        str_from(arena_printf(t->arena, "%.*s%.*s", STR_ARG(t->prefix), STR_ARG(entry->path)));
    while (path.len && !map_get(t->tracked, path)) {
        map_put(t->tracked, path, t->tracked);
        size_t slash = str_find_last(str_head(path, path.len - 1), '/');
        path.len = slash == path.len - 1 ? 0 : slash + 1;
    }
}

void git_index_read(struct str text, struct str prefix, struct arena *arena, struct map *tracked)
{
    struct git_index index;
    if (git_index_parse(text, &index))
        git_index_each(&index, track, &(struct tracking){prefix, arena, tracked});
}
