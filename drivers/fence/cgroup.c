#include "drivers/fence/cgroup.h"

#include "base/file.h"
#include "base/random.h"
#include "base/small_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOUNTS "/sys/fs/cgroup"

enum { PERIOD_US = 100000, TEXT_MAX = 64 << 10, WAIT_TRIES = 400, WAIT_MS = 5 };

static bool has_word(struct str list, char separator, const char *word)
{
    for (struct str each; str_next(&list, separator, &each);)
        if (str_eq(each, str_from(word)))
            return true;
    return false;
}

/* The folder of our group for a version 1 controller, or for NULL in version 2; NULL if none. */
static const char *own_group(struct arena *arena, const char *controller)
{
    AUTO_BUF struct buf text = {0};
    struct err absent;
    if (!file_read("/proc/self/cgroup", TEXT_MAX, &text, &absent))
        return NULL;
    for (struct str rest = buf_str(&text), line, names, path; str_next(&rest, '\n', &line);) {
        str_cut(line, ':', &names, &line);
        str_cut(line, ':', &names, &path);
        if (controller && has_word(names, ',', controller))
            return arena_printf(arena, MOUNTS "/%s%.*s", controller, STR_ARG(path));
        if (!controller && !names.len && access(MOUNTS "/cgroup.controllers", F_OK) == 0)
            return arena_printf(arena, MOUNTS "%.*s", STR_ARG(path));
    }
    return NULL;
}

static bool put_number(int group, const char *file, uint64_t number, const char *rest)
{
    char text[64];
    (void)snprintf(text, sizeof text, "%" PRIu64 "%s", number, rest);
    return small_file_set(group, file, text);
}

