#include "drivers/vm/guest_root.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/pathname.h"
#include "drivers/fence/tree.h"
#include "drivers/vm/vm.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PLAIN = MS_NOSUID | MS_NODEV };

static bool bind_at(const char *source, const char *point, bool writable)
{
    return mount(source, point, NULL, MS_BIND, NULL) == 0 &&
           mount(NULL, point, NULL, MS_BIND | MS_REMOUNT | PLAIN | (writable ? 0 : MS_RDONLY),
                 NULL) == 0;
}

/* What is made belongs to the workload, as the folder that it lies in does. */
static bool make_way(struct arena *arena, const struct boot_plan *plan, const char *point,
                     bool folder)
{
    struct err ignored;
    struct str path = str_from(point);
    setfsgid(plan->gid);
    setfsuid(plan->uid);
    bool made =
        dir_create(arena_cstr(arena, folder ? path : pathname_folder(path)), 0755, &ignored);
    setfsuid(0);
    setfsgid(0);
    return made;
}

static bool copy_device(struct arena *arena, const char *name)
{
    const char *source = arena_printf(arena, GUEST_TREE "/dev/%s", name);
    const char *copy = arena_printf(arena, GUEST_ROOT "/dev/%s", name);
    char target[PATH_MAX] = "";
    struct stat st;
    if (lstat(source, &st) < 0)
        return false;
    if (S_ISLNK(st.st_mode))
        return readlink(source, target, sizeof target - 1) > 0 && symlink(target, copy) == 0;
    if (S_ISDIR(st.st_mode))
        return mkdir(copy, 0755) == 0;
    return stat(arena_printf(arena, "/dev/%s", name), &st) == 0 &&
           mknod(copy, S_IFCHR | 0666, st.st_rdev) == 0;
}

static bool fill_devices(struct arena *arena)
{
    bool ok = mount("dev", GUEST_ROOT "/dev", "tmpfs", MS_NOSUID, "mode=0755") == 0;
    for (const char *const *name = folder_names(arena, GUEST_TREE "/dev"); ok && *name; name++)
        ok = copy_device(arena, *name);
    return ok && mount("devpts", GUEST_ROOT "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                       "ptmxmode=0666,mode=0620") == 0;
}

static bool take_step(struct arena *arena, const struct boot_plan *plan,
                      const struct boot_step *step)
{
    const char *source = arena_printf(arena, GUEST_TREE "%s", step->path);
    const char *point = arena_printf(arena, GUEST_ROOT "%s", step->path);
    struct stat st;
    if (lstat(source, &st) < 0) /* the host had nothing to put it over */
        return errno == ENOENT && step->kind == STEP_MEMORY;
    if (step->in_memory && !make_way(arena, plan, point, S_ISDIR(st.st_mode)))
        return false;
    if (step->kind == STEP_LINK)
        return symlink(step->target, point) == 0;
    if (step->kind == STEP_DEVICES)
        return fill_devices(arena);
    if (step->kind == STEP_MEMORY)
        return mount("tmpfs", point, "tmpfs", PLAIN,
                     arena_printf(arena, "size=100%%,mode=%o,uid=%u,gid=%u", st.st_mode & 07777,
                                  plan->uid, plan->gid)) == 0;
    if (step->in_memory && !S_ISDIR(st.st_mode) && mknod(point, S_IFREG, 0) < 0)
        return false;
    return bind_at(source, point, step->writable);
}

bool guest_root_build(const struct boot_plan *plan, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    if (mkdir(GUEST_TREE, 0755) < 0 || mkdir(GUEST_ROOT, 0755) < 0 ||
        mount(VM_TREE_TAG, GUEST_TREE, "virtiofs", PLAIN, NULL) < 0 ||
        !bind_at(GUEST_TREE, GUEST_ROOT, false))
        return fail(err, "the guest cannot mount its files (%s); its kernel needs CONFIG_VIRTIO_FS",
                    strerror(errno));
    for (size_t i = 0; i < plan->step_count; i++)
        if (!take_step(&arena, plan, &plan->steps[i]))
            return fail_errno(err, "cannot set up %s in the guest", plan->steps[i].path);
    (void)mknod(GUEST_ROOT TREE_WARDEN, S_IFREG, 0); /* in case /run is the guest's */
    return bind_at(BOOT_INIT, GUEST_ROOT TREE_WARDEN, false) ||
           fail_errno(err, "cannot set up " TREE_WARDEN " in the guest");
}
