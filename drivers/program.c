#include "drivers/program.h"

#include "base/pathname.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

const char *program_find(struct arena *arena, const char *name)
{
    static const char *const folders[] = {"/usr/local/bin", "/usr/bin", "/bin",
                                          "/run/current-system/sw/bin"};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        const char *path = arena_printf(arena, "%s/%s", folders[i], name);
        if (access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}

const char *program_shipped_bwrap(void)
{
    static char path[PATH_MAX];
    if (path[0])
        return path;
    char self[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", self, sizeof self);
    if (length <= 0)
        return NULL;
    struct str folder = {self, (size_t)length};
    folder = pathname_folder(folder);
    if (!str_ends(folder, STR("/bin")) || folder.len + sizeof SHIPPED_BWRAP > sizeof path)
        return NULL;
    folder.len -= strlen("bin");
    (void)snprintf(path, sizeof path, "%.*s" SHIPPED_BWRAP, STR_ARG(folder));
    return path;
}
