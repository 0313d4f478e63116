#include "drivers/fence/tree.h"

#include "base/pathwalk.h"
#include "drivers/fence/mounts.h"
#include "drivers/fence/overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Names in the store, which is the current directory. */
#define EMPTY_FILE "empty-file"
#define CLOSED_FILE "closed-file"
#define EMPTY_FOLDER "empty"
#define BLANK_FOLDER "blank" /* which may be listed */
#define PINS "pins"
#define TOP "top" /* what is mounted at "root" */

static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                      "/dev/random", "/dev/urandom", "/dev/tty"};
static const struct {
    const char *path, *target;
} device_links[] = {
    {"/dev/ptmx", "pts/ptmx"},          {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},  {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
};

/* What the driver takes from the host besides the spec's shares. */
struct extras {
    int devices[ARRAY_LEN(devices)];
    int warden;
    int image, layer, review; /* each -1 if the spec has none */
};

static size_t index_of(const struct tree *tree, const struct spec_entry *entry)
{
    return (size_t)(entry - tree->spec->entries);
}

int tree_share(const struct tree *tree, const struct spec_entry *share)
{
    return tree->shares[index_of(tree, share)];
}

int tree_open_below(const struct tree *tree, const struct spec_entry *share, const char *path,
                    int flags)
{
    const char *rest = path + strlen(share->path);
    return path_open_literal(tree_share(tree, share), *rest ? rest + 1 : ".", flags);
}

static int open_node(const char *path)
{
    return path_open_literal(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
}

static bool is_folder(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && S_ISDIR(st.st_mode);
}

static int borrow(const char *path, enum mount_access access, struct err *err)
{
    /* The path was free of links when it was judged; another sandbox may have added one since. */
    AUTO_CLOSE int source = path_open_literal(AT_FDCWD, path, O_PATH);
    int mount = source < 0 ? -1 : mount_clone(source, access);
    if (mount < 0 && errno == EPERM && geteuid() == 0)
        err_set(err, "root may not mount here, as in most containers; start Ultari as an ordinary "
                     "user, or give the container CAP_SYS_ADMIN");
    else if (mount < 0)
        err_set_errno(err, "cannot share %s", path);
    return mount;
}

static bool borrow_warden(struct identity *identity, struct extras *extras, struct err *err)
{
    char path[PATH_MAX] = "";
    struct stat st;
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0 || stat(path, &st) < 0)
        return fail_errno(err, "cannot find Ultari's own executable");
    extras->warden = borrow(path, MOUNT_READ_ONLY, err);
    bool open_to_all = (st.st_mode & S_IROTH) && (st.st_mode & S_IXOTH);
    return extras->warden >= 0 &&
           (open_to_all || identity_lend(identity, extras->warden, path, err));
}

/* The image is lent as well, or the fence could change nothing in it. */
static bool borrow_own(struct identity *identity, const char *path, enum mount_access access,
                       int *mount, struct err *err)
{
    *mount = path ? borrow(path, access, err) : -1;
    return !path || (*mount >= 0 && identity_lend(identity, *mount, path, err));
}

/* The lock lasts as long as the process. */
static bool borrow_review(struct identity *identity, const char *path, int *mount, struct err *err)
{
    if (path && flock(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), LOCK_SH) < 0)
        return fail_errno(err, "cannot lock %s", path);
    return borrow_own(identity, path, MOUNT_WRITABLE, mount, err);
}

static bool borrow_all(struct tree *tree, struct identity *identity, struct extras *extras,
                       struct err *err)
{
    for (size_t i = 0; i < tree->spec->entry_count; i++) {
        const struct spec_entry *entry = &tree->spec->entries[i];
        if (entry->kind != SPEC_SHARED)
            continue;
        tree->shares[i] =
            borrow(entry->source, entry->writable ? MOUNT_WRITABLE : MOUNT_READ_ONLY, err);
        if (tree->shares[i] < 0 || ((entry->writable || entry->lent) &&
                                    !identity_lend(identity, tree->shares[i], entry->source, err)))
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(devices); i++)
        if ((extras->devices[i] = borrow(devices[i], MOUNT_DEVICE, err)) < 0)
            return false;
    extras->image = tree->spec->image_mount;
    return (extras->image >= 0 ||
            borrow_own(identity, tree->spec->image_root, MOUNT_READ_ONLY, &extras->image, err)) &&
           borrow_own(identity, tree->spec->layer, MOUNT_WRITABLE, &extras->layer, err) &&
           borrow_review(identity, tree->spec->review, &extras->review, err) &&
           borrow_warden(identity, extras, err);
}

