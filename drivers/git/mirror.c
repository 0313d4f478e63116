/* Walks both sides' folders. */
#include "drivers/git/node.h"

#include "base/inode.h"
#include "base/listing.h"
#include "base/pathwalk.h"
#include "base/remove_tree.h"
#include "drivers/fence/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

enum { DEPTH_MAX = 32, NODES_MAX = 1 << 18 };

static void sync_children(struct mirror *mirror, struct mirror_node *folder);

static struct mirror_node *node_new(struct mirror_node *parent, const char *name)
{
    struct buf path = {0};
    buf_printf(&path, "%s%s%s", parent ? parent->path : "", parent ? "/" : "", name);
    struct mirror_node *node = NEW(struct mirror_node);
    *node = (struct mirror_node){
        parent,        buf_cstr(&path), .depth = parent ? parent->depth + 1 : 0,
        .host_fd = -1, .inner_fd = -1,  .base_fd = -1};
    node->name = strrchr(node->path, '/') + 1;
    return node;
}

static void node_free(struct mirror *mirror, struct mirror_node *node);

/* The next pass meets the name as if for the first time. */
static void node_reset(struct mirror *mirror, struct mirror_node *node)
{
    MAP_EACH(entry, &node->children)
        node_free(mirror, entry->value);
    map_free(&node->children);
    fd_close(&node->host_fd);
    fd_close(&node->inner_fd);
    node->host = node->inner = (struct git_stamp){0};
    node->paired = node->mounted = node->foreign = false;
}

static void node_free(struct mirror *mirror, struct mirror_node *node)
{
    node_reset(mirror, node);
    fd_close(&node->base_fd);
    buf_free(&node->base_text);
    map_free(&node->marked);
    arena_free(&node->marked_paths);
    free(node->path);
    free(node);
    mirror->node_count--;
}

struct mirror_node *mirror_child(struct mirror *mirror, struct mirror_node *folder,
                                 const char *name)
{
    struct mirror_node *node = map_get(&folder->children, str_from(name));
    errno = E2BIG;
    if (node || mirror->node_count == NODES_MAX || folder->depth == DEPTH_MAX)
        return node;
    node = node_new(folder, name);
    map_put(&folder->children, str_from(node->name), node);
    mirror->node_count++;
    return node;
}

void mirror_forget(struct mirror *mirror, struct mirror_node *node)
{
    node_free(mirror, map_remove(&node->parent->children, str_from(node->name)));
}

struct listing {
    struct mirror *mirror;
    struct mirror_node *folder;
};

static void add_child(void *context, const char *name, unsigned type)
{
    (void)type;
    const struct listing *l = context;
    if (!str_ends(str_from(name), STR(".lock")) && strcmp(name, MIRROR_OWN) != 0 &&
        !mirror_child(l->mirror, l->folder, name))
        mirror_trouble(l->mirror, l->mirror->root);
}

static int open_in_fence(const struct mirror *mirror, const struct mirror_node *node)
{
    return path_open_literal(mirror->mount, node->path + strlen(mirror->root->path) + 1, O_PATH);
}

static void mount_live(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_CLOSE int source = path_open_literal(node->parent->host_fd, node->name, O_PATH);
    bool made = source >= 0 && mkdirat(node->parent->inner_fd, node->name, 0755) == 0;
    AUTO_CLOSE int target = made ? open_in_fence(mirror, node) : -1;
    bool writable = node->role != GIT_HOOKS && !node->foreign;
    if (strcmp(node->name, "objects") == 0)
        mirror_note_alternates(node);
    node->mounted =
        target >= 0 && mount_bind(source, target, writable ? MOUNT_WRITABLE : MOUNT_READ_ONLY);
    node->host = git_stamp_of(source);
    if (!node->mounted)
        mirror_trouble(mirror, node);
}

static void unmount(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_CLOSE int target = open_in_fence(mirror, node);
    if (target >= 0)
        umount2(fd_name(target).text, MNT_DETACH);
    unlinkat(node->parent->inner_fd, node->name, AT_REMOVEDIR);
    node_reset(mirror, node);
    mirror->blocked = true;
}

static bool has_mounts(const struct mirror_node *node)
{
    MAP_EACH(entry, &node->children)
        if (has_mounts(entry->value))
            return true;
    return node->mounted;
}

