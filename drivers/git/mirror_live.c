/* The folders that the fence shares with the host, where nothing can be checked before it lands. */
#include "drivers/git/node.h"

#include "base/listing.h"
#include "base/pathwalk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ALTERNATES "alternates"

void mirror_note_alternates(struct mirror_node *objects)
{
    AUTO_CLOSE int info = path_open_literal(objects->parent->host_fd, "objects/info", O_PATH);
    buf_clear(&objects->base_text);
    (void)!git_read_file(info, ALTERNATES, GIT_ALTERNATES_MAX, &objects->base_text);
}

static bool is_recent(const struct mirror *mirror, int folder, const char *name)
{
    struct stat st;
    return fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
           !git_is_before(st.st_ctim, mirror->scope->since);
}

static void restore_alternates(struct mirror *mirror, struct mirror_node *info)
{
    AUTO_BUF struct buf text = {0}, kept = {0};
    struct str trusted = buf_str(&info->parent->base_text);
    if (!is_recent(mirror, info->host_fd, ALTERNATES))
        return;
    bool read = git_read_file(info->host_fd, ALTERNATES, GIT_ALTERNATES_MAX, &text);
    if (read && git_make_harmless(GIT_ALTERNATES, buf_str(&text), trusted, &kept) == GIT_KEPT)
        return;
    struct aside_name aside = aside_name(ALTERNATES);
    if ((!read && errno == EMFILE) || !aside_move(info->host_fd, ALTERNATES, &aside)) {
        mirror->overrun |= errno != ENOENT;
        return;
    }
    git_tell(mirror->scope,
             "the change to %s/" ALTERNATES " could make the host's git run a program, so it was "
             "set aside as %s; no grant allows it, so rename it back afterwards if you trust it",
             info->path, aside.text);
    AUTO_CLOSE int restored = trusted.len ? git_create(info->host_fd, ALTERNATES,
                                                       &(struct git_content){trusted, -1, 0644})
                                          : -1;
    if (trusted.len && restored < 0)
        mirror_trouble(mirror, info);
}

struct round {
    struct mirror *mirror;
    struct mirror_node *folder;
};

/* No ref has a name like a lock's, and git opens no loose object's name for writing. */
static bool is_worth_entering(const struct mirror_node *folder, struct str name)
{
    return folder->role == GIT_STORE ? str_choice("info|pack", name) >= 0
                                     : !str_ends(name, STR(".lock"));
}

/* The host's git appends to a log by name, so a link there would let it write to any file. */
static void patrol_name(void *context, const char *name, unsigned type)
{
    const struct round *r = context;
    int folder = r->folder->host_fd;
    type = type == DT_UNKNOWN ? IFTODT(git_stamp_at(folder, name).mode) : type;
    if (type == DT_DIR && is_worth_entering(r->folder, str_from(name)))
        r->mirror->overrun |= !mirror_child(r->mirror, r->folder, name);
    if (type != DT_LNK || !is_recent(r->mirror, folder, name))
        return;
    if (unlinkat(folder, name, 0) == 0)
        git_tell(r->mirror->scope,
                 "removed the link %s/%s, through which the host's git would write elsewhere",
                 r->folder->path, name);
    else
        r->mirror->overrun |= errno != ENOENT;
}

static bool holds_alternates(const struct mirror_node *node)
{
    return node->parent->role == GIT_STORE && strcmp(node->name, "info") == 0;
}

static void open_and_watch(struct mirror *mirror, struct mirror_node *node)
{
    unsigned events = DN_CREATE | DN_MULTISHOT | (holds_alternates(node) ? DN_MODIFY : 0);
    fd_close(&node->host_fd);
    node->host_fd = git_open_folder(node->parent->host_fd, node->name);
    if (node->host_fd < 0)
        mirror->overrun |=
            errno == EMFILE ||
            (errno == EACCES && is_recent(mirror, node->parent->host_fd, node->name));
    else if (!(mirror->flags & MIRROR_FINAL) && fcntl(node->host_fd, F_NOTIFY, events) < 0)
        mirror_trouble(mirror, node);
}

void mirror_patrol(struct mirror *mirror, struct mirror_node *node)
{
    struct git_stamp now = git_stamp_at(node->parent->host_fd, node->name);
    if (!node->mounted && !S_ISDIR(now.mode)) {
        mirror_forget(mirror, node);
        return;
    }
    if (node->host_fd < 0 || (!node->mounted && now.inode != git_stamp_of(node->host_fd).inode))
        open_and_watch(mirror, node);
    folder_visit(node->host_fd, patrol_name, &(struct round){mirror, node});
    if (holds_alternates(node))
        restore_alternates(mirror, node);

    size_t count = 0;
    AUTO_FREE struct mirror_node **nodes = mem_alloc(node->children.count + 1, sizeof(void *));
    MAP_EACH(entry, &node->children)
        nodes[count++] = entry->value;
    for (size_t i = 0; i < count; i++)
        mirror_patrol(mirror, nodes[i]);
    if (mirror->flags & MIRROR_FINAL)
        fd_close(&node->host_fd);
}
