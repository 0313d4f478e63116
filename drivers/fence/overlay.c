#include "drivers/fence/overlay.h"

#include "base/pathwalk.h"
#include "drivers/fence/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEEPEST_MIRROR = 64 };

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

static bool prepare_layer(int layer)
{
    return attach_at("layer", layer) && make_folder("layer/upper") && make_folder("layer/work");
}

static bool explain_refusal(struct err *err)
{
    return fail(
        err,
        "cannot lay an overlay on the image (%s); the kernel needs its overlay module, "
        "and ULTARI_HOME, or a pod's volume, a local file system such as ext4, XFS or Btrfs",
        strerror(errno));
}

bool overlay_mount(int image, int layer, struct err *err)
{
    if (!attach_at("lower", image) || !prepare_layer(layer) || !make_folder(OVERLAY_IMAGE))
        return fail_errno(err, "cannot prepare the sandbox's layer");
    return mount("overlay", OVERLAY_IMAGE, "overlay", MS_NOSUID | MS_NODEV,
                 "lowerdir=lower,upperdir=layer/upper,workdir=layer/work,userxattr,index=off") ==
               0 ||
           explain_refusal(err);
}

static int lay_over_share(int share, size_t number)
{
    AUTO_ARENA struct arena arena = {0};
    const char *lower = arena_printf(&arena, "checkout-%zu", number);
    const char *options = arena_printf(
        &arena, "lowerdir=%s,upperdir=review/%zu/upper,workdir=review/%zu/work,userxattr,index=off",
        lower, number, number);
    if (!attach_at(lower, share) ||
        mount("overlay", lower, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        return -1;
    AUTO_CLOSE int top = path_open_literal(AT_FDCWD, lower, O_PATH);
    return top < 0 ? -1 : mount_clone(top, MOUNT_WRITABLE);
}

bool overlay_mount_reviewed(const struct spec *spec, int review, int *shares, struct err *err)
{
    if (!attach_at("review", review))
        return fail_errno(err, "cannot prepare the layer for --review");
    for (size_t i = 0, number = 0; i < spec->entry_count; i++) {
        if (!spec->entries[i].reviewed)
            continue;
        AUTO_CLOSE int share = shares[i];
        if ((shares[i] = lay_over_share(share, number++)) < 0)
            return fail(err,
                        "--review cannot lay an overlay on %s (%s); nothing may be mounted beneath "
                        "it, and ULTARI_HOME needs a local file system such as ext4, XFS or Btrfs",
                        spec->entries[i].path, strerror(errno));
    }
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

static int make_beneath(const char *top, const char *path, bool folder)
{
    AUTO_CLOSE int at = path_open_literal(AT_FDCWD, top, O_PATH);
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

int overlay_make(const char *path, bool folder)
{
    return make_beneath(OVERLAY_IMAGE, path, folder);
}

/* The overlay cannot copy up a folder of another user's, so each gets its twin beforehand. One that
 * is left out is only as writable as the image made it. */
// NOLINTNEXTLINE(misc-no-recursion)
static void mirror_folders(int lower, int upper, unsigned depth)
{
    DIR *folder = depth < DEEPEST_MIRROR ? opendir(fd_name(lower).text) : NULL;
    for (const struct dirent *child; folder && (child = readdir(folder));) {
        const char *name = child->d_name;
        struct stat st;
        if ((child->d_type != DT_DIR && child->d_type != DT_UNKNOWN) ||
            fstatat(lower, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode) ||
            mkdirat(upper, name, (st.st_mode & 0777) | S_IRWXU) < 0)
            continue;
        AUTO_CLOSE int from = path_open_literal(lower, name, O_PATH);
        AUTO_CLOSE int to = path_open_literal(upper, name, O_PATH);
        mirror_folders(from, to, depth + 1);
    }
    if (folder)
        closedir(folder);
}

/* By descriptor, since a path may hold what separates the options. */
static bool lay_over(struct arena *arena, const char *path, bool writable, size_t number)
{
    AUTO_CLOSE int lower = path_open_literal(
        AT_FDCWD, arena_printf(arena, OVERLAY_IMAGE "%s", path), O_PATH | O_DIRECTORY);
    AUTO_CLOSE int upper = lower < 0 ? -1 : make_beneath("layer/upper", path, true);
    const char *work = arena_printf(arena, "layer/work/%zu", number);
    const char *options =
        arena_printf(arena, "lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off",
                     fd_name(lower).text, fd_name(upper).text, work);
    if (upper >= 0 && writable)
        mirror_folders(lower, upper, 0);
    return upper >= 0 && make_folder(work) &&
           mount("overlay", fd_name(lower).text, "overlay", MS_NOSUID | MS_NODEV, options) == 0;
}

static bool writes_sandbox(const struct spec *spec)
{
    for (size_t i = 0; i < spec->entry_count; i++)
        if (spec->entries[i].writable && path_in(spec->entries[i].path, SPEC_SANDBOX))
            return true;
    return false;
}

bool overlay_mount_parts(const struct spec *spec, int layer, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    if (!attach_at(OVERLAY_IMAGE, spec->image_mount) || !prepare_layer(layer))
        return fail_errno(err, "cannot prepare the sandbox's layer");
    if (!lay_over(&arena, SPEC_SANDBOX, writes_sandbox(spec), spec->entry_count))
        return explain_refusal(err);
    const char *covered = SPEC_SANDBOX;
    for (size_t i = 0; i < spec->entry_count; i++) {
        const struct spec_entry *entry = &spec->entries[i];
        if (entry->kind != SPEC_IMAGE || !entry->writable || path_in(entry->path, SPEC_SANDBOX) ||
            path_in(entry->path, covered))
            continue;
        /* Otherwise the changes go to the container, which lasts just as long as a run. */
        if (lay_over(&arena, entry->path, true, i))
            covered = entry->path;
        else if (layer >= 0)
            return fail(err,
                        "a container cannot keep changes to %s across a stop (%s), as it is a file "
                        "or holds mounts; list folders beneath it, or use --driver bwrap",
                        entry->path, strerror(errno));
    }
    return true;
}
