/* The host's `git status` runs git in each submodule of the index, which obeys the config there. So
 * one that the sandbox adds is marked as unchanged on the host until it has been swept. */
#include "drivers/git/node.h"

#include "base/listing.h"
#include "drivers/git/index.h"

#include <unistd.h>

enum { MARKED_MAX = 8192 };

bool mirror_is_index(const struct mirror_node *node)
{
    return node->role == GIT_DATA && git_is_index(node->parent->role, str_from(node->name));
}

struct marking {
    struct mirror_node *folder;
    struct arena *arena;
    struct buf *text;
    struct map trusted;
    bool changed;
};

static void note_trusted(void *context, const struct git_index_entry *entry)
{
    struct marking *m = context;
    if (entry->is_submodule && !entry->is_marked)
        map_put(&m->trusted, arena_str(m->arena, entry->path), m);
}

static void mark_if_new(void *context, const struct git_index_entry *entry)
{
    struct marking *m = context;
    if (!entry->is_submodule || entry->is_marked || map_get(&m->trusted, entry->path))
        return;
    if (!map_get(&m->folder->marked, entry->path))
        map_put(&m->folder->marked, arena_str(&m->folder->marked_paths, entry->path), m->folder);
    git_index_mark(m->text, entry, true);
    m->changed = true;
}

static void unmark_if_ours(void *context, const struct git_index_entry *entry)
{
    struct marking *m = context;
    if (!entry->is_submodule || !entry->is_marked || !map_get(&m->folder->marked, entry->path))
        return;
    git_index_mark(m->text, entry, false);
    m->changed = true;
}

static bool remark(const struct git_index *index, git_index_visit *visit, struct marking *marking)
{
    git_index_each(index, visit, marking);
    if (marking->changed)
        git_index_seal(marking->text, index);
    return marking->changed;
}

static bool parse(const struct mirror_node *node, struct str text, struct git_index *out)
{
    const struct mirror_node *folder = node->parent;
    if (folder->role == GIT_WORKTREE)
        folder = folder->parent->parent;
    return git_index_parse_as(text, git_hash_size_in(folder->host_fd), out);
}

bool mirror_unmark_index(const struct mirror_node *node, int fd, struct buf *out)
{
    struct git_index index;
    return node->parent->marked.count && fd >= 0 && git_read_all(fd, GIT_INDEX_MAX, out) &&
           parse(node, buf_str(out), &index) &&
           remark(&index, unmark_if_ours, &(struct marking){node->parent, .text = out});
}

void mirror_release_index(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd = git_open_file(node->parent->host_fd, node->name);
    if (mirror_unmark_index(node, fd, &text))
        mirror_publish(mirror, node,
                       &(struct git_content){buf_str(&text), fd, node->host_now.mode});
}

static void note_entries(void *found, const char *name, unsigned type)
{
    (void)type;
    *(bool *)found |=
        git_holds_entries(GIT_REPOSITORY, str_from(name)) || strcmp(name, "worktrees") == 0;
}

bool mirror_may_resize_hashes(const struct mirror_node *folder)
{
    bool found = false;
    folder_visit(folder->host_fd, note_entries, &found);
    return !found;
}

bool mirror_send_shared_index(struct mirror *mirror, struct mirror_node *node, int fd)
{
    AUTO_BUF struct buf text = {0};
    if (git_read_all(fd, GIT_INDEX_MAX, &text) &&
        parse(node, buf_str(&text), &(struct git_index){0}))
        return mirror_publish(mirror, node,
                              &(struct git_content){buf_str(&text), fd, node->inner_now.mode});
    mirror_refuse(mirror, node);
    return true;
}

