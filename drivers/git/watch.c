#include "drivers/git/watch.h"

#include "base/listing.h"
#include "base/loop.h"
#include "base/pathwalk.h"
#include "drivers/fence/mounts.h"
#include "drivers/git/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

enum {
    START_MS = 100,      /* a shorter run is spared the work that can wait */
    RETRY_MS = 10,       /* while a lock is in the way */
    POLL_MS = 250,       /* for a new repository, whose files can change with no event */
    LOCK_WAIT_MS = 3000, /* for the host's git to let go */
    FEW_FOLDERS = 24,    /* fewer take less time to sweep than a fork does */
    LINGER_NICENESS = 10,
};

static bool has_share_on_overlay(const struct tree *tree)
{
    for (size_t i = 0; i < tree->spec->entry_count; i++) {
        const struct spec_entry *share = &tree->spec->entries[i];
        struct statfs fs;
        if (spec_is_writable_in_place(share) && fstatfs(tree_share(tree, share), &fs) == 0 &&
            fs.f_type == OVERLAYFS_SUPER_MAGIC)
            return true;
    }
    return false;
}

/* Otherwise the workload could move a parent away, and make the repository anew. */
static bool pin_parents(struct git_scope *scope, const struct spec_entry *share, const char *path)
{
    const char *slash = path + strlen(share->path);
    while (*slash && (slash = strchr(slash + 1, '/'))) {
        AUTO_FREE char *parent = mem_cstr((struct str){path, (size_t)(slash - path)});
        AUTO_CLOSE int fd = tree_open_below(scope->tree, share, parent, O_PATH);
        if (fd < 0 || !tree_pin(scope->tree, fd))
            return false;
    }
    return true;
}

struct copying {
    int from, to;
    bool ok;
};

static void copy_name(void *context, const char *name, unsigned type)
{
    (void)type;
    struct copying *copying = context;
    AUTO_CLOSE int source = git_open_file(copying->from, name);
    struct git_content content = {.source = source, .mode = git_stamp_of(source).mode};
    AUTO_CLOSE int made = source < 0 ? -1 : git_create(copying->to, name, &content);
    copying->ok &= made >= 0;
}

/* If it holds anything but files, it stays as it is: read-only. */
static void cover_with_copy(struct tree *tree, const char *path)
{
    const struct spec_entry *around = spec_entry_around(tree->spec, path);
    if (!around || around->kind != SPEC_PROTECTED || strcmp(around->path, path) == 0 ||
        !spec_share_of(around))
        return;
    AUTO_CLOSE int from =
        tree_open_below(tree, spec_share_of(around), path, O_RDONLY | O_DIRECTORY);
    AUTO_CLOSE int to = from < 0 ? -1 : tree_make_folder(tree);
    struct copying copying = {from, to, .ok = to >= 0};
    folder_visit(from, copy_name, &copying);
    if (copying.ok)
        (void)!mount_bind(to, from, MOUNT_WRITABLE);
}

void git_watch_make_copies(struct git_watch *watch)
{
    const struct spec_git *git = &watch->scope.tree->spec->git;
    for (size_t i = 0; i < git->copy_count; i++)
        cover_with_copy(watch->scope.tree, git->copies[i]);
}

bool git_watch_start(struct git_watch *watch, struct err *err)
{
    struct git_scope *scope = &watch->scope;
    struct sweep *sweep = &watch->sweep;
    struct arena *arena = &scope->tree->arena;
    const struct spec_git *git = &scope->tree->spec->git;
    sweep->scope = scope;
    clock_gettime(CLOCK_REALTIME_COARSE, &scope->since);
    watch->started_ms = clock_monotonic_ms();
    watch->due_ms = watch->started_ms + START_MS;

    for (size_t i = 0; i < git->folder_count; i++) {
        const struct spec_entry *share = git_writable_share(scope, git->folders[i]);
        if (!share)
            continue;
        if (!pin_parents(scope, share, git->folders[i]))
            return fail_errno(err, "cannot keep %s in place", git->folders[i]);
        struct mirror *mirror = mirror_start(scope, git->folders[i], err);
        if (!mirror)
            return false;
        *ARENA_PUSH(arena, sweep->mirrors, sweep->mirror_count) = mirror;
    }
    if (sweep->mirror_count)
        barrier_start(&watch->barrier, scope->tree);
    if (watch->barrier.armed < 0)
        watch->due_ms = watch->started_ms;
    watch->vacancies = arena_alloc(arena, git->vacancy_count + 1, sizeof(int));
    for (size_t i = 0; i < git->vacancy_count; i++) {
        int fd = git_open_path(scope, git->vacancies[i], O_RDONLY | O_DIRECTORY);
        if (fd >= 0 && fcntl(fd, F_NOTIFY, DN_CREATE | DN_MULTISHOT) < 0)
            return fail_errno(err, "cannot watch %s", git->vacancies[i]);
        watch->vacancies[i] = fd;
    }
    return true;
}

