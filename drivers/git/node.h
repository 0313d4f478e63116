/* What the files of mirror.h share. "Inner" is the fence's side. */
#pragma once

#include "base/map.h"
#include "drivers/git/files.h"
#include "drivers/git/layout.h"
#include "drivers/git/mirror.h"

/* A name that exists on either side. */
struct mirror_node {
    struct mirror_node *parent;
    char *path;
    const char *name; /* the end of `path` */
    unsigned depth;
    enum git_role role;
    struct git_stamp host, inner; /* when they were last made alike */
    struct git_stamp host_now, inner_now;
    struct git_stamp held_back; /* the fence's index that waits for the sweep */
    bool told;
    bool put_off; /* the fence has a link to it, and no copy yet */

    /* A folder. */
    struct map children;
    int host_fd, inner_fd; /* -1 while that side has none */
    bool paired;           /* both sides have had it */
    bool mounted;
    bool foreign;      /* it belongs to a worktree that the sandbox may not change */
    struct map marked; /* the submodules that are marked in its index on the host */
    struct arena marked_paths;

    /* What the fence's next version of the file will have started from. */
    struct buf base_text; /* GIT_CONFIG; and for mounted objects, their alternates */
    int base_fd;          /* GIT_PACKED_REFS, and an index */
};

struct mirror {
    struct git_scope *scope;
    struct mirror_node *root;
    int mount; /* of the inner root, in the tree */
    size_t node_count;
    char spool[17]; /* its name on the host; empty until one is wanted */
    bool spooling;
    bool overrun; /* a live folder could not be patrolled */

    /* For the pass under way. */
    unsigned flags;
    bool starting, blocked, refs_behind;
    int error; /* while starting, the first */
};

/* mirror.c */
/* Finds or adds it. NULL, with errno, past the limits. */
struct mirror_node *mirror_child(struct mirror *mirror, struct mirror_node *folder,
                                 const char *name);
void mirror_forget(struct mirror *mirror, struct mirror_node *node);

/* mirror_files.c */
void mirror_sync_file(struct mirror *mirror, struct mirror_node *node);
/* Puts the content on the host; NULL removes the file. False if it is to be tried again. */
bool mirror_publish(struct mirror *mirror, struct mirror_node *node,
                    const struct git_content *content);
bool mirror_may_publish(const struct mirror *mirror, const struct mirror_node *node);
/* The target of a link, `extra` folders below the node's own place, to the host's version. */
const char *mirror_link_target(struct arena *arena, const struct mirror *mirror,
                               const struct mirror_node *node, unsigned extra);
/* Tells the user, once, that the host did not get it. */
void mirror_refuse(struct mirror *mirror, struct mirror_node *node);
/* Notes errno: a start fails, and a running sandbox is told once. */
void mirror_trouble(struct mirror *mirror, struct mirror_node *node);

/* mirror_live.c: the folders that are mounted. */
/* Before the fence gets the objects. */
void mirror_note_alternates(struct mirror_node *objects);
/* Undoes what would lead the host's git elsewhere, and watches for more. */
void mirror_patrol(struct mirror *mirror, struct mirror_node *node);

/* mirror_index.c */
bool mirror_is_index(const struct mirror_node *node);
/* May take the descriptor of the fence's version. False if that is still to be dealt with. */
bool mirror_send_index(struct mirror *mirror, struct mirror_node *node, int *fd);
bool mirror_send_shared_index(struct mirror *mirror, struct mirror_node *node, int fd);
/* Not once the host's repository has an index, which was checked for one size. */
bool mirror_may_resize_hashes(const struct mirror_node *folder);
/* True if the host's version has marks of ours; *out is then the same without them. */
bool mirror_unmark_index(const struct mirror_node *node, int fd, struct buf *out);
/* Takes them out on the host. */
void mirror_release_index(struct mirror *mirror, struct mirror_node *node);

/* mirror_packed.c */
enum { MIRROR_PACKED_MAX = 1 << 30 };
#define MIRROR_LAST_HOP "5"
void mirror_sync_packed_refs(struct mirror *mirror, struct mirror_node *node);

/* mirror_spool.c: for the root. The spools are in a MIRROR_OWN of the host's. */
#define MIRROR_SPOOL "spool"
/* Makes this run's, and mounts it in `hops`, the fence's MIRROR_OWN. -1 if there can be none. */
int mirror_spool_open(struct mirror *mirror, int hops);
void mirror_spool_remove(const struct mirror *mirror);
/* Merges what killed runs have left into `node`, the packed refs. */
void mirror_spool_recover(struct mirror *mirror, struct mirror_node *node);
