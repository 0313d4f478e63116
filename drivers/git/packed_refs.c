#include "drivers/git/packed_refs.h"

#include "base/map.h"
#include "base/mem.h"

enum { BASE, INNER, HOST, SIDES };

struct ref {
    struct str ids[SIDES];
};

static void collect(struct arena *arena, struct map *refs, struct str text, int side)
{
    for (struct str line, id, name; str_next(&text, '\n', &line);) {
        if (!str_cut(line, ' ', &id, &name) || !str_consists_of(id, ""))
            continue;
        struct ref *ref = map_get(refs, name);
        if (!ref)
            map_put(refs, name, ref = ARENA_NEW(arena, struct ref));
        ref->ids[side] = id;
    }
}

/* With no header, git sorts the refs and peels the tags itself. */
size_t git_merge_packed_refs(struct str base, struct str inner, struct str host, struct buf *out)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(map_free) struct map refs = {0};
    CLEANUP(map_free) struct map rescued = {0};
    collect(&arena, &refs, base, BASE);
    collect(&arena, &refs, inner, INNER);
    collect(&arena, &refs, host, HOST);
    MAP_EACH(entry, &refs) {
        const struct str *ids = ((const struct ref *)entry->value)->ids;
        bool inner_moved = ids[INNER].len && !str_eq(ids[INNER], ids[BASE]);
        bool inner_wins = str_eq(ids[HOST], ids[BASE]) || (inner_moved && !ids[HOST].len);
        struct str id = ids[inner_wins ? INNER : HOST];
        if (id.len)
            buf_printf(out, "%.*s %.*s\n", STR_ARG(id), STR_ARG(entry->key));
        if (inner_moved && !str_eq(id, ids[INNER]))
            map_put(&rescued, ids[INNER], &rescued);
    }
    MAP_EACH(entry, &rescued) {
        const char *name = arena_printf(&arena, GIT_RESCUED "%.*s", STR_ARG(entry->key));
        if (!map_get(&refs, str_from(name)))
            buf_printf(out, "%.*s %s\n", STR_ARG(entry->key), name);
    }
    return rescued.count;
}
