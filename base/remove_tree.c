/* Rather than descend, this moves each inner folder up into the top one, under a number. So there
 * is no stack to keep, and no way back up that someone could change. */
#include "base/remove_tree.h"

#include "base/file.h"
#include "base/loop.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process that is being killed may still add a file or two. */
enum { MOST_PASSES = 3 };

struct removal {
    int top;
    const atomic_bool *cancel;
    char prefix[40]; /* of the folders moved up in this pass */
    uint64_t moved;
    int error; /* the first */
};

struct moved_name {
    char text[64];
};

static struct moved_name moved_name(const struct removal *removal, uint64_t number)
{
    struct moved_name name;
    (void)snprintf(name.text, sizeof name.text, "%s%ju", removal->prefix, (uintmax_t)number);
    return name;
}

static void note_failure(struct removal *removal)
{
    if (!removal->error && errno != ENOENT)
        removal->error = errno;
}

static void remove_or_move_up(struct removal *removal, int folder, const char *name)
{
    if (unlinkat(folder, name, 0) == 0)
        return;
    if (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0)
        return;
    if ((errno == ENOTEMPTY || errno == EEXIST) &&
        fchmodat(folder, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0 &&
        renameat(folder, name, removal->top, moved_name(removal, removal->moved).text) == 0)
        removal->moved++;
    else
        note_failure(removal);
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void empty_folder(struct removal *removal, const char *name)
{
    AUTO_CLOSE int fd = open_folder(removal->top, name);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        note_failure(removal);
        return;
    }
    fd_take(&fd);
    for (const struct dirent *entry; !*removal->cancel && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !str_starts(str_from(entry->d_name), str_from(removal->prefix)))
            remove_or_move_up(removal, dirfd(folder), entry->d_name);
    closedir(folder);
}

static int make_pass(int top, unsigned pass, const atomic_bool *cancel)
{
    struct removal removal = {.top = top, .cancel = cancel};
    (void)snprintf(removal.prefix, sizeof removal.prefix, "%jx.%u.", (uintmax_t)clock_wall_ms(),
                   pass);
    empty_folder(&removal, ".");
    for (uint64_t next = 0; next < removal.moved && !*cancel; next++) {
        struct moved_name name = moved_name(&removal, next);
        empty_folder(&removal, name.text);
        if (unlinkat(top, name.text, AT_REMOVEDIR) < 0)
            note_failure(&removal);
    }
    return removal.error;
}

bool remove_tree(int parent, const char *name, const atomic_bool *cancel, struct err *err)
{
    static const atomic_bool never;
    cancel = cancel ? cancel : &never;
    AUTO_CLOSE int top = open_folder(parent, name);
    int error = errno;
    if (top < 0 && (error == ENOENT || unlinkat(parent, name, 0) == 0))
        return true;
    for (unsigned pass = 0; top >= 0 && pass < MOST_PASSES; pass++) {
        error = make_pass(top, pass, cancel);
        if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
            return true;
        error = error ? error : errno;
    }
    errno = error;
    return fail_errno(err, "cannot remove all of %s", name);
}
