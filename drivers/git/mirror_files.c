/* Carries one file across. */
#include "drivers/git/node.h"
#include "drivers/git/remotes.h"

#include "base/pathname.h"
#include "drivers/git/barrier.h"
#include "drivers/git/index.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum { EAGER_MAX = 64 << 10, CHECKED_MAX = 16 << 20 };

/* Packing removes the loose refs, which the host shares, an instant before it gets the pack. */
#define FENCE_SETTINGS \
    "\n\n# In the sandbox only.\n[gc]\n\tpackRefs = false\n" \
    "[maintenance \"pack-refs\"]\n\tenabled = false\n" \
    "[includeIf \"gitdir:/\"]\n\tpath = " BARRIER_PATH "\n"

void mirror_trouble(struct mirror *mirror, struct mirror_node *node)
{
    if (mirror->starting && !mirror->error)
        mirror->error = errno;
    if (!mirror->starting && !node->told)
        git_tell(mirror->scope, "cannot keep %s alike in the sandbox and on the host: %s",
                 node->path, strerror(errno));
    node->told = true;
}

void mirror_refuse(struct mirror *mirror, struct mirror_node *node)
{
    if (!node->told && !node->parent->foreign) /* gc rewrites every worktree's log */
        git_tell(mirror->scope,
                 "the change to %s stays in this sandbox, since the host's git could be made to "
                 "run a program by it; no grant allows it, so make it on the host if you trust it",
                 node->path);
    node->told = true;
}

const char *mirror_link_target(struct arena *arena, const struct mirror *mirror,
                               const struct mirror_node *node, unsigned extra)
{
    const char *target = arena_printf(arena, MIRROR_OWN "/" MIRROR_VIEW "%s",
                                      node->path + strlen(mirror->root->path));
    for (unsigned i = 1; i < node->depth + extra; i++)
        target = arena_printf(arena, "../%s", target);
    return target;
}

bool mirror_may_publish(const struct mirror *mirror, const struct mirror_node *node)
{
    return node->role != GIT_UNKNOWN && node->role != GIT_HOOKS && !node->parent->foreign &&
           git_writable_share(mirror->scope, node->path);
}

static void leave_aside(struct mirror *mirror, struct mirror_node *node,
                        const struct git_content *content)
{
    struct aside_name aside = aside_name(node->name);
    if (git_replace(node->parent->host_fd, aside.text, content, &(struct git_stamp){0}))
        git_tell(mirror->scope,
                 "%s stayed locked on the host, so the sandbox's version is beside it as %s; once "
                 "no git is running, remove %s.lock and rename that version",
                 node->path, aside.text, node->name);
    else
        mirror_trouble(mirror, node);
}

bool mirror_publish(struct mirror *mirror, struct mirror_node *node,
                    const struct git_content *content)
{
    if (git_replace(node->parent->host_fd, node->name, content, &node->host_now)) {
        node->host = node->host_now;
        return true;
    }
    if (errno != EAGAIN)
        mirror_trouble(mirror, node);
    else if (content && (mirror->flags & MIRROR_GIVE_UP))
        leave_aside(mirror, node, content);
    else
        mirror->blocked = true;
    return false;
}

static bool read_host(const struct mirror_node *node, size_t limit, struct buf *out)
{
    return git_read_file(node->parent->host_fd, node->name, limit, out) || errno == ENOENT;
}

static void tell_refused_keys(struct mirror *mirror, const struct mirror_node *node,
                              struct git_review *review)
{
    if (!review->refused.len)
        return;
    AUTO_BUF struct buf remedy = {0};
    if (review->remote.len)
        buf_printf(
            &remedy,
            "a push runs a local remote's hooks, so start with --write %s, which protects them",
            buf_cstr(&review->remote));
    else
        buf_add(&remedy,
                STR("no grant allows more, so use 'git config' on the host if you trust it"));
    git_tell(mirror->scope,
             "the change to %s in %s stays in this sandbox, since the host takes only settings "
             "that cannot run a program; %s",
             buf_cstr(&review->refused), node->path, buf_cstr(&remedy));
}

