/* One FUSE request, as share.c hands it to the operations in share_names.c and share_files.c. */
#pragma once

#include "drivers/vm/nodes.h"
#include "drivers/vm/share.h"

#include <limits.h>
#include <sys/stat.h>

enum { SHARE_MAX_PAGES = 256, SHARE_MAX_IO = SHARE_MAX_PAGES * 4096, SHARE_CACHE_SECONDS = 1 };

#define PERMISSIONS(mode) ((mode) & (S_ISVTX | 0777))

struct share {
    struct nodes nodes;
    struct node **opened; /* by descriptor, which is the guest's handle */
    size_t opened_count;
};

struct request {
    struct share *share;
    struct node *node;
    int fd; /* the node's, O_PATH */
    union {
        struct fuse_init_in init;
        struct fuse_forget_in forget;
        struct fuse_batch_forget_in batch;
        struct fuse_setattr_in setattr;
        struct fuse_mknod_in mknod;
        struct fuse_mkdir_in mkdir;
        struct fuse_rename2_in rename;
        struct fuse_link_in link;
        struct fuse_open_in open;
        struct fuse_create_in create;
        struct fuse_read_in read;
        struct fuse_write_in write;
        struct fuse_release_in release;
        struct fuse_fsync_in fsync;
        struct fuse_fallocate_in fallocate;
        struct fuse_lseek_in lseek;
    } in;
    const char *name;   /* a plain one */
    const char *second; /* the new name, also plain; or a link's target */
    struct pieces rest, reply;
    size_t replied;
};

/* False with errno. */
typedef bool operation(struct request *r);

/* Adds to the reply. Always true. */
bool request_reply(struct request *r, const void *bytes, size_t len);
/* Looks up r->name, and replies with its entry. */
struct node *request_reply_entry(struct request *r);

operation share_lookup, share_getattr, share_setattr, share_readlink, share_symlink, share_mknod,
    share_mkdir, share_unlink, share_rmdir, share_rename, share_link, share_statfs;
operation share_open, share_create, share_tmpfile, share_read, share_write, share_readdir,
    share_release, share_fsync, share_fallocate, share_lseek;

/* The descriptor behind a handle; -1 with errno. */
int share_handle(const struct share *share, uint64_t handle);
