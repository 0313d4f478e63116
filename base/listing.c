#include "base/listing.h"

#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* readdir() would make a call for every 2 KiB. */
enum { LISTING_SIZE = 32 << 10 };

void folder_visit(int folder, folder_visitor *visit, void *context)
{
    /* Zeroing this would cost as much as the calls. */
    _Alignas(struct dirent) char listing[LISTING_SIZE + sizeof(struct dirent)]
        __attribute__((uninitialized));
    if (folder < 0 || lseek(folder, 0, SEEK_SET) < 0)
        return;
    for (long length; (length = syscall(SYS_getdents64, folder, listing, LISTING_SIZE)) > 0;) {
        const struct dirent *entry;
        for (long at = 0; at < length; at += entry->d_reclen) {
            entry = (const void *)(listing + at);
            const char *name = entry->d_name;
            if (name[0] != '.' || (name[1] && (name[1] != '.' || name[2])))
                visit(context, name, entry->d_type);
        }
    }
}

struct collected {
    struct arena *arena;
    const char **names;
    size_t count;
};

static void collect(void *context, const char *name, unsigned type)
{
    (void)type;
    struct collected *all = context;
    if (name[0] != '.')
        *ARENA_PUSH(all->arena, all->names, all->count) = arena_cstr(all->arena, str_from(name));
}

const char *const *folder_names(struct arena *arena, const char *path)
{
    struct collected all = {.arena = arena};
    AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    folder_visit(folder, collect, &all);
    *ARENA_PUSH(arena, all.names, all.count) = NULL;
    return all.names;
}
