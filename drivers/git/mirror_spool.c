/* `git pack-refs` removes the loose refs, which the host shares, as soon as it has written the
 * packed ones. So those must not be only in memory until the keeper has carried them across: git
 * writes them to a spool, a folder of this run's on the host's disk, which outlasts a kill. */
#include "drivers/git/node.h"

#include "base/listing.h"
#include "base/pathwalk.h"
#include "base/random.h"
#include "base/remove_tree.h"
#include "drivers/fence/mounts.h"
#include "drivers/git/packed_refs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* The lock tells a running keeper's from one that was left. */
static int claim(int spools, const char *name)
{
    AUTO_CLOSE int fd = git_open_folder(spools, name);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 ? fd_take(&fd) : -1;
}

static void remove_spool(const struct mirror *mirror, const char *name)
{
    AUTO_CLOSE int spools = git_open_folder(mirror->root->host_fd, MIRROR_OWN);
    if (spools >= 0 && remove_tree(spools, name, NULL, &(struct err){""}))
        unlinkat(mirror->root->host_fd, MIRROR_OWN, AT_REMOVEDIR);
}

/* Under review, the loose refs are not the host's either. */
static bool can_spool(const struct mirror *mirror)
{
    return !git_writable_share(mirror->scope, mirror->root->path)->reviewed;
}

static bool show_in_fence(const struct mirror *mirror, int hops, int spool)
{
    if (mkdirat(hops, MIRROR_SPOOL, 0755) < 0)
        return false;
    AUTO_CLOSE int place = path_open_literal(mirror->mount, MIRROR_OWN "/" MIRROR_SPOOL, O_PATH);
    return place >= 0 && mount_bind(spool, place, MOUNT_WRITABLE);
}

int mirror_spool_open(struct mirror *mirror, int hops)
{
    uint64_t tag;
    random_fill(&tag, sizeof tag);
    (void)snprintf(mirror->spool, sizeof mirror->spool, "%016" PRIx64, tag);
    if (!can_spool(mirror) ||
        (mkdirat(mirror->root->host_fd, MIRROR_OWN, 0777) < 0 && errno != EEXIST))
        return -1;
    AUTO_CLOSE int spools = git_open_folder(mirror->root->host_fd, MIRROR_OWN);
    bool made = spools >= 0 && mkdirat(spools, mirror->spool, 0755) == 0;
    AUTO_CLOSE int fd = made ? claim(spools, mirror->spool) : -1;
    if (fd >= 0 && git_watch_folder(fd) && show_in_fence(mirror, hops, fd))
        return fd_take(&fd);
    mirror_spool_remove(mirror);
    return -1;
}

void mirror_spool_remove(const struct mirror *mirror)
{
    if (mirror->spool[0] && can_spool(mirror))
        remove_spool(mirror, mirror->spool);
}

/* If the host has packed since, nothing tells what the sandbox began with, so both are kept. */
static bool restore(struct mirror *mirror, struct mirror_node *node, int spool)
{
    AUTO_BUF struct buf left = {0}, host = {0}, merged = {0};
    struct git_stamp stamp = git_stamp_at(spool, MIRROR_LAST_HOP);
    if (!S_ISREG(stamp.mode))
        return true;
    if (!git_read_file(spool, MIRROR_LAST_HOP, MIRROR_PACKED_MAX, &left) ||
        (!git_read_file(mirror->root->host_fd, node->name, MIRROR_PACKED_MAX, &host) &&
         errno != ENOENT))
        return false;
    struct str base = node->host_now.modified_ns < stamp.modified_ns ? buf_str(&host) : STR("");
    size_t rescued = git_merge_packed_refs(base, buf_str(&left), buf_str(&host), &merged);
    if (!mirror_publish(mirror, node, &(struct git_content){buf_str(&merged), -1, 0666}))
        return false;
    git_tell(mirror->scope, "restored the refs that a killed sandbox had packed in %s%s",
             mirror->root->path,
             rescued ? "; where the host's differ, they are under " GIT_RESCUED : "");
    return true;
}

struct recovery {
    struct mirror *mirror;
    struct mirror_node *node;
    int spools;
};

static void recover_one(void *context, const char *name, unsigned type)
{
    (void)type;
    const struct recovery *r = context;
    AUTO_CLOSE int spool = claim(r->spools, name);
    if (spool >= 0 && restore(r->mirror, r->node, spool))
        remove_spool(r->mirror, name);
}

void mirror_spool_recover(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_CLOSE int spools = git_open_folder(mirror->root->host_fd, MIRROR_OWN);
    if (spools >= 0 && can_spool(mirror) && mirror_may_publish(mirror, node))
        folder_visit(spools, recover_one, &(struct recovery){mirror, node, spools});
}