static bool publish_config(struct mirror *mirror, struct mirror_node *node, struct str text)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf host = {0}, merged = {0};
    struct git_config before, after, onto;
    if (!read_host(node, GIT_CONFIG_MAX, &host) || text.len > GIT_CONFIG_MAX ||
        !git_config_parse(&arena, buf_str(&node->base_text), &before) ||
        !git_config_parse(&arena, text, &after) ||
        !git_config_parse(&arena, buf_str(&host), &onto)) {
        mirror_refuse(mirror, node);
        return true;
    }
    CLEANUP(git_review_free)
    struct git_review review = {.scope = mirror->scope, .folder = node->parent->path};
    struct git_config_judge judge = git_review_judge(&review);
    git_remotes_merge(&before, &after, &onto, &judge, &merged);
    if (git_hash_size(buf_str(&merged)) != git_hash_size(buf_str(&host)) &&
        !mirror_may_resize_hashes(node->parent)) {
        mirror_refuse(mirror, node);
        return true;
    }

    bool host_changed = !git_stamp_eq(node->host, node->host_now);
    mode_t mode = node->host_now.mode ? node->host_now.mode : node->inner_now.mode;
    if (!str_eq(buf_str(&merged), buf_str(&host)) &&
        !mirror_publish(mirror, node, &(struct git_content){buf_str(&merged), -1, mode}))
        return false;
    if (host_changed)
        node->host = (struct git_stamp){0}; /* the fence has yet to see that */
    tell_refused_keys(mirror, node, &review);
    buf_clear(&node->base_text);
    buf_add(&node->base_text, text);
    return true;
}

static bool is_safe_lender(const void *scope, const char *objects)
{
    AUTO_FREE char *repository = mem_cstr(pathname_folder(str_from(objects)));
    return git_is_out_of_reach(scope, repository);
}

static bool publish_checked(struct mirror *mirror, struct mirror_node *node, struct str text)
{
    if (node->role == GIT_ALTERNATES &&
        git_all_lenders(node->parent->path, text, is_safe_lender, mirror->scope))
        return mirror_publish(mirror, node, &(struct git_content){text, -1, node->inner_now.mode});
    AUTO_BUF struct buf host = {0}, harmless = {0};
    enum git_outcome outcome = read_host(node, CHECKED_MAX, &host)
                                   ? git_make_harmless(node->role, text, buf_str(&host), &harmless)
                                   : GIT_REFUSED;
    /* Git writes some in place, so they start empty. Any conflict is noted for rerere. */
    if (outcome != GIT_KEPT && text.len && node->role != GIT_CONFLICTS)
        mirror_refuse(mirror, node);
    struct git_content content = {buf_str(&harmless), -1, node->inner_now.mode};
    return outcome == GIT_REFUSED || mirror_publish(mirror, node, &content);
}

/* Without these the host would see another repository; they go only with their folder. */
static bool is_essential(const struct mirror_node *node)
{
    return node->parent->inner_fd >= 0 &&
           (node->role == GIT_HEAD || node->role == GIT_CONFIG || node->role == GIT_COMMONDIR);
}

/* These two return false if the fence's change is still to be dealt with. */
static bool send_removal(struct mirror *mirror, struct mirror_node *node)
{
    if (!mirror_may_publish(mirror, node) || !S_ISREG(node->host_now.mode) ||
        !git_stamp_eq(node->host, node->host_now))
        return true;
    return !is_essential(node) && mirror_publish(mirror, node, NULL);
}

static bool send_file(struct mirror *mirror, struct mirror_node *node)
{
    if (!mirror_may_publish(mirror, node) || !S_ISREG(node->inner_now.mode) ||
        (node->host_now.mode && !S_ISREG(node->host_now.mode))) {
        /* Most unknown files are git's temporary ones. */
        if (node->role == GIT_UNKNOWN && !(mirror->flags & MIRROR_FINAL))
            return node->host_now.mode != 0;
        mirror_refuse(mirror, node);
        return true;
    }
    if (node->parent->host_fd < 0)
        return false;
    AUTO_CLOSE int fd = git_open_file(node->parent->inner_fd, node->name);
    if (fd < 0) {
        mirror->blocked |= errno == EAGAIN;
        return false;
    }
    node->inner_now = git_stamp_of(fd);
    if (git_is_hollow(fd)) {
        git_tell(mirror->scope,
                 "the change to %s stays in this sandbox, since the file has more than 64 KiB of "
                 "holes, which git never writes",
                 node->path);
        return true;
    }
    if (mirror_is_index(node))
        return mirror_send_index(mirror, node, &fd);
    if (git_holds_entries(node->parent->role, str_from(node->name)))
        return mirror_send_shared_index(mirror, node, fd);
    if (node->role == GIT_DATA)
        return mirror_publish(mirror, node, &(struct git_content){{0}, fd, node->inner_now.mode});
    AUTO_BUF struct buf text = {0};
    if (!git_read_all(fd, CHECKED_MAX, &text)) {
        mirror_refuse(mirror, node);
        return true;
    }
    return (node->role == GIT_CONFIG ? publish_config : publish_checked)(mirror, node,
                                                                         buf_str(&text));
}

