#include "warden/folder_mode.h"

#include "base/file.h"
#include "warden/floor.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

static int set_on(int fd, uint64_t mode)
{
    AUTO_CLOSE int target = fd;
    struct stat file;
    if (target < 0)
        return target;
    if (fstat(target, &file) < 0 || !S_ISDIR(file.st_mode))
        return -EPERM;
    return chmod(fd_name(target).text, (mode_t)mode) < 0 ? -errno : 0;
}

static int open_named(const struct call *call, int folder, uint64_t address, uint64_t flags)
{
    char path[PATH_MAX];
    int result = call_read_path(call, address, path);
    if (result < 0)
        return result;
    if (path[0] == '\0' && !(flags & AT_EMPTY_PATH))
        return -ENOENT;
    return call_open(call, folder, path, flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
}

int folder_mode_set(const struct call *call)
{
    const uint64_t *args = call->args;
    switch (call->number) {
#ifdef SYS_chmod
    case SYS_chmod:
        return set_on(open_named(call, AT_FDCWD, args[0], 0), args[1]);
#endif
    case SYS_fchmod:
        return set_on(call_take_fd(call), args[1]);
    case SYS_fchmodat:
        return set_on(open_named(call, (int)args[0], args[1], 0), args[2]);
    case SYS_fchmodat2:
        return set_on(open_named(call, (int)args[0], args[1], args[3]), args[2]);
    default:
        return -ENOSYS;
    }
}