static int make_group(struct cgroup *cgroup, const char *parent_path)
{
    errno = ENOENT;
    int parent = parent_path ? open(parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (parent < 0)
        return -1;
    cgroup->parents[cgroup->count] = parent;
    int *members = &cgroup->members[cgroup->count++];
    *members = -1;
    /* Two controllers may share a hierarchy. */
    if (mkdirat(parent, cgroup->name, 0755) < 0 && errno != EEXIST)
        return -1;
    AUTO_CLOSE int group = openat(parent, cgroup->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    *members = openat(group, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    return *members < 0 ? -1 : fd_take(&group);
}

static uint64_t quota_us(const struct spec_limits *limits)
{
    return limits->cpu_millis * (PERIOD_US / 1000);
}

/* Swap counts too, where the kernel accounts for it. */
static bool limit_v1(struct cgroup *cgroup, struct arena *arena, const struct spec_limits *limits,
                     int *events)
{
    if (limits->cpu_millis) {
        AUTO_CLOSE int group = make_group(cgroup, own_group(arena, "cpu"));
        if (group < 0 || !put_number(group, "cpu.cfs_period_us", PERIOD_US, "") ||
            !put_number(group, "cpu.cfs_quota_us", quota_us(limits), ""))
            return false;
    }
    if (!limits->memory_bytes)
        return true;
    AUTO_CLOSE int group = make_group(cgroup, own_group(arena, "memory"));
    return group >= 0 && put_number(group, "memory.limit_in_bytes", limits->memory_bytes, "") &&
           (put_number(group, "memory.memsw.limit_in_bytes", limits->memory_bytes, "") ||
            small_file_set(group, "memory.swappiness", "0")) &&
           (*events = openat(group, "memory.oom_control", O_RDONLY | O_CLOEXEC)) >= 0;
}

static bool limit_v2(struct cgroup *cgroup, const char *parent, const struct spec_limits *limits,
                     int *events)
{
    AUTO_CLOSE int group = make_group(cgroup, parent);
    if (group < 0 ||
        (limits->cpu_millis && !put_number(group, "cpu.max", quota_us(limits), " 100000")))
        return false;
    return !limits->memory_bytes ||
           (put_number(group, "memory.max", limits->memory_bytes, "") &&
            (small_file_set(group, "memory.swap.max", "0") || errno == ENOENT) &&
            (*events = openat(group, "memory.events", O_RDONLY | O_CLOEXEC)) >= 0);
}

static bool ask_for_scope(struct arena *arena, const char *scope)
{
    // clang-format off
    const char *const argv[] = {
        "/usr/bin/busctl", geteuid() ? "--user" : "--system", "--timeout=5", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail", "3",
        "PIDs", "au", "1", arena_printf(arena, "%d", getpid()),
        "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0", NULL,
    };
    // clang-format on
    /* cron and the gateway have no session's variables, but the user's bus is still there. */
    const char *const bare[] = {arena_printf(arena, "XDG_RUNTIME_DIR=/run/user/%u", geteuid()),
                                NULL};
    char *const *env = getenv("XDG_RUNTIME_DIR") ? environ : (char *const *)bare;
    pid_t pid;
    int status;
    /* A manager that does not run this host has no say over our group. */
    return access("/run/systemd/system", F_OK) == 0 &&
           posix_spawn(&pid, argv[0], NULL, NULL, (char *const *)argv, env) == 0 &&
           waitpid(pid, &status, 0) == pid && status == 0;
}

/* A group that hands controllers down may hold no process, so this one moves to a leaf of the
 * scope. systemd removes the scope with its last process. */
static const char *enter_scope(struct arena *arena, const char *name,
                               const struct spec_limits *limits)
{
    const char *scope = arena_printf(arena, "%s.scope", name), *path = NULL;
    bool asked = ask_for_scope(arena, scope);
    for (int i = 0; asked && !path && i < WAIT_TRIES; i++) {
        const char *now = own_group(arena, NULL);
        if (str_ends(str_from(now), str_from(scope)))
            path = now;
        else
            poll(NULL, 0, WAIT_MS);
    }
    AUTO_CLOSE int group = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool ready =
        group >= 0 && mkdirat(group, "supervisor", 0755) == 0 &&
        small_file_set(group, "supervisor/cgroup.procs", "0") &&
        (!limits->cpu_millis || small_file_set(group, "cgroup.subtree_control", "+cpu")) &&
        (!limits->memory_bytes || small_file_set(group, "cgroup.subtree_control", "+memory"));
    return ready ? path : NULL;
}

static void undo(struct cgroup *cgroup)
{
    int error = errno;
    cgroup_remove(cgroup);
    cgroup_close(cgroup);
    errno = error;
}

bool cgroup_create(struct cgroup *cgroup, const struct spec_limits *limits, int *memory_events,
                   struct err *err)
{
    *cgroup = (struct cgroup){0};
    if (!limits->cpu_millis && !limits->memory_bytes)
        return true;
    uint64_t random;
    random_fill(&random, sizeof random);
    (void)snprintf(cgroup->name, sizeof cgroup->name, "ultari-%016" PRIx64, random);

    AUTO_ARENA struct arena arena = {0};
    const char *unified = own_group(&arena, NULL);
    if (unified ? limit_v2(cgroup, unified, limits, memory_events)
                : limit_v1(cgroup, &arena, limits, memory_events))
        return true;
    undo(cgroup);
    if (unified &&
        limit_v2(cgroup, enter_scope(&arena, cgroup->name, limits), limits, memory_events))
        return true;
    undo(cgroup);
    return fail(err,
                "cannot enforce --cpu or --memory here, as no cgroup can be made for it (%s); run "
                "in a systemd user session that delegates the cpu and memory controllers, or as "
                "root, or leave the limit out",
                errno == ENOENT ? "no such controller is delegated" : strerror(errno));
}

bool cgroup_join(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++)
        if (write(cgroup->members[i], "0", 1) < 0)
            return false;
    return true;
}

/* After the keeper has been killed, the fence takes a moment to follow. */
void cgroup_remove(const struct cgroup *cgroup)
{
    for (size_t i = 0; i < cgroup->count; i++)
        for (int tries = 0; unlinkat(cgroup->parents[i], cgroup->name, AT_REMOVEDIR) < 0 &&
                            errno == EBUSY && tries < WAIT_TRIES;
             tries++)
            poll(NULL, 0, WAIT_MS);
}

void cgroup_close(struct cgroup *cgroup)
{
    for (; cgroup->count; cgroup->count--) {
        fd_close(&cgroup->parents[cgroup->count - 1]);
        fd_close(&cgroup->members[cgroup->count - 1]);
    }
}

uint64_t cgroup_memory_kills(int memory_events)
{
    char bytes[512];
    ssize_t got = memory_events < 0 ? 0 : pread(memory_events, bytes, sizeof bytes, 0);
    uint64_t kills = 0;
    for (struct str rest = {bytes, got < 0 ? 0 : (size_t)got}, line; str_next(&rest, '\n', &line);)
        if (str_consume(&line, STR("oom_kill ")) && str_to_u64(line, UINT64_MAX, &kills))
            break;
    return kills;
}
