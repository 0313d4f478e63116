#include "drivers/program.h"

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
