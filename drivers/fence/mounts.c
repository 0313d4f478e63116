#include "drivers/fence/mounts.h"

#include "base/file.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool change(int mount, struct mount_attr attr)
{
    return syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr,
                   sizeof attr) == 0;
}

static int clone_tree(int source, enum mount_access access, unsigned depth)
{
    /* A read-only mount leaves a device writable, but not its mode or times. */
    struct mount_attr attr = {
        .attr_set = MOUNT_ATTR_NOSUID | (access == MOUNT_WRITABLE ? 0U : MOUNT_ATTR_RDONLY) |
                    (access == MOUNT_DEVICE ? 0U : MOUNT_ATTR_NODEV),
        .propagation = MS_PRIVATE,
    };
    AUTO_CLOSE int mount = (int)syscall(SYS_open_tree, source, "",
                                        OPEN_TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH | depth);
    return mount >= 0 && change(mount, attr) ? fd_take(&mount) : -1;
}

int mount_clone(int source, enum mount_access access)
{
    return clone_tree(source, access, AT_RECURSIVE);
}

int mount_clone_least(int source)
{
    int alone = clone_tree(source, MOUNT_READ_ONLY, 0);
    return alone >= 0 ? alone : mount_clone(source, MOUNT_READ_ONLY);
}

int mount_follow(const char *path)
{
    AUTO_CLOSE int mount =
        (int)syscall(SYS_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | O_CLOEXEC | AT_RECURSIVE);
    return mount >= 0 && change(mount, (struct mount_attr){.propagation = MS_SLAVE})
               ? fd_take(&mount)
               : -1;
}

bool mount_map_ids(int mount, int user_namespace)
{
    return change(mount, (struct mount_attr){.attr_set = MOUNT_ATTR_IDMAP,
                                             .userns_fd = (unsigned)user_namespace});
}

bool mount_attach(int mount, int target)
{
    return syscall(SYS_move_mount, mount, "", target, "",
                   MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool mount_bind(int source, int target, enum mount_access access)
{
    AUTO_CLOSE int mount = mount_clone(source, access);
    return mount >= 0 && mount_attach(mount, target);
}
