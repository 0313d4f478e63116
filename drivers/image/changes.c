#include "drivers/image/changes.h"

#include "base/pathwalk.h"
#include "base/remove_tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEEPEST = 256 };

/* In `own`, in place of a name: the folder leads to something new, or holds nothing older. */
#define TOUCHED ""
#define PRUNED "/"

struct key {
    ino_t folder;
    char name[NAME_MAX];
};

static struct str make_key(struct key *key, ino_t folder, const char *name)
{
    size_t len = strnlen(name, sizeof key->name);
    key->folder = folder;
    memcpy(key->name, name, len);
    return (struct str){(const char *)key, offsetof(struct key, name) + len};
}

static bool is_marked(const struct changes *c, ino_t folder, const char *name)
{
    struct key key;
    return map_get(&c->own, make_key(&key, folder, name)) != NULL;
}

static void mark(struct changes *c, ino_t folder, const char *name)
{
    struct key key;
    map_put(&c->own, arena_str(&c->arena, make_key(&key, folder, name)), c);
}

static void forget_path(struct changes *c)
{
    free(c->path);
    c->path = NULL;
}

/* A folder's time is its entry's, whatever was put into it since. */
static void leave_folder(struct changes *c)
{
    if (c->folder >= 0)
        (void)futimens(c->folder, (struct timespec[]){c->modified, c->modified});
    forget_path(c);
    fd_close(&c->folder);
}

void changes_free(struct changes *c)
{
    leave_folder(c);
    map_free(&c->own);
    arena_free(&c->arena);
}

static int open_folder(const struct changes *c, const char *path)
{
    return path_open_rooted(c->root, *path ? path : "/", O_RDONLY | O_DIRECTORY);
}

/* A link on the way may lead to a folder that does not exist yet. */
// NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it
static int make_folders(struct changes *c, struct arena *arena, const char *path, unsigned *steps)
{
    int found = open_folder(c, path);
    if (found >= 0 || errno != ENOENT)
        return found;
    if (++*steps > DEEPEST) {
        errno = ENAMETOOLONG;
        return -1;
    }
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *above = arena_cstr(arena, (struct str){path, slash ? (size_t)(slash - path) : 0});
    AUTO_CLOSE int parent = make_folders(c, arena, above, steps);
    if (parent < 0)
        return -1;
    char *target = arena_alloc(arena, PATH_MAX, 1);
    if (readlinkat(parent, name, target, PATH_MAX - 1) > 0)
        return make_folders(
            c, arena, arena_printf(arena, "%s/%s", *target == '/' ? "" : above, target), steps);
    if (*name && mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
        return -1;
    c->implied++;
    return open_folder(c, path);
}

/* Marks the current folder and those above it, up to the root. */
static bool mark_way(struct changes *c)
{
    struct stat st, root;
    AUTO_CLOSE int above = -1;
    if (fstat(c->root, &root) < 0 || fstat(c->folder, &st) < 0)
        return false;
    c->inode = st.st_ino;
    c->modified = st.st_mtim;
    while (st.st_ino != root.st_ino && !is_marked(c, st.st_ino, TOUCHED)) {
        mark(c, st.st_ino, TOUCHED);
        AUTO_CLOSE int below = fd_take(&above);
        above = openat(below < 0 ? c->folder : below, "..", O_PATH | O_CLOEXEC);
        if (above < 0 || fstat(above, &st) < 0)
            return false;
    }
    return true;
}

bool changes_enter(struct changes *c, const char *path)
{
    if (c->path && strcmp(c->path, path) == 0)
        return true;
    AUTO_ARENA struct arena scratch = {0};
    leave_folder(c);
    c->folder = make_folders(c, &scratch, path, &(unsigned){0});
    if (c->folder < 0 || !mark_way(c))
        return false;
    c->path = mem_cstr(str_from(path));
    return true;
}

static bool discard(struct changes *c, int folder, const char *name)
{
    struct err ignored;
    forget_path(c); /* it may have led through what goes */
    return unlinkat(folder, name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && remove_tree(folder, name, NULL, &ignored));
}

/* After a call that failed: is it worth making again, now that the name is free? */
static bool made_room(struct changes *c, const char *name)
{
    return errno == EEXIST && discard(c, c->folder, name);
}

bool changes_add_folder(struct changes *c, const char *name, mode_t mode)
{
    struct stat st;
    mark(c, c->inode, name);
    if (mkdirat(c->folder, name, mode) == 0)
        return true;
    if (errno != EEXIST || fstatat(c->folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (S_ISDIR(st.st_mode))
        return fchmodat(c->folder, name, mode, 0) == 0;
    return discard(c, c->folder, name) && mkdirat(c->folder, name, mode) == 0;
}

bool changes_add_link(struct changes *c, const char *name, const char *target)
{
    mark(c, c->inode, name);
    return symlinkat(target, c->folder, name) == 0 ||
           (made_room(c, name) && symlinkat(target, c->folder, name) == 0);
}

int changes_add_file(struct changes *c, const char *name)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    mark(c, c->inode, name);
    int fd = openat(c->folder, name, flags, 0600);
    return fd < 0 && made_room(c, name) ? openat(c->folder, name, flags, 0600) : fd;
}

bool changes_set_time(struct changes *c, const char *name, struct timespec when)
{
    return utimensat(c->folder, name, (struct timespec[]){when, when}, AT_SYMLINK_NOFOLLOW) == 0;
}

bool changes_add_nothing(struct changes *c, const char *name)
{
    mark(c, c->inode, name);
    return discard(c, c->folder, name);
}

bool changes_add_hard_link(struct changes *c, const char *name, const char *target_folder,
                           const char *target_name)
{
    struct stat st;
    AUTO_CLOSE int from = open_folder(c, target_folder);
    if (from < 0 || fstat(from, &st) < 0)
        return false;
    /* tar writes this for a file that it was given twice. */
    if (st.st_ino == c->inode && strcmp(name, target_name) == 0)
        return true;
    mark(c, c->inode, name);
    if (linkat(from, target_name, c->folder, name, 0) == 0 ||
        (made_room(c, name) && linkat(from, target_name, c->folder, name, 0) == 0))
        return true;
    bool left_out = errno == ENOENT && is_marked(c, st.st_ino, target_name);
    return left_out && changes_add_nothing(c, name);
}

static bool prune_folder(struct changes *c, int parent, const char *name, unsigned depth);

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool prune(struct changes *c, int folder, ino_t inode, const char *name, unsigned depth)
{
    struct stat st;
    if (fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    bool own = is_marked(c, inode, name);
    if (S_ISDIR(st.st_mode) && (own || is_marked(c, st.st_ino, TOUCHED)))
        return prune_folder(c, folder, name, depth + 1);
    return own || discard(c, folder, name);
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool prune_folder(struct changes *c, int parent, const char *name, unsigned depth)
{
    struct stat st;
    AUTO_CLOSE int fd = path_open_literal(parent, name, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    if (is_marked(c, st.st_ino, PRUNED))
        return true;
    mark(c, st.st_ino, PRUNED);
    errno = ENAMETOOLONG;
    DIR *folder = depth > DEEPEST ? NULL : fdopendir(fd);
    if (!folder)
        return false;
    fd_take(&fd);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            ok = prune(c, dirfd(folder), st.st_ino, entry->d_name, depth);
    closedir(folder);
    return ok;
}

bool changes_white_out(struct changes *c, const char *name)
{
    return name ? prune(c, c->folder, c->inode, name, 0) : prune_folder(c, c->folder, ".", 0);
}