/* No workload is there yet, so it takes no lock. */
static bool create_first(struct mirror_node *node, const struct git_content *content)
{
    AUTO_CLOSE int fd = git_create(node->parent->inner_fd, node->name, content);
    if (fd < 0)
        return false;
    node->inner_now = git_stamp_of(fd);
    return true;
}

static bool fetch_file(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_CLOSE int source = git_open_file(node->parent->host_fd, node->name);
    if (source < 0)
        return false;
    node->host_now = git_stamp_of(source);
    struct git_content content = {.source = source, .mode = node->host_now.mode};
    AUTO_BUF struct buf text = {0}, unmarked = {0};
    if (mirror_is_index(node) && mirror_unmark_index(node, source, &unmarked))
        content.text = buf_str(&unmarked);
    if (node->role == GIT_CONFIG) {
        if (!fd_read_all(source, GIT_CONFIG_MAX, &text))
            return false;
        buf_add(&text, strcmp(node->name, "config") == 0 ? STR(FENCE_SETTINGS) : STR(""));
        content = (struct git_content){buf_str(&text), -1, content.mode};
    }
    if (mirror->starting
            ? !create_first(node, &content)
            : !git_replace(node->parent->inner_fd, node->name, &content, &node->inner_now))
        return false;
    buf_clear(&node->base_text);
    buf_add(&node->base_text, buf_str(&text));
    if (mirror_is_index(node)) {
        fd_close(&node->base_fd);
        node->base_fd = fd_take(&source);
    }
    return true;
}

/* A link stays one. A folder that is not git's own is shown read-only. */
static bool fetch_link(struct mirror *mirror, struct mirror_node *node)
{
    AUTO_ARENA struct arena arena = {0};
    char target[PATH_MAX] = "";
    int inner = node->parent->inner_fd;
    bool is_link = readlinkat(node->parent->host_fd, node->name, target, sizeof target - 1) > 0;
    if (node->inner_now.mode && unlinkat(inner, node->name, 0) < 0)
        return true; /* the fence has a folder of its own there */
    if (symlinkat(is_link ? target : mirror_link_target(&arena, mirror, node, 0), inner,
                  node->name) < 0)
        return false;
    node->inner_now = git_stamp_at(inner, node->name);
    return true;
}

/* A large file, such as an index, is a link to the host's until git needs it or the start is over.
 * So a sandbox starts as fast in a large checkout as in a small one. */
static void fetch(struct mirror *mirror, struct mirror_node *node)
{
    mode_t mode = node->host_now.mode;
    bool done = true;
    node->put_off = mirror->starting && S_ISREG(mode) && node->role != GIT_CONFIG &&
                    node->host_now.size > EAGER_MAX;
    if (node->put_off && mirror_is_index(node))
        node->base_fd = git_open_file(node->parent->host_fd, node->name);
    if (S_ISREG(mode) && !node->put_off)
        done = fetch_file(mirror, node);
    else if (S_ISLNK(mode) || S_ISDIR(mode) || node->put_off)
        done = fetch_link(mirror, node);
    else if (node->inner_now.mode)
        done = git_replace(node->parent->inner_fd, node->name, NULL, &node->inner_now);

    if (!done && (errno == EAGAIN || errno == ENOENT)) {
        mirror->blocked |= errno == EAGAIN;
        return;
    }
    /* The policy may have covered the name, and another user's file may be unreadable. */
    if (!done && errno != EBUSY && errno != EACCES)
        mirror_trouble(mirror, node);
    node->host = node->host_now;
    node->inner = node->inner_now;
}

/* If both sides have changed it, the sandbox's version wins, unless it is an index. */
void mirror_sync_file(struct mirror *mirror, struct mirror_node *node)
{
    if (S_ISDIR(node->host_now.mode))
        node->host_now.size = node->host_now.modified_ns = 0;
    if (node->put_off && (mirror->flags & MIRROR_SETTLED))
        node->host = (struct git_stamp){0};
    if (!git_stamp_eq(node->inner, node->inner_now)) {
        if (!(node->inner_now.mode ? send_file : send_removal)(mirror, node))
            return;
        node->inner = node->inner_now;
    }
    if (!git_stamp_eq(node->host, node->host_now) && node->parent->inner_fd >= 0 &&
        !(mirror->flags & MIRROR_FINAL))
        fetch(mirror, node);
    if ((mirror->flags & MIRROR_SWEPT) && mirror_is_index(node))
        mirror_release_index(mirror, node);
}
