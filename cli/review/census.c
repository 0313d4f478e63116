/* The record has each name as a path and a NUL, and after a folder's names its own path with a
 * closing slash. So one that is cut short only knows fewer folders. */
#include "cli/review/held.h"

#include "base/listing.h"
#include "base/pathwalk.h"
#include "base/small_file.h"
#include "drivers/git/files.h"

#include <dirent.h>

#define CENSUS "census"

enum { NAMES_MAX = 10000 };

struct census {
    struct arena arena;
    struct buf record;
    size_t names;
    const char **folders; /* nearest the top first */
    size_t folder_count, current;
};

static void note_name(void *context, const char *name, unsigned type)
{
    struct census *census = context;
    if (++census->names > NAMES_MAX)
        return;
    const char *folder = census->folders[census->current];
    buf_printf(&census->record, "%s/%s%c", folder, name, '\0');
    if ((type == DT_DIR || type == DT_UNKNOWN) && strcmp(name, ".git") != 0)
        *ARENA_PUSH(&census->arena, census->folders, census->folder_count) =
            arena_printf(&census->arena, "%s/%s", folder, name);
}

bool census_take(const struct held *held, const char *workdir, struct err *err)
{
    struct census census = {0};
    *ARENA_PUSH(&census.arena, census.folders, census.folder_count) = workdir;
    for (; census.current < census.folder_count && census.names <= NAMES_MAX; census.current++) {
        const char *path = census.folders[census.current];
        AUTO_CLOSE int folder = path_open_literal(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
        folder_visit(folder, note_name, &census);
        if (folder >= 0 && census.names <= NAMES_MAX)
            buf_printf(&census.record, "%s/%c", path, '\0');
    }
    const char *file = arena_printf(&census.arena, "%s/" CENSUS, held->path);
    bool written = small_file_create(file, 0600, buf_str(&census.record)) ||
                   fail_errno(err, "cannot write %s", file);
    buf_free(&census.record);
    arena_free(&census.arena);
    return written;
}

/* The nearest folder whose names are known decides. */
static bool may_have_existed(const struct map *known, struct str path)
{
    for (; str_has(path, '/'); path.len = str_find_last(path, '/'))
        if (map_get(known, str_head(path, str_find_last(path, '/') + 1)))
            return map_get(known, path) != NULL;
    return true;
}

void census_find_removals(struct held *held)
{
    AUTO_BUF struct buf record = {0};
    CLEANUP(map_free) struct map known = {0};
    (void)!git_read_file(held->folder, CENSUS, SIZE_MAX, &record);
    for (struct str rest = buf_str(&record), path; str_cut(rest, '\0', &path, &rest);)
        map_put(&known, path, held);
    for (size_t i = 0; i < held->count; i++) {
        struct held_change *change = &held->changes[i];
        change->raced |= change->may_be_removed && may_have_existed(&known, str_from(change->path));
    }
}