/* False if its submodules cannot be told, unless that is so of the host's index too. */
static bool make_harmless(struct mirror *mirror, struct mirror_node *node, struct buf *text)
{
    struct git_index index, host;
    if (!parse(node, buf_str(text), &index) ||
        node->parent->marked.count + index.submodules > MARKED_MAX)
        return false;
    if (!index.submodules && !index.is_partial)
        return true;
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf trusted = {0};
    bool known = git_read_file(node->parent->host_fd, node->name, GIT_INDEX_MAX, &trusted) &&
                 parse(node, buf_str(&trusted), &host);
    if (index.is_partial)
        return known && host.is_partial;
    struct marking marking = {node->parent, &arena, .text = text};
    if (known)
        git_index_each(&host, note_trusted, &marking);
    mirror->scope->awaits_sweep |= remark(&index, mark_if_new, &marking);
    map_free(&marking.trusted);
    return true;
}

enum rivalry { SANDBOX_WINS, HOST_WINS, BOTH_COUNT };

/* Editors and agents rewrite the index all the time with only the files' times changed. Such a
 * version must not undo the other side's commit or checkout. */
static enum rivalry weigh(const struct mirror_node *node, struct str inner, struct buf *host)
{
    AUTO_BUF struct buf base = {0};
    if (git_stamp_eq(node->host, node->host_now) ||
        !git_read_file(node->parent->host_fd, node->name, GIT_INDEX_MAX, host))
        return SANDBOX_WINS;
    if (node->base_fd >= 0 && lseek(node->base_fd, 0, SEEK_SET) == 0)
        (void)!git_read_all(node->base_fd, GIT_INDEX_MAX, &base);
    if (git_index_same(inner, buf_str(&base)) || git_index_same(inner, buf_str(host)))
        return HOST_WINS;
    return git_index_same(buf_str(host), buf_str(&base)) ? SANDBOX_WINS : BOTH_COUNT;
}

static void keep_hosts(struct mirror *mirror, struct mirror_node *node, struct str text)
{
    struct aside_name aside = aside_name(node->name);
    if (git_replace(node->parent->host_fd, aside.text,
                    &(struct git_content){text, -1, node->host_now.mode}, &(struct git_stamp){0}))
        git_tell(mirror->scope,
                 "the host and the sandbox changed %s at once, so the host's version is beside it "
                 "as %s; look at 'git status' before the next commit",
                 node->path, aside.text);
    else
        mirror_trouble(mirror, node);
}

static bool is_locked(const struct mirror_node *node)
{
    return git_stamp_at(node->parent->host_fd, "index.lock").mode != 0;
}

bool mirror_send_index(struct mirror *mirror, struct mirror_node *node, int *fd)
{
    AUTO_BUF struct buf text = {0}, host = {0};
    if (is_locked(node) && !(mirror->flags & MIRROR_GIVE_UP)) { /* too large to read at each try */
        mirror->blocked = true;
        return false;
    }
    if (git_stamp_eq(node->held_back, node->inner_now) &&
        git_stamp_eq(node->host, node->host_now) && !(mirror->flags & MIRROR_SWEPT))
        return false;
    if (!git_read_all(*fd, GIT_INDEX_MAX, &text)) {
        mirror_trouble(mirror, node);
        return true;
    }
    enum rivalry rivalry = weigh(node, buf_str(&text), &host);
    if (rivalry == HOST_WINS)
        return true;
    if (!(mirror->flags & MIRROR_SWEPT) && !make_harmless(mirror, node, &text)) {
        if (!node->told)
            git_tell(mirror->scope,
                     "%s could hide a submodule, so the host gets it only when the run ends",
                     node->path);
        node->told = mirror->scope->awaits_sweep = true;
        node->held_back = node->inner_now;
        return false;
    }
    if ((mirror->flags & MIRROR_SWEPT) && !parse(node, buf_str(&text), &(struct git_index){0})) {
        node->told = false;
        mirror_refuse(mirror, node);
        return true;
    }
    struct git_content content = {buf_str(&text), *fd, node->inner_now.mode};
    if (!mirror_publish(mirror, node, &content))
        return false;
    if (rivalry == BOTH_COUNT)
        keep_hosts(mirror, node, buf_str(&host));
    fd_close(&node->base_fd);
    node->base_fd = fd_take(fd);
    return true;
}