bool tree_make_file(const char *name, struct str content)
{
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd >= 0 && fd_write_all(fd, content);
}

static bool bind_stored(const char *name, int target, enum mount_access access)
{
    AUTO_CLOSE int source = open_node(name);
    return source >= 0 && target >= 0 && mount_bind(source, target, access);
}

static bool is_writable_mount(const struct spec_entry *entry)
{
    return entry->writable || entry->for_warden;
}

/* Then it is simply stored in its parent. Every mount is copied, and slow to take down. */
static bool needs_no_mount(const struct spec_entry *entry)
{
    const struct spec_entry *parent = entry->parent;
    if (entry->kind == SPEC_FILE && entry->writable)
        return true;
    return (entry->kind == SPEC_FILE || entry->kind == SPEC_PRIVATE) && !is_writable_mount(entry) &&
           (!parent || (parent->kind == SPEC_PRIVATE && !is_writable_mount(parent)));
}

static char *name_in_store(struct tree *tree, const struct spec_entry *around, const char *path)
{
    while (around && needs_no_mount(around))
        around = around->parent;
    return around ? arena_printf(&tree->arena, "%zu%s", index_of(tree, around),
                                 path + strlen(around->path))
                  : arena_printf(&tree->arena, TOP "%s", path);
}

static bool bind_entry(struct tree *tree, const struct spec_entry *entry, int target)
{
    return bind_stored(name_in_store(tree, entry, entry->path), target,
                       is_writable_mount(entry) ? MOUNT_WRITABLE : MOUNT_READ_ONLY);
}

const char *tree_stored(struct tree *tree, const struct spec_entry *parent, const char *path)
{
    char *name = name_in_store(tree, parent, path);
    char *slash = name + strlen(name) - strlen(path + (parent ? strlen(parent->path) : 0));
    while (*slash && (slash = strchr(slash + 1, '/'))) {
        *slash = '\0';
        (void)mkdir(name, 0755); /* if this fails, so does what follows */
        *slash = '/';
    }
    return name;
}

static int open_in_tree(struct tree *tree, const char *path)
{
    return open_node(arena_printf(&tree->arena, "root%s", path));
}

static int make_mount_point(struct tree *tree, const struct spec_entry *parent, const char *path,
                            bool folder)
{
    if (parent && parent->kind == SPEC_IMAGE) {
        AUTO_CLOSE int point = overlay_make(path, folder);
        return point >= 0 ? open_in_tree(tree, path) : -1;
    }
    const char *name = tree_stored(tree, parent, path);
    bool made = folder ? mkdir(name, 0755) == 0 : tree_make_file(name, STR(""));
    return made ? open_in_tree(tree, path) : -1;
}

static bool attach_new(struct tree *tree, const struct spec_entry *parent, const char *path,
                       int mount)
{
    AUTO_CLOSE int target = make_mount_point(tree, parent, path, is_folder(mount));
    return target >= 0 && mount_attach(mount, target);
}

