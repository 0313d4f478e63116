#include "drivers/git/watch.h"

#include "base/loop.h"
#include "base/pathwalk.h"
#include "drivers/git/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

enum {
    START_MS = 100,        /* a shorter run is spared the work that can wait */
    BRIEF_MS = 1000,       /* a shorter one that wrote nothing is not kept waiting for a sweep */
    RETRY_MS = 10,         /* while a lock is in the way */
    POLL_MS = 250,         /* for a new repository, whose files can change with no event */
    LOCK_WAIT_MS = 3000,   /* for the host's git to let go */
    SWEEP_MS = 2000,       /* at the end, before the rest of a sweep is left to linger */
    FEW_FOLDERS = 24,      /* fewer take less time to sweep than a fork does */
    SETUP_BYTES = 96,      /* bwrap writes its id maps */
    REPOSITORY_INODES = 9, /* the fewest that git init takes; a run's own state takes fewer */
    LINGER_NICENESS = 10,
};

/* Zeroed unless that entry is a writable share. */
static struct statfs examine_share(const struct tree *tree, size_t index)
{
    const struct spec_entry *share = &tree->spec->entries[index];
    struct statfs fs;
    bool found = spec_is_writable_in_place(share) && fstatfs(tree_share(tree, share), &fs) == 0;
    return found ? fs : (struct statfs){0};
}

static bool has_share_on(const struct tree *tree, unsigned long type)
{
    for (size_t i = 0; i < tree->spec->entry_count; i++)
        if (examine_share(tree, i).f_type == type)
            return true;
    return false;
}

static uint64_t count_free_inodes(const struct tree *tree)
{
    uint64_t count = 0;
    for (size_t i = 0; i < tree->spec->entry_count; i++)
        count += examine_share(tree, i).f_ffree;
    return count;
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
    watch->free_inodes = count_free_inodes(scope->tree);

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
    enum mirror_state state = sync_mirrors(watch, flags | (needed ? MIRROR_SETTLED : 0));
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
    for (size_t i = 0; i < git->vacancy_count; i++)
        if (watch->vacancies[i] >= 0 &&
            sweep_checkout(&watch->sweep, watch->vacancies[i], git->vacancies[i]))
            look_again(watch, now + POLL_MS);
    return true;
}

static bool read_bytes_written(int fd, uint64_t *out)
{
    AUTO_BUF struct buf text = {0};
    if (fd < 0 || !fd_read_all(fd, PATH_MAX, &text))
        return false;
    for (struct str rest = buf_str(&text), line; str_next(&rest, '\n', &line);)
        if (str_consume(&line, STR("wchar: ")))
            return str_to_u64(line, UINT64_MAX, out);
    return false;
}

/* Writing to memory is not counted as output to a disk. A process's own count includes its reaped
 * descendants, and it may open that only while it is dumpable. */
static bool descendants_wrote(void)
{
    prctl(PR_SET_DUMPABLE, 1);
    AUTO_CLOSE int all_fd = open("/proc/self/io", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int own_fd = open("/proc/thread-self/io", O_RDONLY | O_CLOEXEC);
    prctl(PR_SET_DUMPABLE, 0);
    uint64_t all, own;
    return !read_bytes_written(all_fd, &all) || !read_bytes_written(own_fd, &own) ||
           all - own > SETUP_BYTES;
}

/* These miss what a process wrote that was killed before it was reaped, so they decide only when
 * the full sweep is made. */
static bool was_busy(const struct git_watch *watch)
{
    struct rusage usage;
    return clock_monotonic_ms() >= watch->started_ms + BRIEF_MS ||
           getrusage(RUSAGE_CHILDREN, &usage) < 0 || usage.ru_oublock > 0 ||
           !usage.ru_maxrss /* the workload was no descendant */ ||
           count_free_inodes(watch->scope.tree) + REPOSITORY_INODES <= watch->free_inodes ||
           (has_share_on(watch->scope.tree, TMPFS_MAGIC) && descendants_wrote());
}

void git_watch_finish(struct git_watch *watch)
{
    bool busy = was_busy(watch);
    unsigned flags = MIRROR_FINAL | (busy ? MIRROR_PATROL : 0);
    uint64_t deadline = clock_monotonic_ms() + LOCK_WAIT_MS;
    while (sync_mirrors(watch, flags) != MIRROR_ALIKE && !(flags & MIRROR_GIVE_UP)) {
        poll(NULL, 0, RETRY_MS);
        flags |= clock_monotonic_ms() > deadline ? MIRROR_GIVE_UP : 0;
    }
    clock_gettime(CLOCK_REALTIME, &watch->sweep.until);
    sweep_shares(&watch->sweep, (struct sweep_reach){.changed_only = true});
    struct sweep_reach reach = {.folders = busy ? 0 : FEW_FOLDERS,
                                .deadline_ms = clock_monotonic_ms() + SWEEP_MS};
    watch->swept = sweep_shares(&watch->sweep, reach);
    watch->patrolled = busy;
}

void git_watch_linger(struct git_watch *watch)
{
    if (!watch->sweep.until.tv_sec)
        return;
    /* An overlay must be unmounted before its layer is used again, so no orphan may keep one. */
    const struct tree *tree = watch->scope.tree;
    if (!watch->swept && !tree->spec->layer && !has_share_on(tree, OVERLAYFS_SUPER_MAGIC)) {
        pid_t orphan = fork();
        if (orphan > 0)
            return;
        if (orphan == 0)
            setpriority(PRIO_PROCESS, 0, LINGER_NICENESS);
    }
    if (!watch->patrolled)
        sync_mirrors(watch, MIRROR_FINAL | MIRROR_PATROL);
    if (!watch->swept)
        sweep_shares(&watch->sweep, (struct sweep_reach){0});
}
