#include "drivers/vm/nodes.h"

#include "base/file.h"
#include "base/mem.h"
#include "drivers/git/mirror.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    MAX_DEPTH = 2048, /* renames on the host can make remembered parents a circle */
    WANT_MOUNT = 0x1000,
    MOUNT_OFFSET = 144, /* of stx_mnt_id, which musl does not name */
};

#define KEY(value) ((struct str){(const char *)&(value), sizeof(value)})

uint64_t nodes_inode_number(uint64_t device, uint64_t inode)
{
    return inode ^ (device << 43);
}

static bool examine(int fd, struct node_key *key, struct fuse_attr *attr)
{
    struct statx st;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME | WANT_MOUNT, &st) < 0)
        return false;
    *key = (struct node_key){.device = st.stx_dev_major ^ (uint64_t)st.stx_dev_minor << 9,
                             .inode = st.stx_ino,
                             .type = st.stx_mode & S_IFMT};
    memcpy(&key->mount, (char *)&st + MOUNT_OFFSET, sizeof key->mount);
    if (st.stx_mask & STATX_BTIME)
        key->born_ns = (uint64_t)st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;
    *attr = (struct fuse_attr){
        .ino = nodes_inode_number(key->device, key->inode),
        .size = st.stx_size,
        .blocks = st.stx_blocks,
        .atime = (uint64_t)st.stx_atime.tv_sec,
        .mtime = (uint64_t)st.stx_mtime.tv_sec,
        .ctime = (uint64_t)st.stx_ctime.tv_sec,
        .atimensec = st.stx_atime.tv_nsec,
        .mtimensec = st.stx_mtime.tv_nsec,
        .ctimensec = st.stx_ctime.tv_nsec,
        .mode = st.stx_mode,
        .nlink = st.stx_nlink,
        .uid = st.stx_uid,
        .gid = st.stx_gid,
        .blksize = st.stx_blksize,
    };
    return true;
}

bool nodes_describe(int fd, struct fuse_attr *attr)
{
    struct node_key key;
    return examine(fd, &key, attr);
}

struct node *nodes_get(const struct nodes *nodes, uint64_t id)
{
    errno = ESTALE;
    return map_get(&nodes->by_id, KEY(id));
}

static void touch(struct nodes *nodes, struct node *node)
{
    list_remove(&nodes->idle, &node->idle_link);
    if (!node->pins && node->fd >= 0)
        list_append(&nodes->idle, &node->idle_link);
}

static void node_free(struct node *node)
{
    fd_close(&node->fd);
    free(node->name);
    free(node);
}

static void drop_if_unused(struct nodes *nodes, struct node *node)
{
    while (node && !node->lookups && !node->children && !node->pins) {
        struct node *parent = node->parent;
        map_remove(&nodes->by_id, KEY(node->id));
        map_remove(&nodes->by_key, KEY(node->key));
        list_remove(&nodes->idle, &node->idle_link);
        node_free(node);
        if ((node = parent))
            node->children--;
    }
}

static struct node *add(struct nodes *nodes, int fd, const struct node_key *key)
{
    struct statvfs mount;
    struct node *node = NEW(struct node);
    *node = (struct node){.id = ++nodes->last_id, .key = *key, .fd = -1};
    node->read_only = fstatvfs(fd, &mount) == 0 && (mount.f_flag & ST_RDONLY);
    map_put(&nodes->by_id, KEY(node->id), node);
    map_put(&nodes->by_key, KEY(node->key), node);
    return node;
}

static void remember_place(struct nodes *nodes, struct node *node, struct node *folder,
                           const char *name)
{
    struct node *before = node->parent;
    if (node->id == NODE_ROOT || (before == folder && strcmp(node->name, name) == 0))
        return;
    free(node->name);
    node->name = mem_cstr(str_from(name));
    node->parent = folder;
    folder->children++;
    if (before)
        before->children--;
    drop_if_unused(nodes, before);
}