/* Git would take a worktree that it cannot see for deleted, and prune it, unless it is locked. */
static void note_if_foreign(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf text = {0};
    const char *file = git_read_file(node->host_fd, "gitdir", PATH_MAX, &text)
                           ? git_join(&arena, node->path, str_trim(buf_str(&text)))
                           : NULL;
    const char *checkout = file ? git_join(&arena, file, STR("..")) : NULL;
    bool foreign = !checkout || !git_writable_share(mirror->scope, checkout);
    if (foreign && !node->foreign)
        mknodat(node->inner_fd, "locked", S_IFREG | 0644, 0);
    else if (!foreign && node->foreign)
        unlinkat(node->inner_fd, "locked", 0);
    node->foreign = foreign;
}

static void open_side(struct mirror *mirror, struct mirror_node *node, int *fd, int parent,
                      struct git_stamp now)
{
    if (*fd >= 0 && S_ISDIR(now.mode) && git_stamp_of(*fd).inode == now.inode)
        return;
    fd_close(fd);
    *fd = git_open_folder(parent, node->name);
    /* New objects are followed by a ref, which is watched. */
    if (*fd >= 0 && node->role != GIT_STORE && !(mirror->flags & MIRROR_FINAL) &&
        !git_watch_folder(*fd))
        mirror_trouble(mirror, node);
}

static void note_content(void *found, const char *name, unsigned type)
{
    (void)type;
    *(bool *)found |= !str_ends(str_from(name), STR(".sample"));
}

/* Makes the side that is missing. False if the folder is not to be walked. */
static bool pair(struct mirror *mirror, struct mirror_node *node)
{
    const struct mirror_node *parent = node->parent;
    bool from_host = S_ISDIR(node->host_now.mode);
    if (!from_host && !mirror_may_publish(mirror, node)) {
        bool found = false;
        AUTO_CLOSE int fd = git_open_folder(parent->inner_fd, node->name);
        folder_visit(fd, note_content, &found);
        if (found)
            mirror_refuse(mirror, node);
        return false;
    }
    int folder = from_host ? parent->inner_fd : parent->host_fd;
    if (folder < 0 || (from_host && (mirror->flags & MIRROR_FINAL) && !node->inner_now.mode))
        return false;
    if (mkdirat(folder, node->name, 0777) < 0 && errno != EEXIST) {
        mirror_trouble(mirror, node);
        return false;
    }
    *(from_host ? &node->inner_now : &node->host_now) = git_stamp_at(folder, node->name);
    return node->paired = S_ISDIR(node->host_now.mode) && S_ISDIR(node->inner_now.mode);
}

/* One side has removed it, and the walk has removed from the other what had not changed there. */
static void finish_removal(struct mirror *mirror, struct mirror_node *node)
{
    if (node->inner_fd >= 0) {
        struct err ignored;
        (void)!remove_tree(node->inner_fd, MIRROR_OWN, NULL, &ignored);
        if (node->role == GIT_REPOSITORY || node->foreign)
            unlinkat(node->inner_fd, node->foreign ? "locked" : "packed-refs", 0);
        unlinkat(node->parent->inner_fd, node->name, AT_REMOVEDIR);
    } else if (!node->foreign) {
        unlinkat(node->parent->host_fd, node->name, AT_REMOVEDIR);
    }
    node_reset(mirror, node);
}

static void walk_folder(struct mirror *mirror, struct mirror_node *node)
{
    const struct mirror_node *parent = node->parent;
    bool arrives = !node->paired && !node->inner_now.mode;
    if (!node->paired && !pair(mirror, node))
        return;
    open_side(mirror, node, &node->host_fd, parent->host_fd, node->host_now);
    open_side(mirror, node, &node->inner_fd, parent->inner_fd, node->inner_now);
    if ((node->host_fd < 0 && S_ISDIR(node->host_now.mode)) ||
        (node->inner_fd < 0 && (S_ISDIR(node->inner_now.mode) || has_mounts(node))))
        return; /* neither is a reason to remove anything */
    if (node->role == GIT_MODULES && parent->role == GIT_MODULES &&
        (git_stamp_at(node->host_fd, "HEAD").mode || git_stamp_at(node->inner_fd, "HEAD").mode))
        node->role = GIT_REPOSITORY;
    if (node->role != GIT_WORKTREE)
        node->foreign = parent->foreign;
    else if ((arrives || node->foreign) && node->host_fd >= 0)
        note_if_foreign(mirror, node);

    bool blocked = mirror->blocked;
    mirror->blocked = false;
    sync_children(mirror, node);
    if ((node->host_fd < 0 || node->inner_fd < 0) && !mirror->blocked) {
        finish_removal(mirror, node);
    } else if (node->role == GIT_STORE || (mirror->flags & MIRROR_FINAL)) {
        fd_close(&node->host_fd);
        fd_close(&node->inner_fd);
    }
    mirror->blocked |= blocked;
}

