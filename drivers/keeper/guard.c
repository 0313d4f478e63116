#include "drivers/keeper/guard.h"

#include "base/inode.h"
#include "base/loop.h"
#include "base/pathwalk.h"
#include "base/signals.h"
#include "drivers/git/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Time for an editor to put back the file that it moved away, and between looks at what can change
 * with no event. */
enum { SETTLE_MS = 250 };

#define NO_FOLDER SIZE_MAX

/* A folder on the way from a share to a guarded name. */
struct guard_folder {
    const struct spec_entry *share;
    const char *path;
    int fd; /* being watched; -1 while there is no such folder */
    bool pinned;
    size_t parent; /* its place among the folders; NO_FOLDER for the share itself */
};

struct guarded {
    const struct spec_entry *entry, *share;
    size_t folder; /* the place of the one that it is in */
    bool held;     /* what is under this name is the host's */
    uint64_t due;  /* when to stop waiting for things to settle; 0 if not waiting */
};

/* The keeper overrides modes, except in a folder of another user or group. One that the workload
 * has closed may open again with no event, so it is looked at from time to time. */
static bool note_closed(struct guard *guard, const struct spec_entry *share, int fd)
{
    bool closed = fd < 0 && errno == EACCES;
    guard->blind |= closed && share->writable;
    return closed;
}

static bool is_obstacle(int error)
{
    return error == ENOTDIR || error == ELOOP;
}

static bool watch_folder(struct guard *guard, struct guard_folder *folder, struct err *err)
{
    AUTO_CLOSE int fd =
        tree_open_below(guard->tree, folder->share, folder->path, O_RDONLY | O_DIRECTORY);
    if (note_closed(guard, folder->share, fd))
        return true;
    if (fd < 0 && errno != ENOENT && !is_obstacle(errno))
        return fail_errno(err, "cannot watch %s", folder->path);
    if (fd >= 0 && folder->fd >= 0 && inode_of_fds_eq(fd, folder->fd))
        return true;
    if (fd >= 0 && fcntl(fd, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT) < 0)
        return fail(err,
                    "cannot watch %s (%s); use a kernel with CONFIG_DNOTIFY, and set "
                    "fs.dir-notify-enable to 1",
                    folder->path, strerror(errno));
    fd_close(&folder->fd);
    folder->fd = fd_take(&fd);
    folder->pinned = false;
    return true;
}

static bool watch_folders(struct guard *guard, struct err *err)
{
    guard->blind = guard->tree->spec->review != NULL; /* an overlay passes on no event from below */
    for (size_t i = 0; i < guard->folder_count; i++)
        if (!watch_folder(guard, &guard->folders[i], err))
            return false;
    return true;
}

/* Otherwise the workload could move a parent away, and make the name anew. */
static bool pin_folders(struct guard *guard, const struct guarded *name)
{
    for (struct guard_folder *folder = &guard->folders[name->folder];
         name->share->writable && folder->parent != NO_FOLDER;
         folder = &guard->folders[folder->parent]) {
        if (folder->pinned || folder->fd < 0)
            continue;
        if (!tree_pin(guard->tree, folder->fd))
            return false;
        folder->pinned = true;
    }
    return true;
}

/* Renames the first thing on the way to the name that should not be there: the name itself, or a
 * file or link in the place of one of its folders. */
static bool set_aside(struct guard *guard, const struct guarded *name, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    char *path = arena_cstr(&arena, str_from(name->entry->path));
    char *part = path + strlen(name->share->path) + 1;
    AUTO_CLOSE int folder = tree_open_below(guard->tree, name->share, name->share->path, O_PATH);
    for (char *slash; (slash = strchr(part, '/')); part = slash + 1) {
        *slash = '\0';
        int next = path_open_literal(folder, part, O_PATH | O_DIRECTORY);
        if (next < 0)
            break;
        fd_close(&folder);
        folder = next;
        *slash = '/';
    }

    struct aside_name aside = aside_name(part);
    if (!aside_move(folder, part, &aside))
        return errno == ENOENT || fail(err,
                                       "cannot set aside %s, which is protected and new (%s); "
                                       "inspect it before you use that folder",
                                       path, strerror(errno));
    guard->notify(guard->context,
                  arena_printf(&arena,
                               "%s is protected and appeared while the sandbox ran, so it was set "
                               "aside as %s; if you trust it, rename it back afterwards",
                               path, aside.text));
    return true;
}

static bool has_settled(struct guarded *name)
{
    uint64_t now = clock_monotonic_ms();
    if (!name->due)
        name->due = now + SETTLE_MS;
    if (now < name->due)
        return false;
    name->due = 0;
    return true;
}

static bool hold(struct guard *guard, struct guarded *name, int target, struct err *err)
{
    name->due = 0;
    bool held = (tree_is_covered(guard->tree, name->entry, target) ||
                 tree_cover(guard->tree, name->entry, target)) &&
                pin_folders(guard, name);
    /* If it was replaced again meanwhile, another signal is on its way. */
    return held || errno == ENOENT ||
           fail(err, "cannot keep %s protected (%s); start the sandbox again", name->entry->path,
                strerror(errno));
}

/* Must it not appear unless the host had it? */
static bool is_reserved(const struct guarded *name)
{
    return name->entry->kind == SPEC_PROTECTED || (name->entry->unwanted && name->share->writable);
}

