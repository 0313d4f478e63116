#include "warden/unix_guard.h"

#include "base/file.h"
#include "base/landlock.h"
#include "warden/unix_census.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef LANDLOCK_ACCESS_FS_RESOLVE_UNIX
#define LANDLOCK_ACCESS_FS_RESOLVE_UNIX (1ULL << 16)
#endif
enum { RESOLVE_UNIX_ABI = 9, SCOPE_ABSTRACT_SOCKETS = 1 << 0 };

static bool allow(int ruleset, int fd, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static bool restrict_warden(const struct unix_guard *guard)
{
    /* Any layer forbids renames across folders unless it allows them. A socket that the host has
     * passed in looks abstract names up in the host's network. */
    struct landlock_handled handled = {
        .files = LANDLOCK_ACCESS_FS_RESOLVE_UNIX | LANDLOCK_ACCESS_FS_REFER,
        .scopes = SCOPE_ABSTRACT_SOCKETS,
    };
    AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    bool ok = ruleset >= 0 && allow(ruleset, root, LANDLOCK_ACCESS_FS_REFER);
    for (size_t i = 0; ok && i < guard->granted_count; i++)
        ok = allow(ruleset, guard->granted[i].fd, LANDLOCK_ACCESS_FS_RESOLVE_UNIX);
    return ok && landlock_enforce(ruleset);
}

bool unix_guard_start(struct unix_guard *guard, const struct msg_setup *setup, struct err *err)
{
    const char *const *paths = setup->sockets;
    size_t count = cstr_list_count(paths);
    guard->granted = mem_alloc(count, sizeof *guard->granted);
    for (size_t i = 0; i < count; i++) {
        AUTO_CLOSE int fd = open(paths[i], O_PATH | O_CLOEXEC);
        struct stat file;
        if (fd >= 0 && fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode))
            guard->granted[guard->granted_count++] =
                (struct cleared_socket){fd_take(&fd), file.st_dev, file.st_ino};
    }
    bool has_right = landlock_abi() >= RESOLVE_UNIX_ABI;
    guard->by_kernel = has_right || setup->own_kernel;
    if (has_right && !restrict_warden(guard))
        return fail_errno(err, "cannot close the host's Unix sockets with Landlock");
    return true;
}

static bool is_among(const struct stat *file, const struct cleared_socket *sockets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (sockets[i].device == file->st_dev && sockets[i].inode == file->st_ino)
            return true;
    return false;
}

/* 1, 0, or -errno. */
static int is_cleared(struct unix_guard *guard, int fd, const struct stat *file)
{
    if (is_among(file, guard->granted, guard->granted_count) ||
        is_among(file, guard->recent, size_min(guard->found_count, UNIX_GUARD_RECENT)))
        return 1;
    int inside = unix_census_has(fd, file);
    int held = inside > 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (held >= 0) {
        struct cleared_socket *slot = &guard->recent[guard->found_count % UNIX_GUARD_RECENT];
        if (guard->found_count++ >= UNIX_GUARD_RECENT)
            fd_close(&slot->fd);
        *slot = (struct cleared_socket){held, file->st_dev, file->st_ino};
    }
    return inside;
}

/* Servers tell a stale socket file from a live one by ECONNREFUSED, so the difference must show.
 * Connecting a datagram socket finds it out without a word to whoever listens. */
static bool is_stale(const struct socket_name *name)
{
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(probe, &name->any, name->length) < 0 && errno == ECONNREFUSED;
}

int unix_guard_pin(struct unix_guard *guard, struct errand *errand)
{
    struct socket_name *name = &errand->name;
    const size_t path_offset = offsetof(struct sockaddr_un, sun_path);
    if (name->length <= path_offset || name->length > sizeof name->un ||
        name->any.sa_family != AF_UNIX)
        return -EINVAL;
    if (name->un.sun_path[0] == '\0')
        return 0;
    char path[sizeof name->un.sun_path + 1] = {0};
    memcpy(path, name->un.sun_path, name->length - path_offset);

    struct stat file;
    errand->pinned = call_open(&errand->call, AT_FDCWD, path, 0);
    if (errand->pinned < 0)
        return errand->pinned;
    if (fstat(errand->pinned, &file) < 0)
        return -errno;
    if (!S_ISSOCK(file.st_mode))
        return -ECONNREFUSED;
    int length =
        snprintf(name->un.sun_path, sizeof name->un.sun_path, "%s", fd_name(errand->pinned).text);
    name->length = (socklen_t)(path_offset + (size_t)length);

    int cleared = is_cleared(guard, errand->pinned, &file);
    if (cleared != 0)
        return cleared > 0 ? 0 : cleared;
    if (is_stale(name))
        return -ECONNREFUSED;
    /* A census of many sockets comes in parts, and can miss one while others close. */
    if (is_cleared(guard, errand->pinned, &file) > 0)
        return 0;
    notice_send(guard->notices, NOTICE_UNIX_SOCKET, &errand->call,
                (struct msg_target){.host = str_from(path)});
    return -EACCES;
}