static void sync_folder(struct mirror *mirror, struct mirror_node *node)
{
    bool live = node->parent->role == GIT_REPOSITORY &&
                (node->role == GIT_STORE || node->role == GIT_REFS || node->role == GIT_HOOKS);
    node->foreign |= node->parent->foreign;
    if (node->mounted && node->host_now.inode != node->host.inode)
        unmount(mirror, node);
    else if (live && !node->mounted && !node->paired && !node->inner_now.mode)
        mount_live(mirror, node);
    else if (!node->mounted && !(node->role == GIT_HOOKS && node->host_now.mode))
        walk_folder(mirror, node);
    /* Unable to enter these, the host's git would look for a repository in the work tree. */
    if (node->mounted && node->role != GIT_HOOKS && !(node->host_now.mode & S_IXUSR))
        fchmodat(node->parent->host_fd, node->name, (node->host_now.mode & 07777) | S_IRWXU, 0);
    if (node->mounted && (node->role == GIT_REFS || strcmp(node->name, "objects") == 0) &&
        (mirror->flags & MIRROR_PATROL))
        mirror_patrol(mirror, node);
}

static bool is_folder(const struct mirror_node *node)
{
    return node->paired || node->mounted || S_ISDIR(node->host_now.mode) ||
           (!node->host_now.mode && S_ISDIR(node->inner_now.mode));
}

static void examine(struct mirror_node *node)
{
    const struct mirror_node *parent = node->parent;
    node->host_now = git_stamp_at(parent->host_fd, node->name);
    node->inner_now = git_stamp_at(parent->inner_fd, node->name);
    if (node->role != GIT_REPOSITORY || !node->paired || parent->role != GIT_MODULES)
        node->role = git_role_of(parent->role, str_from(node->name), is_folder(node));
}

static void sync_node(struct mirror *mirror, struct mirror_node *node)
{
    bool unknown_on_host = node->role == GIT_UNKNOWN && (node->host_now.mode || node->host.mode);
    if (node->role == GIT_PACKED_REFS)
        mirror_sync_packed_refs(mirror, node);
    else if (is_folder(node) && (node->paired || !unknown_on_host))
        sync_folder(mirror, node);
    else if (!node->parent->foreign || strcmp(node->name, "locked") != 0)
        mirror_sync_file(mirror, node);
}

/* Nothing may name what has not arrived, the config says how to read an index, and a HEAD makes the
 * folder a repository. */
static int compare_urgency(const void *left, const void *right)
{
    static const int turns[GIT_ROLE_COUNT] = {
        [GIT_STORE] = -2, [GIT_CONFIG] = -1, [GIT_PACKED_REFS] = -1, [GIT_HEAD] = 1};
    const struct mirror_node *const *a = left, *const *b = right;
    return turns[(*a)->role] - turns[(*b)->role];
}

static void sync_children(struct mirror *mirror, struct mirror_node *folder)
{
    struct listing listing = {mirror, folder};
    folder_visit(folder->host_fd, add_child, &listing);
    folder_visit(folder->inner_fd, add_child, &listing);
    if (folder->role == GIT_REPOSITORY)
        add_child(&listing, "packed-refs", DT_REG);

    size_t count = 0;
    AUTO_FREE struct mirror_node **nodes = mem_alloc(folder->children.count + 1, sizeof(void *));
    MAP_EACH(entry, &folder->children)
        examine(nodes[count++] = entry->value);
    qsort((void *)nodes, count, sizeof(void *), compare_urgency);
    for (size_t i = 0; i < count; i++) {
        struct mirror_node *node = nodes[i];
        if (node->host_now.mode || node->inner_now.mode || node->mounted ||
            node->role == GIT_PACKED_REFS)
            sync_node(mirror, node);
        else
            mirror_forget(mirror, node);
    }
}

