/* A policy can make /run writable, so no link in the folder is followed. A workload that has put
 * something in the way of a file only goes without it. */
#include "warden/provided.h"

#include "base/pathwalk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNFINISHED ".unfinished"

static struct {
    struct arena arena;
    const char **paths;
    size_t count;
} written;

/* Opens the folder that holds *path, making it if need be, and leaves the last part in *path. */
static int open_parent(const char **path)
{
    int folder = path_open_literal(AT_FDCWD, SETUP_FILES_FOLDER, O_PATH | O_DIRECTORY);
    for (const char *slash; folder >= 0 && (slash = strchr(*path, '/')); *path = slash + 1) {
        AUTO_CLOSE int parent = folder;
        AUTO_FREE char *name = mem_cstr((struct str){*path, (size_t)(slash - *path)});
        (void)mkdirat(parent, name, 0755);
        folder = path_open_literal(parent, name, O_PATH | O_DIRECTORY);
    }
    return folder;
}

static void write_file(const struct setup_file *file)
{
    const char *name = file->path;
    AUTO_CLOSE int folder = open_parent(&name);
    (void)unlinkat(folder, UNFINISHED, 0);
    AUTO_CLOSE int fd = openat(folder, UNFINISHED, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (fd >= 0 && fd_write_all(fd, file->content))
        (void)renameat(folder, UNFINISHED, folder, name);
}

/* Also removes the folders that this leaves empty. */
static void remove_file(const char *path)
{
    AUTO_FREE char *rest = mem_cstr(str_from(path));
    for (int flags = 0; *rest; flags = AT_REMOVEDIR) {
        const char *name = rest;
        AUTO_CLOSE int folder = open_parent(&name);
        if (unlinkat(folder, name, flags) < 0)
            return;
        rest[name == rest ? 0 : name - rest - 1] = '\0';
    }
}

static bool lists(const struct msg_files *message, const char *path)
{
    for (size_t i = 0; i < message->count; i++)
        if (strcmp(message->files[i].path, path) == 0)
            return true;
    return false;
}

bool provided_replace(struct wire *w)
{
    struct msg_files message = {0};
    if (!wire_decode(w, msg_files_layout, &message))
        return false;
    for (size_t i = 0; i < written.count; i++)
        if (!lists(&message, written.paths[i]))
            remove_file(written.paths[i]);
    arena_free(&written.arena);
    written.paths = arena_alloc(&written.arena, message.count, sizeof *written.paths);
    written.count = message.count;
    for (size_t i = 0; i < message.count; i++) {
        write_file(&message.files[i]);
        written.paths[i] = arena_cstr(&written.arena, str_from(message.files[i].path));
    }
    return true;
}
