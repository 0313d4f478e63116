/* In a layer a character device marks a removal, and an opaque folder takes the place of the
 * host's. Only under those is the host's tree walked. */
#include "cli/review/held.h"

#include "base/listing.h"
#include "drivers/git/files.h"
#include "drivers/git/index.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>
#include <unistd.h>

struct folder {
    struct held *held;
    const struct held_change *self;
    int upper, host; /* each -1 if that side has no folder here */
    bool opaque;
    bool moved;   /* the host put another folder here, or above, while the sandbox ran */
    bool touched; /* the host changed its entries meanwhile */
    const char **names;
    size_t count;
};

static bool walk(struct folder *folder, struct err *err);

static void note_name(void *context, const char *name, unsigned type)
{
    (void)type;
    struct folder *folder = context;
    struct arena *arena = folder->held->arena;
    *ARENA_PUSH(arena, folder->names, folder->count) = arena_cstr(arena, str_from(name));
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The workload may have closed it to its owner. */
static int open_upper(int folder, const char *name, mode_t mode)
{
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((mode & needed) != needed) {
        AUTO_CLOSE int node = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (!S_ISLNK(git_stamp_of(node).mode))
            (void)chmod(fd_name(node).text, (mode & 0777) | needed);
    }
    return S_ISDIR(mode) ? git_open_folder(folder, name) : git_open_file(folder, name);
}

static bool has_mark(int fd, const char *name)
{
    return fd >= 0 && fgetxattr(fd, name, NULL, 0) >= 0;
}

static bool is_opaque(int fd)
{
    char value;
    return fd >= 0 && fgetxattr(fd, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* A file that was copied up, and that the host lacks, was removed there or renamed here. */
static bool has_raced(const struct folder *folder, const struct held_change *change, int upper)
{
    if (S_ISDIR(change->before.mode))
        return false;
    if (change->before.mode)
        return folder->moved || held_changed_since(folder->held, change->before);
    return folder->touched && has_mark(upper, "user.overlay.origin");
}

/* As after `git status`, which only notes the files' times anew. */
static bool stage_the_same(const struct folder *folder, const char *name)
{
    AUTO_BUF struct buf host = {0}, upper = {0};
    return git_read_file(folder->upper, name, GIT_INDEX_MAX, &upper) &&
           git_read_file(folder->host, name, GIT_INDEX_MAX, &host) &&
           git_index_same(buf_str(&host), buf_str(&upper));
}

/* No object is ever removed or rewritten: the host's newer commits may need it. */
static bool is_change(const struct folder *folder, const char *name,
                      const struct held_change *change)
{
    if (change->in_git && change->before.mode &&
        (change->role == GIT_STORE || folder->self->role == GIT_STORE))
        return false;
    if (git_is_index(folder->self->role, str_from(name)) && stage_the_same(folder, name))
        return false;
    /* The layer only has the mode that the folder had when something in it was first written. */
    if (S_ISDIR(change->mode) && S_ISDIR(change->before.mode) &&
        held_changed_since(folder->held, change->before))
        return false;
    return !sides_agree(&(struct sides){folder->host, folder->upper, name}, change);
}

static void add(struct held *held, const struct held_change *change)
{
    *ARENA_PUSH(held->arena, held->changes, held->count) = *change;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool visit(struct folder *folder, const char *name, struct err *err)
{
    struct held *held = folder->held;
    mode_t mode = (mode_t)side_stamp(folder->upper, name).mode;
    struct held_change change = {arena_printf(held->arena, "%s/%s", folder->self->path, name),
                                 folder->self->layer, side_stamp(folder->host, name),
                                 .mode = S_ISCHR(mode) ? 0 : mode & (S_IFMT | 0777)};
    if (strlen(change.path) >= PATH_MAX)
        return fail(err,
                    "a path under %.200s is too long to apply; take what you need from %s, "
                    "then use 'ultari discard %s'",
                    change.path, held->path, held->name);
    bool opens = S_ISDIR(mode) || S_ISREG(mode), was_folder = S_ISDIR(change.before.mode);
    AUTO_CLOSE int upper = opens ? open_upper(folder->upper, name, mode) : -1;
    AUTO_CLOSE int host = was_folder ? git_open_folder(folder->host, name) : -1;
    if (((opens && upper < 0) || (was_folder && host < 0)) && !held->running)
        return fail_errno(err, "cannot compare %s", change.path);

    bool touched = was_folder && held_changed_since(held, change.before);
    struct folder inner = {
        held, &change, S_ISDIR(mode) ? upper : -1, host,
        .opaque = folder->opaque || !S_ISDIR(mode) || is_opaque(upper),
        /* Work in a folder sets both times, and a move only one. */
        .moved =
            folder->moved || (touched && change.before.changed_ns != change.before.modified_ns),
        .touched =
            was_folder ? touched : folder->touched && has_mark(upper, "user.overlay.origin")};
    screen_change(held, folder->self, folder->upper,
                  S_ISDIR(mode) && screen_is_repository(upper, host), &change);
    change.raced = has_raced(folder, &change, upper);
    change.may_be_removed =
        folder->touched && !change.before.mode && !S_ISDIR(mode) && !change.in_git;
    /* Replacing one name of a file that has several changes the ctime of all. */
    struct stat st;
    if (!was_folder && fstatat(folder->host, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        st.st_nlink > 1)
        change.before.changed_ns = 0;
    bool counts = is_change(folder, name, &change);
    if (counts && S_ISDIR(mode))
        add(held, &change);
    if ((S_ISDIR(mode) || was_folder) && !walk(&inner, err))
        return false;
    if (counts && !S_ISDIR(mode))
        add(held, &change);
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool walk(struct folder *folder, struct err *err)
{
    folder_visit(folder->upper, note_name, folder);
    if (folder->opaque)
        folder_visit(folder->host, note_name, folder);
    if (folder->count)
        qsort((void *)folder->names, folder->count, sizeof *folder->names, compare_names);
    for (size_t i = 0; i < folder->count; i++)
        if ((!i || strcmp(folder->names[i - 1], folder->names[i]) != 0) &&
            !visit(folder, folder->names[i], err))
            return false;
    return true;
}

bool held_survey(struct held *held, struct err *err)
{
    fd_raise_limit();
    for (size_t i = 0; i < held->layer_count; i++) {
        const struct held_layer *layer = &held->layers[i];
        bool is_git = screen_is_repository(layer->upper, layer->host);
        struct held_change top = {layer->root, i, .mode = S_IFDIR, .in_git = is_git,
                                  .role = is_git ? GIT_REPOSITORY : GIT_UNKNOWN};
        struct folder folder = {held, &top, layer->upper, layer->host,
                                .touched = held_changed_since(held, side_stamp(layer->host, "."))};
        if (!walk(&folder, err))
            return false;
    }
    census_find_removals(held);
    return true;
}