static enum mirror_state sync_mirrors(const struct git_watch *watch, unsigned flags)
{
    enum mirror_state worst = MIRROR_ALIKE;
    for (size_t i = 0; i < watch->sweep.mirror_count; i++) {
        enum mirror_state state = mirror_sync(watch->sweep.mirrors[i], flags);
        worst = state > worst ? state : worst;
    }
    return worst;
}

static void look_again(struct git_watch *watch, uint64_t at)
{
    if (!watch->due_ms || at < watch->due_ms)
        watch->due_ms = at;
}

static void serve_mirrors(struct git_watch *watch, uint64_t now, unsigned flags)
{
    struct barrier *barrier = &watch->barrier;
    barrier_gather(barrier, now);
    bool needed = barrier->holding >= 0 || barrier->armed < 0;
    enum mirror_state state =
        sync_mirrors(watch, flags | (needed ? MIRROR_SETTLED | MIRROR_IN_USE : 0));
    if (state != MIRROR_REFS_BEHIND || now > barrier->holding_since_ms + LOCK_WAIT_MS)
        barrier_release(barrier);
    if (state != MIRROR_ALIKE)
        look_again(watch, now + RETRY_MS);
    if (barrier->holding < 0 && barrier_has_arrivals(barrier))
        look_again(watch, now);
}

bool git_watch_review(struct git_watch *watch, struct err *err)
{
    const struct spec_git *git = &watch->scope.tree->spec->git;
    uint64_t now = clock_monotonic_ms(), settles = watch->started_ms + START_MS;
    watch->due_ms = now < settles ? settles : 0;
    for (size_t i = 0; i < watch->sweep.mirror_count; i++)
        if (!mirror_is_in_place(watch->sweep.mirrors[i]))
            return fail(err, "the host removed or replaced a git folder that the sandbox shares; "
                             "start the sandbox again");
    if (watch->sweep.mirror_count)
        serve_mirrors(watch, now, now < settles ? 0 : MIRROR_SETTLED | MIRROR_PATROL);
    for (size_t i = 0; i < watch->sweep.mirror_count; i++)
        if (mirror_is_overrun(watch->sweep.mirrors[i]))
            return fail(err,
                        "cannot watch all the refs and logs in %s, as their folders are too many, "
                        "too deep or closed; remove such branches, or raise 'ulimit -Hn'",
                        mirror_path(watch->sweep.mirrors[i]));
    for (size_t i = 0; i < git->vacancy_count; i++)
        if (watch->vacancies[i] >= 0 &&
            sweep_checkout(&watch->sweep, watch->vacancies[i], git->vacancies[i]))
            look_again(watch, now + POLL_MS);
    return true;
}

static void sync_until_alike(const struct git_watch *watch, unsigned flags)
{
    uint64_t deadline = clock_monotonic_ms() + LOCK_WAIT_MS;
    while (sync_mirrors(watch, flags) != MIRROR_ALIKE && !(flags & MIRROR_GIVE_UP)) {
        poll(NULL, 0, RETRY_MS);
        flags |= clock_monotonic_ms() > deadline ? MIRROR_GIVE_UP : 0;
    }
}

void git_watch_finish(struct git_watch *watch)
{
    sync_until_alike(watch, MIRROR_FINAL | (watch->idle ? 0 : MIRROR_PATROL));
    clock_gettime(CLOCK_REALTIME, &watch->sweep.until);
    bool can_wait = watch->idle && !watch->scope.awaits_sweep;
    if (can_wait)
        sweep_shares(&watch->sweep, (struct sweep_reach){.changed_only = true});
    watch->swept =
        sweep_shares(&watch->sweep, (struct sweep_reach){.folders = can_wait ? FEW_FOLDERS : 0});
    if (!can_wait)
        sweep_mirrors(&watch->sweep, false);
    if (watch->scope.awaits_sweep)
        sync_until_alike(watch, MIRROR_FINAL | MIRROR_SWEPT);
}

void git_watch_linger(struct git_watch *watch)
{
    if (!watch->sweep.until.tv_sec)
        return;
    /* An overlay must be unmounted before its layer is used again, so no orphan may keep one. */
    const struct tree *tree = watch->scope.tree;
    if (!watch->swept && !tree->spec->layer && !has_share_on_overlay(tree)) {
        pid_t orphan = fork();
        if (orphan > 0)
            return;
        if (orphan == 0)
            setpriority(PRIO_PROCESS, 0, LINGER_NICENESS);
    }
    if (watch->idle) {
        sync_mirrors(watch, MIRROR_FINAL | MIRROR_PATROL);
        sweep_mirrors(&watch->sweep, true);
    }
    if (!watch->swept)
        sweep_shares(&watch->sweep, (struct sweep_reach){0});
}
