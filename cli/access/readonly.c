#include "cli/access/readonly.h"

#include "base/file.h"
#include "base/inode.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct request {
    char path[PATH_MAX];
    int mount;
};

/* Runs in namespaces of its own, where it may mount, but with our memory and descriptors. */
static int make_mount(void *argument)
{
    struct request *request = argument;
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    int tree =
        (int)syscall(SYS_open_tree, AT_FDCWD, request->path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0)
        fd_close(&tree);
    request->mount = tree;
    return 0;
}

int readonly_reopen(int fd)
{
    static char stack[16 << 10] __attribute__((aligned(16)));
    struct request request = {.mount = -1};
    if (readlink(fd_name(fd).text, request.path, sizeof request.path - 1) < 0)
        return -1;
    pid_t helper =
        clone(make_mount, stack + sizeof stack,
              CLONE_NEWUSER | CLONE_NEWNS | CLONE_VM | CLONE_VFORK | CLONE_FILES, &request);
    if (helper > 0)
        waitpid(helper, NULL, __WALL);

    AUTO_CLOSE int mount = request.mount;
    AUTO_CLOSE int copy =
        inode_of_fds_eq(fd, mount) ? open(fd_name(mount).text, O_RDONLY | O_CLOEXEC) : -1;
    return copy >= 0 && lseek(copy, lseek(fd, 0, SEEK_CUR), SEEK_SET) >= 0 ? fd_take(&copy) : -1;
}