static int open_child(int folder, const char *name)
{
    return openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static bool reopen(struct nodes *nodes, struct node *node)
{
    struct node_key key;
    struct fuse_attr attr;
    AUTO_CLOSE int fd = open_child(node->parent->fd, node->name);
    if (fd < 0 ? errno != ENOENT : !examine(fd, &key, &attr))
        return false;
    errno = ESTALE;
    if (fd < 0 || !str_eq(KEY(key), KEY(node->key)))
        return false;
    node->fd = fd_take(&fd);
    touch(nodes, node);
    return true;
}

int nodes_fd(struct nodes *nodes, struct node *node)
{
    struct node *closed[MAX_DEPTH];
    size_t count = 0;
    errno = ESTALE;
    for (struct node *above = node; above->fd < 0; above = above->parent) {
        if (count == MAX_DEPTH)
            return -1;
        closed[count++] = above;
    }
    while (count)
        if (!reopen(nodes, closed[--count]))
            return -1;
    touch(nodes, node);
    return node->fd;
}

void nodes_trim(struct nodes *nodes)
{
    while (nodes->idle.count > nodes->max_idle) {
        struct node *node = LIST_ITEM(nodes->idle.first, struct node, idle_link);
        list_remove(&nodes->idle, &node->idle_link);
        fd_close(&node->fd);
    }
}

/* Takes `found`, which may be -1. */
static struct node *count_lookup(struct nodes *nodes, struct node *folder, const char *name,
                                 int found, struct fuse_attr *attr)
{
    struct node_key key;
    AUTO_CLOSE int fd = found;
    if (fd < 0 || !examine(fd, &key, attr))
        return NULL;
    struct node *node = map_get(&nodes->by_key, KEY(key));
    errno = ENFILE;
    if (!node && nodes->by_id.count >= NODES_MAX)
        return NULL;
    if (!node) {
        node = add(nodes, fd, &key);
        node->live = folder->live || strcmp(name, MIRROR_VIEW) == 0;
        node->read_only &= !node->live;
    }
    if (node->fd < 0)
        node->fd = fd_take(&fd);
    node->lookups++;
    touch(nodes, node);
    remember_place(nodes, node, folder, name);
    return node;
}

struct node *nodes_look_up(struct nodes *nodes, struct node *folder, const char *name,
                           struct fuse_attr *attr)
{
    int fd = nodes_fd(nodes, folder);
    return fd < 0 ? NULL : count_lookup(nodes, folder, name, open_child(fd, name), attr);
}

/* No file has the empty name, so it cannot be found again until it is linked. */
struct node *nodes_adopt(struct nodes *nodes, struct node *folder, int file, struct fuse_attr *attr)
{
    return count_lookup(nodes, folder, "", open(fd_name(file).text, O_PATH | O_CLOEXEC), attr);
}

void nodes_forget(struct nodes *nodes, uint64_t id, uint64_t count)
{
    struct node *node = nodes_get(nodes, id);
    if (node)
        node->lookups -= size_min(count, node->lookups);
    drop_if_unused(nodes, node);
}

void nodes_pin(struct nodes *nodes, struct node *node)
{
    node->pins++;
    touch(nodes, node);
}

void nodes_unpin(struct nodes *nodes, struct node *node)
{
    node->pins--;
    touch(nodes, node);
    drop_if_unused(nodes, node);
}

bool nodes_init(struct nodes *nodes, int root, size_t max_idle)
{
    struct node_key key;
    struct fuse_attr attr;
    *nodes = (struct nodes){.max_idle = max_idle, .last_id = NODE_ROOT - 1};
    if (root < 0 || !examine(root, &key, &attr)) {
        fd_close(&root);
        return false;
    }
    struct node *node = add(nodes, root, &key);
    node->fd = root;
    nodes_pin(nodes, node);
    return true;
}

void nodes_free(struct nodes *nodes)
{
    MAP_EACH(entry, &nodes->by_id)
        node_free(entry->value);
    map_free(&nodes->by_id);
    map_free(&nodes->by_key);
}
