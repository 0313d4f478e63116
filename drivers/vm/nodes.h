/* The files of a shared tree that a guest knows by number. A node is reached from the root one
 * plain name at a time, never through a link. A guest knows far more files than a process may hold
 * open, so idle descriptors are closed, and found again by name. */
#pragma once

#include "base/list.h"
#include "base/map.h"

#include <linux/fuse.h>

enum { NODE_ROOT = FUSE_ROOT_ID, NODES_MAX = 4 << 20 };

/* One file through two mounts is two nodes, as only one may be writable. It has no padding. */
struct node_key {
    uint64_t mount, device, inode, born_ns, type;
};

struct node {
    uint64_t id;
    struct node_key key;
    bool read_only; /* its mount, unless it is live */
    bool live;      /* in the view of a git folder, whose refs must never be stale */

    /* The rest is private. */
    uint64_t lookups; /* that the guest has yet to forget */
    size_t children, pins;
    struct node *parent;
    char *name;
    int fd;
    struct list_link idle_link;
};

struct nodes {
    struct map by_id, by_key;
    struct list idle; /* open and not pinned, least recently used first */
    size_t max_idle;
    uint64_t last_id;
};

/* Takes `root`. Calls that fail set errno. */
MUST_USE bool nodes_init(struct nodes *nodes, int root, size_t max_idle);
void nodes_free(struct nodes *nodes);

struct node *nodes_get(const struct nodes *nodes, uint64_t id);
/* An O_PATH descriptor, or -1. It lasts until nodes_trim. */
int nodes_fd(struct nodes *nodes, struct node *node);
void nodes_trim(struct nodes *nodes);

/* Counts one lookup. `name` is a single part, and neither "." nor "..". */
struct node *nodes_look_up(struct nodes *nodes, struct node *folder, const char *name,
                           struct fuse_attr *attr);
/* The same for an open file that was made in the folder with O_TMPFILE. */
struct node *nodes_adopt(struct nodes *nodes, struct node *folder, int file,
                         struct fuse_attr *attr);
void nodes_forget(struct nodes *nodes, uint64_t id, uint64_t count);

/* A pinned node stays, and stays open, even when it has no name left. Call nodes_fd first. */
void nodes_pin(struct nodes *nodes, struct node *node);
void nodes_unpin(struct nodes *nodes, struct node *node);

MUST_USE bool nodes_describe(int fd, struct fuse_attr *attr);
/* The guest sees one device, so each host device gets inode numbers of its own. */
uint64_t nodes_inode_number(uint64_t device, uint64_t inode);
