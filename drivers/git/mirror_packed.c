/* packed-refs must be read live: once the host has packed a branch, a stale copy would show it as
 * unborn, and the next commit would cut off its history. It must be writable too, or no ref could
 * be deleted. A chain of links gives both. The kernel follows all of it, to the host's file; git
 * follows five links to find what to lock and replace, and ends in a folder of the fence's own. */
#include "drivers/git/node.h"

#include "drivers/git/packed_refs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_HOP MIRROR_OWN "/1"
#define LAST_BUT_ONE "4"

/* Where a new version can arrive. Libraries that know no links replace the first. */
struct slot {
    int folder;
    const char *name, *lock, *target;
};

static bool publish_merged(struct mirror *mirror, struct mirror_node *node, int fd)
{
    AUTO_BUF struct buf base = {0}, inner = {0}, host = {0}, merged = {0};
    if ((node->base_fd >= 0 && (lseek(node->base_fd, 0, SEEK_SET) < 0 ||
                                !git_read_all(node->base_fd, MIRROR_PACKED_MAX, &base))) ||
        !git_read_all(fd, MIRROR_PACKED_MAX, &inner) ||
        (!git_read_file(node->parent->host_fd, node->name, MIRROR_PACKED_MAX, &host) &&
         errno != ENOENT)) {
        mirror_trouble(mirror, node);
        return false;
    }
    size_t rescued =
        git_merge_packed_refs(buf_str(&base), buf_str(&inner), buf_str(&host), &merged);
    if (!mirror_publish(mirror, node, &(struct git_content){buf_str(&merged), -1, 0666}))
        return false;
    if (rescued)
        git_tell(mirror->scope,
                 "the host and the sandbox packed the same refs at once in %s; the sandbox's "
                 "commits are kept under " GIT_RESCUED,
                 node->parent->path);
    return true;
}

static bool publish(struct mirror *mirror, struct mirror_node *node, const struct slot *slot)
{
    AUTO_CLOSE int fd = git_open_file(slot->folder, slot->name);
    if (fd < 0 || git_stamp_eq(git_stamp_of(fd), node->inner))
        return fd >= 0;
    if (!mirror_may_publish(mirror, node) || S_ISLNK(node->host_now.mode)) {
        mirror_refuse(mirror, node);
        return false;
    }
    if (git_stamp_eq(git_stamp_of(node->base_fd), node->host_now)
            ? !mirror_publish(mirror, node, &(struct git_content){.source = fd, .mode = 0666})
            : !publish_merged(mirror, node, fd))
        return false;
    node->inner = git_stamp_of(fd);
    fd_close(&node->base_fd);
    node->base_fd = fd_take(&fd);
    return true;
}

/* The new link serves as the lock. */
static void relink(const struct slot *slot, struct git_stamp found)
{
    if (symlinkat(slot->target, slot->folder, slot->lock) < 0)
        return;
    if (!git_stamp_eq(git_stamp_at(slot->folder, slot->name), found) ||
        renameat(slot->folder, slot->lock, slot->folder, slot->name) < 0)
        unlinkat(slot->folder, slot->lock, 0);
}

/* True if nobody is at work there, so that whoever comes next reads the host's file. */
static bool settle(struct mirror *mirror, struct mirror_node *node, const struct slot *slot)
{
    if (mirror->starting)
        return symlinkat(slot->target, slot->folder, slot->name) == 0;
    bool locked = git_stamp_at(slot->folder, slot->lock).mode;
    struct git_stamp found = git_stamp_at(slot->folder, slot->name);
    if (S_ISLNK(found.mode))
        return !locked;
    if (!found.mode || publish(mirror, node, slot))
        relink(slot, found.mode ? node->inner : found);
    else
        mirror->refs_behind = true;
    return false;
}

static int open_hops(int folder)
{
    static const char *const hops[] = {"1", "2", "3", LAST_BUT_ONE, MIRROR_LAST_HOP};
    int fd = git_open_folder(folder, MIRROR_OWN);
    if (fd < 0 && mkdirat(folder, MIRROR_OWN, 0755) == 0)
        fd = git_open_folder(folder, MIRROR_OWN);
    bool ok = fd >= 0 && git_watch_folder(fd);
    for (size_t i = 0; ok && i + 1 < ARRAY_LEN(hops); i++)
        ok = symlinkat(hops[i + 1], fd, hops[i]) == 0 || errno == EEXIST;
    if (!ok)
        fd_close(&fd);
    return fd;
}

/* Moves the last hop there, while nobody is at work at the old one. */
static void start_spooling(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_ARENA struct arena arena = {0};
    int hops = node->inner_fd;
    AUTO_CLOSE int spool = mirror_spool_open(mirror, hops);
    mirror->spooling =
        spool >= 0 &&
        symlinkat(mirror_link_target(&arena, mirror, node, 2), spool, MIRROR_LAST_HOP) == 0 &&
        symlinkat(MIRROR_SPOOL "/" MIRROR_LAST_HOP, hops, "next") == 0 &&
        renameat(hops, "next", hops, LAST_BUT_ONE) == 0;
    if (!mirror->spooling)
        return;
    fd_close(&node->inner_fd);
    node->inner_fd = fd_take(&spool);
}

static void tend_spool(struct mirror *mirror, struct mirror_node *node, bool idle)
{
    if ((mirror->flags & MIRROR_IN_USE) && idle && !mirror->spool[0])
        start_spooling(mirror, node);
    if (!(mirror->flags & MIRROR_FINAL))
        return;
    struct git_stamp left = git_stamp_at(node->inner_fd, MIRROR_LAST_HOP);
    if (!S_ISREG(left.mode) || git_stamp_eq(left, node->inner))
        mirror_spool_remove(mirror);
}

void mirror_sync_packed_refs(struct mirror *mirror, struct mirror_node *node)
{
    const struct mirror_node *folder = node->parent;
    if (folder->inner_fd < 0 && S_ISREG(node->host_now.mode) && mirror_may_publish(mirror, node))
        mirror_publish(mirror, node, NULL);
    if (folder->inner_fd < 0 || folder->host_fd < 0)
        return;
    if (node->inner_fd < 0 && (node->inner_fd = open_hops(folder->inner_fd)) < 0) {
        mirror_trouble(mirror, node);
        return;
    }
    bool is_root = folder == mirror->root;
    if (is_root && mirror->starting)
        mirror_spool_recover(mirror, node);
    AUTO_ARENA struct arena arena = {0};
    unsigned depth = is_root && mirror->spooling ? 2 : 1;
    const struct slot last = {node->inner_fd, MIRROR_LAST_HOP, MIRROR_LAST_HOP ".lock",
                              mirror_link_target(&arena, mirror, node, depth)};
    const struct slot first = {folder->inner_fd, node->name, "packed-refs.lock", FIRST_HOP};
    /* Opened first: a writer that comes after the looks below reads this version or a later. */
    AUTO_CLOSE int host = git_open_file(folder->host_fd, node->name);
    bool idle = settle(mirror, node, &last);
    if (settle(mirror, node, &first) && idle) {
        fd_close(&node->base_fd);
        node->base_fd = fd_take(&host);
    } else if (mirror->starting) {
        mirror_trouble(mirror, node);
    }
    if (is_root)
        tend_spool(mirror, node, idle);
}
