#include "warden/call.h"

#include "base/file.h"
#include "base/mem.h"
#include "warden/proc.h"
#include "warden/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* From Linux 6.6 and 6.9. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1
#endif
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

struct notifier {
    struct loop *loop;
    struct watch watch;
    int fd;
    size_t users; /* the job, and each unanswered call */
    call_handler *handler;
    void *owner;
};

/* C libraries disagree on the type of ioctl()'s request. */
static int control(const struct notifier *notifier, unsigned long request, const void *argument)
{
    long result = syscall(SYS_ioctl, notifier->fd, request, argument);
    return result < 0 ? -errno : (int)result;
}

static int control_uninterrupted(const struct notifier *notifier, unsigned long request,
                                 const void *argument)
{
    int result = -EINTR;
    while (result == -EINTR)
        result = control(notifier, request, argument);
    return result;
}

static void notifier_release(struct notifier *notifier)
{
    if (--notifier->users > 0)
        return;
    close(notifier->fd);
    free(notifier);
}

static void notifier_ready(struct watch *watch, uint32_t events)
{
    struct notifier *notifier = CONTAINER_OF(watch, struct notifier, watch);
    if (events & EPOLLHUP) {
        loop_unwatch(notifier->loop, watch);
        notifier_release(notifier);
        return;
    }

    WATCHDOG_SCOPE;
    struct seccomp_notif notification = {0};
    if (control(notifier, SECCOMP_IOCTL_NOTIF_RECV, &notification) < 0)
        return;
    struct call call = {.notifier = notifier,
                        .id = notification.id,
                        .thread = (pid_t)notification.pid,
                        .number = notification.data.nr};
    memcpy(call.args, notification.data.args, sizeof call.args);
    notifier->users++;
    notifier->handler(notifier->owner, &call);
}

void calls_serve(struct loop *loop, int fd, call_handler *handler, void *owner)
{
    struct notifier *notifier = NEW(struct notifier);
    *notifier = (struct notifier){loop, {.ready = notifier_ready}, fd, 1, handler, owner};
    /* Switches straight between caller and warden, where the kernel can. */
    syscall(SYS_ioctl, fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    /* Closing it would let the job install a listener of its own, and answer for itself. */
    if (!loop_watch(loop, &notifier->watch, fd, EPOLLIN))
        abort();
}

static void respond(const struct call *call, struct seccomp_notif_resp response)
{
    response.id = call->id;
    control_uninterrupted(call->notifier, SECCOMP_IOCTL_NOTIF_SEND, &response);
    notifier_release(call->notifier);
}

void call_answer(const struct call *call, long result)
{
    respond(call, (struct seccomp_notif_resp){.val = result < 0 ? 0 : result,
                                              .error = result < 0 ? (int32_t)result : 0});
}

void call_continue(const struct call *call)
{
    respond(call, (struct seccomp_notif_resp){.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

bool call_is_waiting(const struct call *call)
{
    return control_uninterrupted(call->notifier, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

/* Stops at the first page that cannot be read. */
static ssize_t read_some(const struct call *call, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size};
    struct iovec there = {(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
    ssize_t got = process_vm_readv(call->thread, &here, 1, &there, 1, 0);
    return got < 0 ? -errno : got;
}

int call_read(const struct call *call, uint64_t address, void *bytes, size_t size)
{
    ssize_t got = read_some(call, address, bytes, size);
    if (got < 0)
        return (int)got;
    return (size_t)got == size ? 0 : -EFAULT;
}

int call_read_path(const struct call *call, uint64_t address, char path[PATH_MAX])
{
    ssize_t got = read_some(call, address, path, PATH_MAX);
    if (got < 0)
        return (int)got;
    if (memchr(path, '\0', (size_t)got))
        return 0;
    return got == PATH_MAX ? -ENAMETOOLONG : -EFAULT;
}

int call_write(const struct call *call, uint64_t address, const void *bytes, size_t size)
{
    /* Unlike a pid, this descriptor stays with one program image, even across an exec. */
    AUTO_CLOSE int memory = proc_open(call->thread, "mem", O_WRONLY);
    if (memory < 0)
        return -errno;
    if (!call_is_waiting(call))
        return -ESRCH;
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size ? 0 : -EFAULT;
}

/* The workload cannot change its root or mounts, so only its folder and its "self" differ. */
int call_open(const struct call *call, int folder, const char *path, int flags)
{
    char own_folder[32];
    (void)snprintf(own_folder, sizeof own_folder, "fd/%d", folder);
    struct str rest = str_from(path);
    const char *start = folder == AT_FDCWD ? "cwd" : own_folder;
    if (str_consume(&rest, STR("/proc/self/")) || str_consume(&rest, STR("/proc/thread-self/")))
        start = "";
    else if (str_consume(&rest, STR("/dev/fd/")))
        start = "fd";
    else if (path[0] == '/')
        start = "";

    AUTO_CLOSE int base = proc_open(call->thread, start, O_PATH);
    if (base < 0)
        return errno == ENOENT ? -EBADF : -errno;
    if (!call_is_waiting(call))
        return -ESRCH;
    int fd = rest.len == 0 ? fd_take(&base) : openat(base, rest.ptr, O_PATH | O_CLOEXEC | flags);
    return fd < 0 ? -errno : fd;
}

static int open_pidfd(pid_t thread)
{
    int fd = (int)syscall(SYS_pidfd_open, thread, PIDFD_THREAD);
    if (fd >= 0 || errno != EINVAL)
        return fd;
    /* An older kernel has them for whole processes only. */
    fd = (int)syscall(SYS_pidfd_open, thread, 0);
    if (fd >= 0)
        return fd;
    AUTO_CLOSE int folder = proc_open(thread, "", O_PATH);
    return (int)syscall(SYS_pidfd_open, proc_number(folder, "status", "Tgid", 10), 0);
}

int call_take_fd(const struct call *call)
{
    AUTO_CLOSE int process = open_pidfd(call->thread);
    if (process < 0)
        return -errno;
    if (!call_is_waiting(call))
        return -ESRCH;
    int fd = (int)syscall(SYS_pidfd_getfd, process, (int)call->args[0], 0);
    return fd < 0 ? -errno : fd;
}

int call_give_fd(const struct call *call, int fd, int place, bool close_on_exec)
{
    struct seccomp_notif_addfd gift = {.id = call->id,
                                       .flags = place < 0 ? 0 : (uint32_t)SECCOMP_ADDFD_FLAG_SETFD,
                                       .srcfd = (uint32_t)fd,
                                       .newfd = place < 0 ? 0 : (uint32_t)place,
                                       .newfd_flags = close_on_exec ? O_CLOEXEC : 0};
    /* This waits only for the caller to be scheduled. */
    return control_uninterrupted(call->notifier, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
}
