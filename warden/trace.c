#include "warden/trace.h"

#include "base/file.h"
#include "base/map.h"
#include "base/msg_setup.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SEEN_BYTES_MAX = 4 << 20, HERE = -1 };

enum use { USE_READS, USE_WRITES, USE_OPENS /* as the next argument says */, USE_MAKES_FOLDER };

/* A call with two paths has two rows. */
static const struct traced {
    int call;
    int folder, path; /* the numbers of those arguments */
    enum use use;
} traced[] = {
    {SYS_openat, 0, 1, USE_OPENS},         {SYS_newfstatat, 0, 1, USE_READS},
    {SYS_statx, 0, 1, USE_READS},          {SYS_faccessat, 0, 1, USE_READS},
    {SYS_faccessat2, 0, 1, USE_READS},     {SYS_execve, HERE, 0, USE_READS},
    {SYS_chdir, HERE, 0, USE_READS},       {SYS_truncate, HERE, 0, USE_WRITES},
    {SYS_mkdirat, 0, 1, USE_MAKES_FOLDER}, {SYS_unlinkat, 0, 1, USE_WRITES},
    {SYS_symlinkat, 1, 2, USE_WRITES},     {SYS_linkat, 2, 3, USE_WRITES},
    {SYS_renameat, 0, 1, USE_WRITES},      {SYS_renameat, 2, 3, USE_WRITES},
    {SYS_renameat2, 0, 1, USE_WRITES},     {SYS_renameat2, 2, 3, USE_WRITES},
#ifdef __x86_64__
    {SYS_open, HERE, 0, USE_OPENS},        {SYS_creat, HERE, 0, USE_WRITES},
    {SYS_stat, HERE, 0, USE_READS},        {SYS_lstat, HERE, 0, USE_READS},
    {SYS_access, HERE, 0, USE_READS},      {SYS_mkdir, HERE, 0, USE_MAKES_FOLDER},
    {SYS_rmdir, HERE, 0, USE_WRITES},      {SYS_unlink, HERE, 0, USE_WRITES},
    {SYS_symlink, HERE, 1, USE_WRITES},    {SYS_link, HERE, 1, USE_WRITES},
    {SYS_rename, HERE, 0, USE_WRITES},     {SYS_rename, HERE, 1, USE_WRITES},
#endif
};

void trace_add_rules(struct filter *filter)
{
    for (size_t i = 0; i < ARRAY_LEN(traced); i++) {
        struct filter_rule rule = {.call = (uint32_t)traced[i].call,
                                   .action = SECCOMP_RET_USER_NOTIF};
        filter_add(filter, &rule, 1);
    }
}

/* When its memory is full it starts again, which only repeats messages. */
static bool is_new(struct str key)
{
    static struct map seen;
    static struct arena keys;
    static size_t bytes;
    if (map_get(&seen, key))
        return false;
    if ((bytes += key.len) > SEEN_BYTES_MAX) {
        map_free(&seen);
        arena_free(&keys);
        seen = (struct map){0};
        bytes = key.len;
    }
    map_put(&seen, arena_str(&keys, key), &seen);
    return true;
}

/* Appends where one of the caller's links in /proc leads. */
static bool add_link(struct buf *out, const struct call *call, const char *name)
{
    char link[64], target[PATH_MAX];
    (void)snprintf(link, sizeof link, "/proc/%d/%s", call->thread, name);
    ssize_t length = readlink(link, target, sizeof target);
    if (length <= 0 || target[0] != '/')
        return false;
    buf_add(out, (struct str){target, (size_t)length});
    return true;
}

static bool add_path(struct buf *out, const struct call *call, const struct traced *row)
{
    char path[PATH_MAX], start[32] = "cwd";
    if (call_read_path(call, call->args[row->path], path) < 0 || !path[0])
        return false;
    if (row->folder != HERE && (int)call->args[row->folder] != AT_FDCWD)
        (void)snprintf(start, sizeof start, "fd/%d", (int)call->args[row->folder]);
    if (path[0] != '/' && !add_link(out, call, start))
        return false;
    buf_printf(out, "%s%s", path[0] == '/' ? "" : "/", path);
    return true;
}

static void tell(struct channel *supervisor, const struct call *call, const struct traced *row)
{
    bool write = row->use == USE_OPENS
                     ? call->args[row->path + 1] & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
                     : row->use != USE_READS;
    AUTO_BUF struct buf key = {0};
    AUTO_BUF struct buf program = {0};
    buf_add_char(&key, write ? 'w' : 'r');
    if (!add_path(&key, call, row))
        return;
    const char *path = buf_cstr(&key) + 1;
    if ((row->use == USE_MAKES_FOLDER && access(path, F_OK) == 0) || !is_new(buf_str(&key)))
        return;
    if (!add_link(&program, call, "exe"))
        buf_add(&program, STR("a program"));
    channel_send(supervisor, MSG_SETUP_TRACED, msg_traced_layout,
                 &(struct msg_traced){buf_cstr(&program), path, write});
}

bool trace_call(struct channel *supervisor, const struct call *call)
{
    bool ours = false;
    for (size_t i = 0; i < ARRAY_LEN(traced); i++) {
        if (traced[i].call != call->number)
            continue;
        ours = true;
        tell(supervisor, call, &traced[i]);
    }
    if (ours)
        call_continue(call);
    return ours;
}