static bool fill_dev(struct tree *tree, const struct spec_entry *dev, const struct extras *extras)
{
    for (size_t i = 0; i < ARRAY_LEN(devices); i++)
        if (!attach_new(tree, dev, devices[i], extras->devices[i]))
            return false;
    for (size_t i = 0; i < ARRAY_LEN(device_links); i++)
        if (symlink(device_links[i].target, tree_stored(tree, dev, device_links[i].path)) < 0)
            return false;
    return mkdir(tree_stored(tree, dev, "/dev/pts"), 0755) == 0 &&
           mount("devpts", "root/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                 "ptmxmode=0666,mode=0620") == 0;
}

bool tree_is_covered(const struct tree *tree, const struct spec_entry *entry, int target)
{
    struct stat st;
    struct statvfs mount;
    if (entry->kind == SPEC_PROTECTED)
        return fstatvfs(target, &mount) == 0 && (mount.f_flag & ST_RDONLY);
    return fstat(target, &st) == 0 && st.st_dev == tree->store;
}

/* Such entries are many, and need no folder each. */
static bool is_blank(const struct tree *tree, const struct spec_entry *entry)
{
    bool last = index_of(tree, entry) + 1 == tree->spec->entry_count;
    return entry->kind == SPEC_HIDDEN && (last || entry[1].parent != entry);
}

bool tree_cover(struct tree *tree, const struct spec_entry *entry, int target)
{
    if (entry->kind == SPEC_PROTECTED)
        return mount_bind(target, target, MOUNT_READ_ONLY);
    if (entry->kind == SPEC_HIDDEN && !is_folder(target))
        return bind_stored(entry->unreadable ? CLOSED_FILE : EMPTY_FILE, target, MOUNT_READ_ONLY);
    return is_blank(tree, entry) ? bind_stored(BLANK_FOLDER, target, MOUNT_READ_ONLY)
                                 : bind_entry(tree, entry, target);
}

int tree_make_folder(struct tree *tree)
{
    const char *name = arena_printf(&tree->arena, "folder-%u", tree->folders++);
    return mkdir(name, 0755) < 0 ? -1 : open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The kernel will not move a folder that is a mount point anywhere in the namespace. Making it one
 * in a second, buried view leaves the first a single mount, across which files can be renamed. */
bool tree_pin(struct tree *tree, int folder)
{
    char stored[32], placed[48];
    (void)snprintf(stored, sizeof stored, PINS "/%u", tree->pins);
    (void)snprintf(placed, sizeof placed, "root" SPEC_RESERVED "/%u", tree->pins++);
    AUTO_CLOSE int view = mount_clone_least(folder);
    AUTO_CLOSE int target = view >= 0 && mkdir(stored, 0) == 0 ? open_node(placed) : -1;
    return target >= 0 && mount_attach(view, target) &&
           bind_stored(EMPTY_FOLDER, view, MOUNT_READ_ONLY);
}

/* A trust store is large, and goes over several files. */
static bool store_file(struct tree *tree, const struct spec_entry *entry, const char *name)
{
    for (const struct spec_entry *twin = tree->spec->entries; twin < entry; twin++)
        if (twin->kind == SPEC_FILE && !twin->writable && !entry->writable &&
            twin->is_java_store == entry->is_java_store &&
            twin->content.ptr == entry->content.ptr && twin->content.len == entry->content.len)
            return link(name_in_store(tree, twin, twin->path), name) == 0;
    AUTO_BUF struct buf made = {0};
    if (entry->is_java_store)
        tree->spec->source.add_java_store(tree->spec->source.context, &made);
    return tree_make_file(name, entry->is_java_store ? buf_str(&made) : entry->content);
}

static bool store_entry(struct tree *tree, const struct spec_entry *entry)
{
    if (entry->kind == SPEC_SHARED || entry->kind == SPEC_PROTECTED || is_blank(tree, entry))
        return true;
    const char *name = needs_no_mount(entry) ? tree_stored(tree, entry->parent, entry->path)
                                             : name_in_store(tree, entry, entry->path);
    bool common = strcmp(entry->path, "/tmp") == 0 || strcmp(entry->path, "/dev/shm") == 0;
    return entry->kind == SPEC_FILE ? store_file(tree, entry, name)
                                    : mkdir(name, common ? 01777 : 0755) == 0;
}

static bool place_image_part(struct tree *tree, const struct spec_entry *entry)
{
    const char *name = arena_printf(&tree->arena, OVERLAY_IMAGE "%s", entry->path);
    AUTO_CLOSE int source = path_open_literal(AT_FDCWD, name, O_PATH);
    if (source < 0 && spec_is_image_cover(entry))
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    if (source < 0 && path_in(entry->path, SPEC_SANDBOX))
        source = overlay_make(entry->path, true);
    AUTO_CLOSE int mount =
        source < 0 ? -1 : mount_clone(source, entry->writable ? MOUNT_WRITABLE : MOUNT_READ_ONLY);
    return mount >= 0 && attach_new(tree, entry->parent, entry->path, mount);
}

/* A mount in a writable part of the image would move with any folder above it. */
static bool pin_in_image(struct tree *tree, const struct spec_entry *entry)
{
    const struct spec_entry *parent = entry->parent;
    if (!parent || parent->kind != SPEC_IMAGE || !parent->writable)
        return true;
    const char *slash = entry->path + strlen(parent->path);
    while ((slash = strchr(slash + 1, '/'))) {
        struct str path = {entry->path, (size_t)(slash - entry->path)};
        AUTO_CLOSE int folder = open_in_tree(tree, arena_cstr(&tree->arena, path));
        if (folder >= 0 && is_folder(folder) && !tree_pin(tree, folder))
            return false;
    }
    return true;
}

static bool place(struct tree *tree, const struct spec_entry *entry)
{
    if (entry->kind == SPEC_LINK)
        return symlink(entry->source, tree_stored(tree, entry->parent, entry->path)) == 0;
    if (entry->kind == SPEC_IMAGE)
        return place_image_part(tree, entry);
    if (!store_entry(tree, entry))
        return false;
    if (needs_no_mount(entry))
        return true;

    bool shared = entry->kind == SPEC_SHARED;
    if (!spec_share_of(entry)) {
        if (shared)
            return attach_new(tree, entry->parent, entry->path, tree_share(tree, entry));
        AUTO_CLOSE int point =
            make_mount_point(tree, entry->parent, entry->path, entry->kind != SPEC_FILE);
        return bind_entry(tree, entry, point);
    }
    AUTO_CLOSE int target = open_in_tree(tree, entry->path);
    if (target < 0) /* the guard deals with a name that appears later */
        return !shared && (errno == ENOENT || errno == ENOTDIR || errno == EACCES);
    return shared ? mount_attach(tree_share(tree, entry), target) : tree_cover(tree, entry, target);
}

static bool place_extras(struct tree *tree, const struct spec_entry *entry,
                         const struct extras *extras)
{
    if (strcmp(entry->path, "/dev") == 0)
        return fill_dev(tree, entry, extras);
    return strcmp(entry->path, "/run") != 0 || attach_new(tree, entry, TREE_WARDEN, extras->warden);
}

static bool make_root(struct tree *tree)
{
    struct stat store;
    if (mount("tmpfs", TREE_STORE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0 ||
        chdir(TREE_STORE) < 0 || stat(".", &store) < 0 || mkdir(EMPTY_FOLDER, 0) < 0 ||
        !tree_make_file(EMPTY_FILE, STR("")) || mknod(CLOSED_FILE, S_IFREG, 0) < 0 ||
        mkdir(BLANK_FOLDER, 0755) < 0 || mkdir(PINS, 0) < 0 || mkdir(TOP, 0755) < 0 ||
        mkdir("root", 0755) < 0)
        return false;
    tree->store = store.st_dev;
    AUTO_CLOSE int root = open_node("root");
    return bind_stored(TOP, root, MOUNT_READ_ONLY) &&
           mount(NULL, "root", NULL, MS_SHARED, NULL) == 0;
}

static bool is_frame(const struct spec_entry *entry)
{
    return path_in("/proc", entry->path) || path_in("/run", entry->path);
}

static bool place_entries(struct tree *tree, bool frame, struct err *err)
{
    for (size_t i = 0; i < tree->spec->entry_count; i++) {
        const struct spec_entry *entry = &tree->spec->entries[i];
        if (is_frame(entry) == frame &&
            (!place(tree, entry) || !place_extras(tree, entry, tree->extras)))
            return fail_errno(err, "cannot set up %s in the sandbox", entry->path);
    }
    return true;
}

static bool place_frame(struct tree *tree, struct err *err)
{
    if (!make_root(tree))
        return fail_errno(err, "cannot mount the sandbox's root at " TREE_STORE);
    return place_entries(tree, true, err);
}

static bool place_rest(struct tree *tree, struct err *err)
{
    const struct extras *extras = tree->extras;
    if (extras->review >= 0 &&
        !overlay_mount_reviewed(tree->spec, extras->review, tree->shares, err))
        return false;
    if (tree->spec->image_mount >= 0
            ? !overlay_mount_parts(tree->spec, extras->layer, err)
            : extras->image >= 0 && !overlay_mount(extras->image, extras->layer, err))
        return false;
    if (!place_entries(tree, false, err))
        return false;
    AUTO_CLOSE int reserved = make_mount_point(tree, NULL, SPEC_RESERVED, true);
    if (!bind_stored(PINS, reserved, MOUNT_READ_ONLY))
        return fail_errno(err, "cannot finish the sandbox's root");
    for (size_t i = 0; i < tree->spec->entry_count; i++)
        if (!pin_in_image(tree, &tree->spec->entries[i]))
            return fail_errno(err, "cannot keep %s in place", tree->spec->entries[i].path);
    return true;
}

static bool with_exact_modes(bool (*step)(struct tree *, struct err *), struct tree *tree,
                             struct err *err)
{
    mode_t mask = umask(0);
    bool done = step(tree, err);
    umask(mask);
    return done;
}

bool tree_build(struct tree *tree, const struct spec *spec, struct err *err)
{
    *tree = (struct tree){.spec = spec};
    tree->shares = arena_alloc(&tree->arena, spec->entry_count, sizeof *tree->shares);
    tree->extras = arena_alloc(&tree->arena, 1, sizeof *tree->extras);
    struct identity identity = {.uid = spec->uid, .gid = spec->gid, .stand_in = spec->stand_in};
    return identity_begin(&identity, err) && borrow_all(tree, &identity, tree->extras, err) &&
           identity_finish(&identity, err) && with_exact_modes(place_frame, tree, err);
}

bool tree_fill(struct tree *tree, struct err *err)
{
    return identity_prepare_network(!tree->spec->in_pod, err) &&
           with_exact_modes(place_rest, tree, err);
}
