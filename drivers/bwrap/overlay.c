#include "drivers/bwrap/overlay.h"

#include "base/pathwalk.h"
#include "drivers/bwrap/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static bool make_folder(const char *name)
{
    return mkdir(name, 0755) == 0 || errno == EEXIST;
}

static bool attach_at(const char *name, int mount)
{
    if (!make_folder(name))
        return false;
    AUTO_CLOSE int target = path_open_literal(AT_FDCWD, name, O_PATH);
    return mount < 0 || (target >= 0 && mount_attach(mount, target));
}

bool overlay_mount(int image, int layer, struct err *err)
{
    if (!attach_at("lower", image) || !attach_at("layer", layer) || !make_folder("layer/upper") ||
        !make_folder("layer/work") || !make_folder(OVERLAY_IMAGE))
        return fail_errno(err, "cannot prepare the sandbox's layer");
    if (mount("overlay", OVERLAY_IMAGE, "overlay", MS_NOSUID | MS_NODEV,
              "lowerdir=lower,upperdir=layer/upper,workdir=layer/work,userxattr,index=off") < 0)
        return fail(err,
                    "cannot lay an overlay on the image (%s); the kernel needs its overlay module, "
                    "and ULTARI_HOME a local file system such as ext4, XFS or Btrfs",
                    strerror(errno));
    return true;
}

static int make_part(int parent, const char *name, bool folder)
{
    struct stat st;
    bool exists = fstatat(parent, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && folder && S_ISLNK(st.st_mode))
        exists = unlinkat(parent, name, 0) < 0;
    if (!exists &&
        (folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0)) < 0)
        return -1;
    return path_open_literal(parent, name, O_PATH | O_NOFOLLOW);
}

int overlay_make(const char *path, bool folder)
{
    AUTO_CLOSE int at = path_open_literal(AT_FDCWD, OVERLAY_IMAGE, O_PATH);
    struct str rest = str_skip(str_from(path), 1), part;
    while (at >= 0 && str_next(&rest, '/', &part)) {
        char name[NAME_MAX + 1];
        AUTO_CLOSE int parent = fd_take(&at);
        errno = ENAMETOOLONG;
        if (str_to_cstr(part, name, sizeof name))
            at = make_part(parent, name, folder || rest.len);
    }
    return fd_take(&at);
}