static bool review_name(struct guard *guard, struct guarded *name, struct err *err)
{
    const struct spec_entry *entry = name->entry;
    AUTO_CLOSE int target =
        tree_open_below(guard->tree, name->share, entry->path, O_PATH | O_NOFOLLOW);
    bool protected = is_reserved(name);
    if (note_closed(guard, name->share, target)) {
        name->due = 0;
        return true;
    }
    if (target >= 0 && (name->held || !protected))
        return hold(guard, name, target, err);

    if (target < 0 && (errno == ENOENT || (is_obstacle(errno) && !protected))) {
        if (!name->held || has_settled(name))
            *name = (struct guarded){entry, name->share, .folder = name->folder};
        return true;
    }
    if (target < 0 && (name->held || !is_obstacle(errno)))
        return fail(err, "a folder above the protected %s was replaced; start the sandbox again",
                    entry->path);
    /* It may be the host's, and hold a secret under its new name too. */
    return set_aside(guard, name, err) &&
           (target < 0 || entry->kind != SPEC_HIDDEN || tree_cover(guard->tree, entry, target) ||
            errno == ENOENT || fail_errno(err, "cannot hide the new %s", entry->path));
}

static bool review_names(struct guard *guard, struct err *err)
{
    if (!watch_folders(guard, err))
        return false;
    for (size_t i = 0; i < guard->name_count; i++)
        if (!review_name(guard, &guard->names[i], err))
            return false;
    return true;
}

bool guard_review(struct guard *guard, struct err *err)
{
    return review_names(guard, err) && git_watch_review(&guard->git, err);
}

int guard_timeout(const struct guard *guard)
{
    uint64_t now = clock_monotonic_ms(), due = guard->blind ? now + SETTLE_MS : UINT64_MAX;
    for (size_t i = 0; i < guard->name_count; i++)
        if (guard->names[i].due && guard->names[i].due < due)
            due = guard->names[i].due;
    if (guard->git.due_ms && guard->git.due_ms < due)
        due = guard->git.due_ms;
    if (due == UINT64_MAX)
        return -1;
    return due > now ? (int)(due - now) : 0;
}

bool guard_finish(struct guard *guard, struct err *err)
{
    bool ok = true;
    for (size_t i = 0; i < guard->name_count; i++) {
        struct guarded *name = &guard->names[i];
        if (is_reserved(name) && !name->held)
            ok = review_name(guard, name, err) && ok;
    }
    git_watch_finish(&guard->git);
    return ok;
}

void guard_linger(struct guard *guard)
{
    git_watch_linger(&guard->git);
}

/* The names are in order, so a folder is mostly among the last. */
static size_t find_folder(const struct guard *guard, const struct spec_entry *share,
                          struct str path)
{
    for (size_t i = guard->folder_count; i-- > 0;)
        if (guard->folders[i].share == share &&
            strncmp(guard->folders[i].path, path.ptr, path.len) == 0 &&
            !guard->folders[i].path[path.len])
            return i;
    return NO_FOLDER;
}

/* Gives the place of the folder that holds the path, after adding it and those above it. */
static size_t add_folders(struct guard *guard, const struct spec_entry *share, struct str path)
{
    struct arena *arena = &guard->tree->arena;
    size_t top = strlen(share->path);
    path.len = size_max(str_find_last(path, '/'), top);
    size_t place = find_folder(guard, share, path);
    if (place != NO_FOLDER)
        return place;
    size_t parent = path.len > top ? add_folders(guard, share, path) : NO_FOLDER;
    *ARENA_PUSH(arena, guard->folders, guard->folder_count) =
        (struct guard_folder){share, arena_cstr(arena, path), .fd = -1, .parent = parent};
    return guard->folder_count - 1;
}

/* Making the mirrors raises SIGIO. No name is watched yet, so they need no second look for it. */
static bool start_git(struct guard *guard, struct err *err)
{
    sigset_t io = signals_only(SIGIO);
    guard->git.scope =
        (struct git_scope){.tree = guard->tree, .notify = guard->notify, .context = guard->context};
    return git_watch_start(&guard->git, err) &&
           (sigtimedwait(&io, NULL, &(struct timespec){0}) < 0 ||
            git_watch_review(&guard->git, err));
}

/* Most are absent, and their folders are watched by now. */
static bool start_name(struct guard *guard, struct guarded *name, struct err *err)
{
    AUTO_CLOSE int found =
        tree_open_below(guard->tree, name->share, name->entry->path, O_PATH | O_NOFOLLOW);
    name->held = found >= 0;
    return name->held ? hold(guard, name, found, err)
                      : errno == ENOENT || review_name(guard, name, err);
}

bool guard_start(struct guard *guard, struct err *err)
{
    const struct spec *spec = guard->tree->spec;
    for (size_t i = 0; i < spec->entry_count; i++) {
        struct guarded name = {.entry = &spec->entries[i]};
        name.share = spec_share_of(name.entry);
        if (!name.share || name.entry->kind == SPEC_SHARED)
            continue;
        name.folder = add_folders(guard, name.share, str_from(name.entry->path));
        *ARENA_PUSH(&guard->tree->arena, guard->names, guard->name_count) = name;
    }
    if (!start_git(guard, err) || !watch_folders(guard, err))
        return false;
    for (size_t i = 0; i < guard->name_count; i++)
        if (!start_name(guard, &guard->names[i], err))
            return false;
    git_watch_make_copies(&guard->git);
    return true;
}
