#include "drivers/keeper/late_files.h"

#include "base/pathwalk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define ETC "/etc"

static const struct spec_entry *find_late_folder(const struct spec *spec)
{
    const struct spec_entry *entry = spec->entries;
    while (strcmp(entry->path, SPEC_LATE) != 0)
        entry++;
    return entry;
}

static bool write_files(struct tree *tree, const struct spec_entry *folder)
{
    for (const struct spec_late_file *late = tree->spec->late_files; late->file.path; late++) {
        const char *path =
            arena_printf(&tree->arena, SPEC_LATE "%s", late->file.path + strlen(ETC));
        if (!tree_make_file(tree_stored(tree, folder, path), late->file.content))
            return false;
    }
    return true;
}

/* The new mount is a peer of the old one, so what the guard restores there arrives here too.
 * It goes by descriptor: on an image the workload may be changing /etc meanwhile. */
static bool carry_over(const char *from, const char *to)
{
    struct stat st;
    AUTO_CLOSE int source = path_open_literal(AT_FDCWD, from, O_PATH | O_NOFOLLOW);
    if (lstat(to, &st) == 0 || source < 0 || fstat(source, &st) < 0)
        return true;
    if (S_ISLNK(st.st_mode)) {
        char target[PATH_MAX] = "";
        return readlinkat(source, "", target, sizeof target - 1) > 0 && symlink(target, to) == 0;
    }
    bool made = S_ISDIR(st.st_mode) ? mkdir(to, 0755) == 0 : mknod(to, S_IFREG | 0644, 0) == 0;
    return made && mount(fd_name(source).text, to, NULL, MS_BIND | MS_REC, NULL) == 0;
}

static bool carry_all_over(struct tree *tree, const char *stored)
{
    DIR *old = opendir(TREE_ROOT ETC);
    bool ok = old != NULL;
    for (const struct dirent *child; ok && (child = readdir(old));)
        ok = carry_over(arena_printf(&tree->arena, TREE_ROOT ETC "/%s", child->d_name),
                        arena_printf(&tree->arena, "%s/%s", stored, child->d_name));
    int error = errno;
    if (old)
        closedir(old);
    errno = error;
    return ok;
}

static bool link_files(struct tree *tree)
{
    for (const struct spec_late_file *late = tree->spec->late_files; late->file.path; late++)
        if (late->link && symlink(late->file.path, tree_stored(tree, NULL, late->link)) < 0 &&
            errno != EEXIST)
            return false;
    return true;
}

bool late_files_add(struct tree *tree, struct err *err)
{
    const struct spec_entry *folder = find_late_folder(tree->spec);
    const char *stored = tree_stored(tree, folder, SPEC_LATE "/");
    mode_t mask = umask(0);
    /* It is made read-only before the workload can see it. */
    bool ok = write_files(tree, folder) && mount(stored, stored, NULL, MS_BIND, NULL) == 0 &&
              carry_all_over(tree, stored) &&
              mount(NULL, stored, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV,
                    NULL) == 0 &&
              mount(stored, TREE_ROOT ETC, NULL, MS_MOVE, NULL) == 0 && link_files(tree);
    umask(mask);
    return ok || fail_errno(err, "cannot add %s to the sandbox", tree->spec->late_files->file.path);
}
