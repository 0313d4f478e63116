#include "drivers/engine/entry.h"

#include "base/capabilities.h"
#include "base/file.h"
#include "base/msg_process.h"
#include "drivers/fence/tree.h"
#include "drivers/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { ATTENDANT_WAIT_MS = 120000, PAUSE_MS = 20 };

static int open_cgroups(void)
{
    int fd = open("/sys/fs/cgroup", O_PATH | O_CLOEXEC);
    return fd < 0 ? open("/proc", O_PATH | O_CLOEXEC) : fd;
}

static bool introduce(int attendant, struct err *err)
{
    if (getpid() != 1)
        return fail(err, "the container has no PID namespace of its own; change the engine's "
                         "defaults");
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) < 0)
        return identity_explain_refusal(strerror(errno), err);
    const int fds[ENTRY_FD_COUNT] = {
        [ENTRY_PROCESS] = (int)syscall(SYS_pidfd_open, 1, 0),
        [ENTRY_USERS] = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC),
        [ENTRY_MOUNTS] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC),
        [ENTRY_NETWORK] = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
        [ENTRY_CGROUPS] = open_cgroups(),
        [ENTRY_ENVIRONMENT] = open("/proc/self/environ", O_RDONLY | O_CLOEXEC),
    };
    return handover_send(attendant, STR("."), fds, ARRAY_LEN(fds)) ||
           fail_errno(err, "the container cannot hand over its namespaces");
}

static bool become_warden(int attendant, uid_t uid, gid_t gid, struct err *err)
{
    uint32_t shown[2];
    int fds[ENTRY_START_FD_COUNT];
    if (!handover_receive(attendant, shown, sizeof shown, fds, ARRAY_LEN(fds), err))
        return false;
    /* The socket had the lowest number, so the channel is not at its place yet. */
    if (dup2(fds[ENTRY_COMPLAINTS], STDERR_FILENO) >= 0 &&
        dup2(fds[ENTRY_CHANNEL], WARDEN_CHANNEL_FD) >= 0 && chdir("/") == 0 &&
        identity_map(&(struct identity){.uid = shown[0], .gid = shown[1]}, uid, gid) &&
        capabilities_keep_only(CAP_NET_BIND_SERVICE))
        execve(TREE_WARDEN, (char *[]){TREE_WARDEN, "warden", NULL}, (char *[]){NULL});
    return fail_errno(err, "cannot start the warden in the container");
}

/* In a pod the attendant is another container, which starts at the same time. */
static bool find_attendant(int attendant, const struct sockaddr_un *address)
{
    uint64_t end = clock_monotonic_ms() + (getpid() == 1 ? ATTENDANT_WAIT_MS : 0);
    while (connect(attendant, (const struct sockaddr *)address, sizeof *address) < 0) {
        if (clock_monotonic_ms() >= end)
            return false;
        poll(NULL, 0, PAUSE_MS);
    }
    return true;
}

int entry_main(const char *socket_path)
{
    struct err err;
    uid_t uid = geteuid();
    gid_t gid = getegid();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int attendant = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!str_to_cstr(str_from(socket_path), address.sun_path, sizeof address.sun_path) ||
        !find_attendant(attendant, &address))
        err_set(&err, "this command is internal; use 'ultari run --driver'");
    else if (!introduce(attendant, &err))
        handover_refuse(attendant, &err);
    else
        (void)become_warden(attendant, uid, gid, &err);
    report("%s", err.text);
    return EXIT_FAILURE;
}
