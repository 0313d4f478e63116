/* The operations on names and attributes. */
#include "drivers/vm/request.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t cache_seconds(const struct node *node)
{
    return node->read_only ? SHARE_CACHE_SECONDS : 0;
}

struct node *request_reply_entry(struct request *r)
{
    struct fuse_entry_out out = {.entry_valid = cache_seconds(r->node)};
    struct node *node = nodes_look_up(&r->share->nodes, r->node, r->name, &out.attr);
    if (!node)
        return NULL;
    out.nodeid = node->id;
    out.attr_valid = cache_seconds(node);
    request_reply(r, &out, sizeof out);
    return node;
}

bool share_lookup(struct request *r)
{
    struct fuse_entry_out absent = {.entry_valid = cache_seconds(r->node)};
    return request_reply_entry(r) || (errno == ENOENT && request_reply(r, &absent, sizeof absent));
}

bool share_getattr(struct request *r)
{
    struct fuse_attr_out out = {.attr_valid = cache_seconds(r->node)};
    return nodes_describe(r->fd, &out.attr) && request_reply(r, &out, sizeof out);
}

static struct timespec new_time(bool given, bool now, uint64_t seconds, uint32_t nanoseconds)
{
    if (now || !given)
        return (struct timespec){.tv_nsec = now ? UTIME_NOW : UTIME_OMIT};
    return (struct timespec){(time_t)seconds, nanoseconds};
}

/* A name in /proc leads to the node itself, even if that is a link, and no further. */
bool share_setattr(struct request *r)
{
    const struct fuse_setattr_in *in = &r->in.setattr;
    struct fd_name self = fd_name(r->fd);
    if ((in->valid & FATTR_MODE) && chmod(self.text, PERMISSIONS(in->mode)) < 0)
        return false;
    if ((in->valid & (FATTR_UID | FATTR_GID)) &&
        fchownat(r->fd, "", in->valid & FATTR_UID ? in->uid : (uid_t)-1,
                 in->valid & FATTR_GID ? in->gid : (gid_t)-1, AT_EMPTY_PATH) < 0)
        return false;
    if ((in->valid & FATTR_SIZE) &&
        (in->valid & FATTR_FH ? ftruncate(share_handle(r->share, in->fh), (off_t)in->size)
                              : truncate(self.text, (off_t)in->size)) < 0)
        return false;
    const struct timespec times[] = {
        new_time(in->valid & FATTR_ATIME, in->valid & FATTR_ATIME_NOW, in->atime, in->atimensec),
        new_time(in->valid & FATTR_MTIME, in->valid & FATTR_MTIME_NOW, in->mtime, in->mtimensec),
    };
    if ((in->valid & (FATTR_ATIME | FATTR_MTIME)) && utimensat(AT_FDCWD, self.text, times, 0) < 0)
        return false;
    return share_getattr(r);
}

bool share_readlink(struct request *r)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(r->fd, "", target, sizeof target);
    return length >= 0 && request_reply(r, target, (size_t)length);
}

bool share_symlink(struct request *r)
{
    return symlinkat(r->second, r->fd, r->name) == 0 && request_reply_entry(r);
}

bool share_mknod(struct request *r)
{
    mode_t mode = r->in.mknod.mode;
    errno = EPERM;
    return (S_ISREG(mode) || S_ISFIFO(mode) || S_ISSOCK(mode)) &&
           mknodat(r->fd, r->name, (mode & S_IFMT) | PERMISSIONS(mode), 0) == 0 &&
           request_reply_entry(r);
}

bool share_mkdir(struct request *r)
{
    return mkdirat(r->fd, r->name, PERMISSIONS(r->in.mkdir.mode)) == 0 && request_reply_entry(r);
}

bool share_unlink(struct request *r)
{
    return unlinkat(r->fd, r->name, 0) == 0;
}

bool share_rmdir(struct request *r)
{
    return unlinkat(r->fd, r->name, AT_REMOVEDIR) == 0;
}

static void note_new_place(struct nodes *nodes, struct node *folder, const char *name)
{
    struct fuse_attr attr;
    const struct node *moved = nodes_look_up(nodes, folder, name, &attr);
    if (moved)
        nodes_forget(nodes, moved->id, 1);
}

bool share_rename(struct request *r)
{
    struct nodes *nodes = &r->share->nodes;
    uint32_t flags = r->in.rename.flags;
    struct node *folder = nodes_get(nodes, r->in.rename.newdir);
    int fd = folder ? nodes_fd(nodes, folder) : -1;
    if (fd < 0)
        return false;
    errno = EINVAL;
    if ((flags & RENAME_WHITEOUT) ||
        syscall(SYS_renameat2, r->fd, r->name, fd, r->second, flags) < 0)
        return false;
    /* A folder that only the moved node kept known must outlast both steps. */
    nodes_pin(nodes, r->node);
    note_new_place(nodes, folder, r->second);
    if (flags & RENAME_EXCHANGE)
        note_new_place(nodes, r->node, r->name);
    nodes_unpin(nodes, r->node);
    return true;
}

bool share_link(struct request *r)
{
    struct node *old = nodes_get(&r->share->nodes, r->in.link.oldnodeid);
    int fd = old ? nodes_fd(&r->share->nodes, old) : -1;
    return fd >= 0 && linkat(AT_FDCWD, fd_name(fd).text, r->fd, r->name, AT_SYMLINK_FOLLOW) == 0 &&
           request_reply_entry(r);
}

bool share_statfs(struct request *r)
{
    struct statvfs st;
    if (fstatvfs(r->fd, &st) < 0)
        return false;
    struct fuse_statfs_out out = {{.blocks = st.f_blocks,
                                   .bfree = st.f_bfree,
                                   .bavail = st.f_bavail,
                                   .files = st.f_files,
                                   .ffree = st.f_ffree,
                                   .bsize = (uint32_t)st.f_bsize,
                                   .namelen = (uint32_t)st.f_namemax,
                                   .frsize = (uint32_t)st.f_frsize}};
    return request_reply(r, &out, sizeof out);
}
