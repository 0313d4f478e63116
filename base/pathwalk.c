#include "base/pathwalk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_LINKS = 40 }; /* as in the kernel */

static void drop_last_part(char *real)
{
    char *slash = strrchr(real, '/');
    if (slash)
        *slash = '\0';
}

static bool add_part(char *real, const char *part, size_t length)
{
    size_t used = strlen(real);
    if (used + 1 + length >= PATH_MAX)
        return false;
    real[used] = '/';
    *(char *)mempcpy(real + used + 1, part, length) = '\0';
    return true;
}

/* Where walk->real is on the host. A name that is too long comes out so, for the call to refuse. */
static const char *on_host(const struct pathwalk *walk, char spare[PATH_MAX + 1])
{
    if (!walk->root)
        return walk->real;
    size_t used = (size_t)(stpncpy(spare, walk->root, PATH_MAX) - spare);
    *stpncpy(spare + used, walk->real, PATH_MAX - used) = '\0';
    return spare;
}

/* Replaces the link that ends walk->real: `todo` becomes its target, then `rest`. */
static int enter_link(struct pathwalk *walk, char todo[PATH_MAX], const char *rest)
{
    char target[PATH_MAX], spare[PATH_MAX + 1];
    ssize_t got = readlink(on_host(walk, spare), target, sizeof target);
    if (got < 0)
        return errno;
    size_t length = (size_t)got, rest_size = strlen(rest) + 1;
    if (length + rest_size > PATH_MAX)
        return ENAMETOOLONG;
    target[length] = '\0';
    if (walk->on_link)
        walk->on_link(walk->context, walk->real, target);

    memmove(todo + length, rest, rest_size);
    memcpy(todo, target, length);
    drop_last_part(walk->real);
    if (target[0] == '/')
        walk->real[0] = '\0';
    return 0;
}

/* Only folders are remembered: what was missing may be made between two walks. */
static bool look_up(struct pathwalk_memory *memory, const char *path, mode_t *mode)
{
    const mode_t *known = memory ? map_get(&memory->seen, str_from(path)) : NULL;
    struct stat st;
    if (!known && lstat(path, &st) < 0)
        return false;
    *mode = known ? *known : st.st_mode;
    if (memory && !known && S_ISDIR(*mode)) {
        mode_t *kept = arena_alloc(memory->arena, 1, sizeof *kept);
        *kept = *mode;
        map_put(&memory->seen, arena_str(memory->arena, str_from(path)), kept);
    }
    return true;
}

static int walk_parts(struct pathwalk *walk, char todo[PATH_MAX])
{
    int missing = 0, links = 0;
    char spare[PATH_MAX + 1];
    for (const char *rest = todo; *(rest += strspn(rest, "/"));) {
        const char *part = rest;
        size_t length = strcspn(part, "/");
        rest += length;
        if (length <= 2 && strspn(part, ".") == length) {
            if (length == 2)
                drop_last_part(walk->real);
            continue;
        }
        if (!add_part(walk->real, part, length))
            return ENAMETOOLONG;

        mode_t mode;
        if (missing)
            continue;
        if (!look_up(walk->memory, on_host(walk, spare), &mode)) {
            missing = errno;
        } else if (S_ISLNK(mode)) {
            int error = ++links > MAX_LINKS ? ELOOP : enter_link(walk, todo, rest);
            if (error)
                return error;
            rest = todo;
        } else if (*rest && !S_ISDIR(mode)) {
            return ENOTDIR;
        } else {
            walk->mode = mode;
        }
    }
    return missing;
}

bool pathwalk(struct pathwalk *walk, const char *path)
{
    char todo[PATH_MAX];
    walk->real[0] = '\0';
    walk->mode = S_IFDIR;
    bool fits = (size_t)snprintf(todo, sizeof todo, "%s", path) < sizeof todo;
    walk->error = fits ? walk_parts(walk, todo) : ENAMETOOLONG;
    if (!walk->real[0])
        memcpy(walk->real, "/", 2);
    return walk->error == 0;
}

static int sort_weight(char c)
{
    if (c == '\0')
        return 0;
    return c == '/' ? 1 : (unsigned char)c + 1;
}

int path_compare(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return sort_weight(*a) - sort_weight(*b);
}

int path_open_literal(int folder, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

int path_open_rooted(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    /* Any rename on the machine makes the kernel doubt a ".." that it has just passed. */
    int fd;
    while ((fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how)) < 0 && errno == EAGAIN)
        continue;
    return fd;
}

bool pathwalk_from_here(struct pathwalk *walk, const char *path)
{
    char here[PATH_MAX] = "";
    if (*path != '/' && !getcwd(here, sizeof here)) {
        walk->error = errno == ENOENT ? ESTALE : errno;
        return false;
    }
    AUTO_BUF struct buf whole = {0};
    buf_printf(&whole, "%s/%s", here, path);
    return pathwalk(walk, buf_cstr(&whole));
}
