#include "drivers/kubernetes/pod_reserve.h"

#include "base/file.h"
#include "base/mem.h"

#include <fcntl.h>
#include <unistd.h>

/* Many files, since a volume can also run out of inodes. */
enum { PIECES = 32, PIECE_SIZE = 16 << 10 };

static const char *path_of(struct arena *arena, const char *folder, unsigned piece)
{
    return arena_printf(arena, "%s/reserve-%u", folder, piece);
}

void pod_reserve_release(const char *folder)
{
    AUTO_ARENA struct arena arena = {0};
    for (unsigned i = 0; i < PIECES; i++)
        (void)unlink(path_of(&arena, folder, i));
}

void pod_reserve_take(const char *folder)
{
    AUTO_ARENA struct arena arena = {0};
    for (unsigned i = 0; i < PIECES; i++) {
        AUTO_CLOSE int fd =
            open(path_of(&arena, folder, i), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0)
            (void)posix_fallocate(fd, 0, PIECE_SIZE);
    }
}