/* The workload may have used up our descriptors, which the last pass and the sweep need. */
static void stop_watching(const struct mirror_node *folder)
{
    MAP_EACH(entry, &folder->children) {
        struct mirror_node *node = entry->value;
        if (node->role == GIT_PACKED_REFS)
            continue;
        fd_close(&node->host_fd);
        fd_close(&node->inner_fd);
        stop_watching(node);
    }
}

enum mirror_state mirror_sync(struct mirror *mirror, unsigned flags)
{
    if (flags & MIRROR_FINAL)
        stop_watching(mirror->root);
    mirror->flags = flags;
    mirror->blocked = mirror->refs_behind = false;
    sync_children(mirror, mirror->root);
    if (mirror->blocked)
        return mirror->refs_behind ? MIRROR_REFS_BEHIND : MIRROR_BLOCKED;
    return MIRROR_ALIKE;
}

/* The view's objects are covered, or whatever walks the checkout would read them twice. */
static bool mount_all(struct mirror *mirror)
{
    struct mirror_node *root = mirror->root;
    AUTO_CLOSE int view = mount_clone(root->host_fd, MOUNT_READ_ONLY);
    mirror->mount = view < 0 ? -1 : mount_clone(root->inner_fd, MOUNT_WRITABLE);
    if (mirror->mount < 0 || mkdirat(root->inner_fd, MIRROR_OWN, 0755) < 0 ||
        mkdirat(root->inner_fd, MIRROR_OWN "/" MIRROR_VIEW, 0755) < 0 ||
        !mount_attach(mirror->mount, root->host_fd))
        return false;
    AUTO_CLOSE int place = path_open_literal(mirror->mount, MIRROR_OWN "/" MIRROR_VIEW, O_PATH);
    if (place < 0 || !mount_attach(view, place))
        return false;
    AUTO_CLOSE int objects = path_open_literal(view, "objects", O_PATH | O_DIRECTORY);
    AUTO_CLOSE int empty = tree_make_folder(mirror->scope->tree);
    return objects < 0 || (empty >= 0 && mount_bind(empty, objects, MOUNT_READ_ONLY));
}

struct mirror *mirror_start(struct git_scope *scope, const char *path, struct err *err)
{
    struct mirror *mirror = ARENA_NEW(&scope->tree->arena, struct mirror);
    struct mirror_node *root = node_new(NULL, path);
    *mirror = (struct mirror){scope, root, .starting = true};
    root->role = GIT_REPOSITORY;
    root->host_fd = git_open_path(scope, path, O_RDONLY | O_DIRECTORY);
    root->inner_fd = root->host_fd < 0 ? -1 : tree_make_folder(scope->tree);
    if (root->inner_fd >= 0 && mount_all(mirror) && git_watch_folder(root->host_fd)) {
        mirror_sync(mirror, 0);
        mirror->starting = false;
        errno = mirror->error;
        if (!mirror->error && git_watch_folder(root->inner_fd))
            return mirror;
    }
    err_set_errno(err, "cannot protect the repository %s", path);
    return NULL;
}

bool mirror_is_in_place(const struct mirror *mirror)
{
    const struct mirror_node *root = mirror->root;
    const struct spec_entry *share = git_writable_share(mirror->scope, root->path);
    if (strcmp(share->path, root->path) == 0)
        return true;
    AUTO_CLOSE int found = git_open_path(mirror->scope, root->path, O_PATH);
    return found < 0 ? errno == EACCES : inode_of_fds_eq(found, root->inner_fd);
}

bool mirror_is_overrun(const struct mirror *mirror)
{
    return mirror->overrun;
}

const char *mirror_path(const struct mirror *mirror)
{
    return mirror->root->path;
}

int mirror_host_folder(const struct mirror *mirror)
{
    return mirror->root->host_fd;
}

bool mirror_vouches_for(const struct mirror *mirror, const char *path)
{
    const struct mirror_node *node = mirror->root;
    if (!path_in(path, node->path))
        return false;
    struct str rest = str_skip(str_from(path), strlen(node->path) + 1);
    for (struct str name; node && str_next(&rest, '/', &name);)
        node = map_get(&node->children, name);
    return node && (node->role == GIT_REPOSITORY || node->role == GIT_WORKTREE);
}
