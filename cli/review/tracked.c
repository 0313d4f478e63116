#include "cli/review/held.h"

#include "base/pathwalk.h"
#include "drivers/git/files.h"
#include "drivers/git/index.h"

#include <fcntl.h>
#include <limits.h>

/* The checkout that a real path lies in; NULL if there is none. */
static const char *find_top(struct arena *arena, struct str path)
{
    for (; str_has(path, '/'); path.len = str_find_last(path, '/'))
        if (git_stamp_at(AT_FDCWD, arena_printf(arena, "%.*s/.git", STR_ARG(path))).mode)
            return arena_cstr(arena, path);
    return NULL;
}

int tracked_open_index(const char *workdir)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const char *top = find_top(&arena, str_from(workdir));
    AUTO_CLOSE int folder = top ? open(top, O_PATH | O_CLOEXEC) : -1;
    const char *own = git_read_file(folder, ".git", PATH_MAX, &text)
                          ? git_named_folder(&arena, buf_str(&text), STR("gitdir: "))
                          : ".git";
    return own ? git_open_file(folder, arena_printf(&arena, "%s/index", own)) : -1;
}

static void note_tracked(void *doubts, const struct git_index_entry *entry)
{
    struct held_change *change = map_get(doubts, entry->path);
    if (change)
        change->raced = true;
}

void tracked_find_removals(struct held *held)
{
    const char *top = held->workdir ? find_top(held->arena, str_from(held->workdir)) : NULL;
    CLEANUP(map_free) struct map doubts = {0};
    for (size_t i = 0; top && i < held->count; i++) {
        struct held_change *change = &held->changes[i];
        if (change->may_be_removed && path_in(change->path, top))
            map_put(&doubts, str_from(change->path + strlen(top) + 1), change);
    }
    if (!doubts.count)
        return;
    AUTO_BUF struct buf text = {0};
    struct git_index index;
    if (held->index < 0)
        held->index = tracked_open_index(held->workdir);
    if (fd_read_all(held->index, GIT_INDEX_MAX, &text) && git_index_parse(buf_str(&text), &index))
        git_index_each(&index, note_tracked, &doubts);
}
