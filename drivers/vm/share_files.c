/* The operations on open files and folders. */
#include "drivers/vm/request.h"

#include "base/file.h"
#include "base/mem.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not O_APPEND, which would also move the pages that the guest writes back. */
#define PASSED_FLAGS (O_WRONLY | O_RDWR | O_TRUNC | O_SYNC)

enum { LISTING_SIZE = 16 << 10 };

int share_handle(const struct share *share, uint64_t handle)
{
    errno = EBADF;
    return handle < share->opened_count && share->opened[handle] ? (int)handle : -1;
}

static bool reply_handle(struct request *r, struct node *node, int fd)
{
    struct share *share = r->share;
    if ((size_t)fd >= share->opened_count) {
        size_t count = 2 * (size_t)fd + 1, size = sizeof(struct node *);
        share->opened = mem_resize((void *)share->opened, count, size);
        while (share->opened_count < count)
            share->opened[share->opened_count++] = NULL;
    }
    share->opened[fd] = node;
    nodes_pin(&share->nodes, node);
    /* A cached file is still dropped when its size or time has changed. */
    bool keep = node->read_only && node->key.type == S_IFREG;
    struct fuse_open_out out = {.fh = (uint64_t)fd, .open_flags = keep ? FOPEN_KEEP_CACHE : 0};
    return request_reply(r, &out, sizeof out);
}

static bool open_node(struct request *r, struct node *node, uint32_t flags)
{
    errno = ENXIO;
    if (node->key.type != S_IFREG && node->key.type != S_IFDIR)
        return false;
    int path = nodes_fd(&r->share->nodes, node);
    int fd = path < 0 ? -1 : open(fd_name(path).text, (int)(flags & PASSED_FLAGS) | O_CLOEXEC);
    return fd >= 0 && reply_handle(r, node, fd);
}

bool share_open(struct request *r)
{
    return open_node(r, r->node, r->in.open.flags);
}

/* Only a file that is new is opened by name, as an old one may be a link or a pipe. */
bool share_create(struct request *r)
{
    const struct fuse_create_in *in = &r->in.create;
    AUTO_CLOSE int fd =
        openat(r->fd, r->name, (int)(in->flags & PASSED_FLAGS) | O_CREAT | O_EXCL | O_CLOEXEC,
               PERMISSIONS(in->mode));
    if (fd < 0 && (errno != EEXIST || (in->flags & O_EXCL)))
        return false;
    struct node *node = request_reply_entry(r);
    if (!node)
        return false;
    if (fd >= 0 ? reply_handle(r, node, fd_take(&fd)) : open_node(r, node, in->flags))
        return true;
    int error = errno;
    nodes_forget(&r->share->nodes, node->id, 1);
    errno = error;
    return false;
}

bool share_tmpfile(struct request *r)
{
    const struct fuse_create_in *in = &r->in.create;
    int flags = (int)(in->flags & (PASSED_FLAGS | O_EXCL)) | O_TMPFILE | O_CLOEXEC;
    AUTO_CLOSE int fd = openat(r->fd, ".", flags, PERMISSIONS(in->mode));
    struct fuse_entry_out out = {0};
    struct node *node = fd < 0 ? NULL : nodes_adopt(&r->share->nodes, r->node, fd, &out.attr);
    if (!node)
        return false;
    out.nodeid = node->id;
    return request_reply(r, &out, sizeof out) && reply_handle(r, node, fd_take(&fd));
}

bool share_release(struct request *r)
{
    AUTO_CLOSE int fd = share_handle(r->share, r->in.release.fh);
    if (fd < 0)
        return false;
    nodes_unpin(&r->share->nodes, r->share->opened[fd]);
    r->share->opened[fd] = NULL;
    return true;
}

bool share_read(struct request *r)
{
    const struct fuse_read_in *in = &r->in.read;
    pieces_limit(&r->reply, size_min(in->size, SHARE_MAX_IO));
    ssize_t count = preadv(share_handle(r->share, in->fh), r->reply.items, (int)r->reply.count,
                           (off_t)in->offset);
    r->replied += count < 0 ? 0 : (size_t)count;
    return count >= 0;
}

/* The host may have appended too, so the guest's idea of the end does not count. */
bool share_write(struct request *r)
{
    const struct fuse_write_in *in = &r->in.write;
    bool appends = (in->flags & O_APPEND) && !(in->write_flags & FUSE_WRITE_CACHE);
    pieces_limit(&r->rest, size_min(in->size, SHARE_MAX_IO));
    long count = syscall(SYS_pwritev2, share_handle(r->share, in->fh), r->rest.items, r->rest.count,
                         in->offset, 0L, appends ? RWF_APPEND : 0);
    struct fuse_write_out out = {.size = (uint32_t)count};
    return count >= 0 && request_reply(r, &out, sizeof out);
}

static void reply_name(struct request *r, const struct dirent *entry, size_t size)
{
    static const char padding[sizeof(uint64_t)];
    struct fuse_dirent out = {.ino = nodes_inode_number(r->node->key.device, entry->d_ino),
                              .off = (uint64_t)entry->d_off,
                              .namelen = (uint32_t)strlen(entry->d_name),
                              .type = entry->d_type};
    request_reply(r, &out, FUSE_NAME_OFFSET);
    request_reply(r, entry->d_name, out.namelen);
    request_reply(r, padding, size - FUSE_NAME_OFFSET - out.namelen);
}

bool share_readdir(struct request *r)
{
    _Alignas(struct dirent) char listing[LISTING_SIZE + sizeof(struct dirent)];
    int fd = share_handle(r->share, r->in.read.fh);
    size_t room = pieces_limit(&r->reply, size_min(r->in.read.size, LISTING_SIZE));
    long length = lseek(fd, (off_t)r->in.read.offset, SEEK_SET) < 0
                      ? -1
                      : syscall(SYS_getdents64, fd, listing, room);
    for (long at = 0; at < length;) {
        const struct dirent *entry = (const void *)(listing + at);
        size_t size = FUSE_DIRENT_ALIGN(FUSE_NAME_OFFSET + strlen(entry->d_name));
        if (size > room)
            break;
        reply_name(r, entry, size);
        room -= size;
        at += entry->d_reclen;
    }
    return length >= 0;
}

bool share_fsync(struct request *r)
{
    int fd = share_handle(r->share, r->in.fsync.fh);
    return (r->in.fsync.fsync_flags & FUSE_FSYNC_FDATASYNC ? fdatasync(fd) : fsync(fd)) == 0;
}

bool share_fallocate(struct request *r)
{
    const struct fuse_fallocate_in *in = &r->in.fallocate;
    return fallocate(share_handle(r->share, in->fh), (int)in->mode, (off_t)in->offset,
                     (off_t)in->length) == 0;
}

bool share_lseek(struct request *r)
{
    const struct fuse_lseek_in *in = &r->in.lseek;
    off_t at = lseek(share_handle(r->share, in->fh), (off_t)in->offset, (int)in->whence);
    struct fuse_lseek_out out = {.offset = (uint64_t)at};
    return at >= 0 && request_reply(r, &out, sizeof out);
}
