#include "warden/floor.h"

#include "warden/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW SECCOMP_RET_ALLOW
#define NOTIFY SECCOMP_RET_USER_NOTIF
#define FAIL(code) (SECCOMP_RET_ERRNO | (code))
#define RULE(name, verdict, ...) \
    { \
        .call = SYS_##name, .action = (verdict), .tests = { __VA_ARGS__ } \
    }
#define FORBID(name) RULE(name, FAIL(EPERM))
#define HIDE(name) RULE(name, FAIL(ENOSYS))
#define ADD(filter, rules) filter_add(filter, rules, sizeof(rules) / sizeof((rules)[0]))

/* Newer than the C library's headers; these numbers are the same on every architecture. */
#ifndef SYS_memfd_secret
#define SYS_memfd_secret 447
#endif
#ifndef SYS_quotactl_fd
#define SYS_quotactl_fd 443
#endif
#ifndef SYS_open_tree_attr
#define SYS_open_tree_attr 467
#endif

/* file_setattr. A later call may open a door that this file does not know, so it is hidden. */
enum { LAST_REVIEWED_CALL = 469 };

#define NAMESPACES \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)
#define SET_ID(n) ARG_HAS_ANY(n, S_ISUID | S_ISGID)
#define CREATES(n) ARG_HAS_ANY(n, O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define SOCKET_TYPE(type) ARG_MASKED_IS(1, 0xf, type)

static const struct filter_rule kernel_rules[] = {
    FORBID(ptrace),
    FORBID(process_vm_readv),
    FORBID(process_vm_writev),
    FORBID(process_madvise),
    FORBID(pidfd_getfd),

    FORBID(mount),
    FORBID(umount2),
    FORBID(pivot_root),
    FORBID(chroot),
    FORBID(open_tree),
    FORBID(open_tree_attr),
    FORBID(move_mount),
    FORBID(fsopen),
    FORBID(fsconfig),
    FORBID(fsmount),
    FORBID(fspick),
    FORBID(mount_setattr),
    FORBID(open_by_handle_at),

    /* The warden refuses these, so that it can log advice. */
    RULE(unshare, NOTIFY, ARG_HAS_ANY(0, NAMESPACES | CLONE_NEWTIME)),
    RULE(clone, NOTIFY, ARG_HAS_ANY(0, NAMESPACES)),
    FORBID(setns),

    FORBID(bpf),
    FORBID(perf_event_open),
    FORBID(userfaultfd),
    FORBID(fanotify_init),
    FORBID(add_key),
    FORBID(request_key),
    FORBID(keyctl),
    FORBID(syslog),
    FORBID(quotactl),
    FORBID(quotactl_fd),
    FORBID(init_module),
    FORBID(finit_module),
    FORBID(delete_module),
    FORBID(kexec_load),
    FORBID(kexec_file_load),
#ifdef __x86_64__
    FORBID(modify_ldt),
    FORBID(iopl),
    FORBID(ioperm),
    HIDE(uselib),
#endif

    /* Programs probe for these and fall back. clone3 and openat2 keep their flags and modes in
     * memory, where a filter cannot see them. */
    HIDE(memfd_create),
    HIDE(memfd_secret),
    HIDE(io_uring_setup),
    HIDE(io_uring_enter),
    HIDE(io_uring_register),
    HIDE(clone3),
    HIDE(openat2),

    RULE(ioctl, FAIL(EPERM), ARG_IS(1, TIOCSTI)),
    RULE(ioctl, FAIL(EPERM), ARG_IS(1, TIOCLINUX)),
    /* A new subvolume repeats inode numbers, by which unix_census.c knows the fence's sockets. */
    RULE(ioctl, FAIL(EPERM), ARG_IS(1, BTRFS_IOC_SUBVOL_CREATE)),
    RULE(ioctl, FAIL(EPERM), ARG_IS(1, BTRFS_IOC_SUBVOL_CREATE_V2)),
    RULE(ioctl, FAIL(EPERM), ARG_IS(1, BTRFS_IOC_SNAP_CREATE)),
    RULE(ioctl, FAIL(EPERM), ARG_IS(1, BTRFS_IOC_SNAP_CREATE_V2)),
    RULE(prctl, FAIL(EPERM), ARG_IS(0, PR_SET_MM)),
    /* Feigned success: the warden could not name a caller that is not dumpable. */
    RULE(prctl, FAIL(0), ARG_IS(0, PR_SET_DUMPABLE), ARG_IS(1, 0)),
};

/* A set-id file left in a shared folder would lend its owner, who may be root, to the host's other
 * users. mkdir() ignores these bits, and the warden lets chmod() set them on folders. */
static const struct filter_rule mode_rules[] = {
    RULE(fchmod, NOTIFY, SET_ID(1)),
    RULE(fchmodat, NOTIFY, SET_ID(2)),
    RULE(fchmodat2, NOTIFY, SET_ID(2)),
    RULE(mknodat, FAIL(EPERM), SET_ID(2)),
    RULE(openat, FAIL(EPERM), CREATES(2), SET_ID(3)),
#ifdef __x86_64__
    RULE(chmod, NOTIFY, SET_ID(1)),
    RULE(mknod, FAIL(EPERM), SET_ID(1)),
    RULE(creat, FAIL(EPERM), SET_ID(1)),
    RULE(open, FAIL(EPERM), CREATES(1), SET_ID(2)),
#endif
};

/* The kernel takes SOCK_RAW for SOCK_DGRAM in this family. */
static const struct filter_rule unix_datagram_rules[] = {
    RULE(socket, NOTIFY, ARG_IS(0, AF_UNIX), SOCKET_TYPE(SOCK_DGRAM)),
    RULE(socket, NOTIFY, ARG_IS(0, AF_UNIX), SOCKET_TYPE(SOCK_RAW)),
    RULE(socketpair, NOTIFY, ARG_IS(0, AF_UNIX), SOCKET_TYPE(SOCK_DGRAM)),
    RULE(socketpair, NOTIFY, ARG_IS(0, AF_UNIX), SOCKET_TYPE(SOCK_RAW)),
};

static const struct filter_rule socket_rules[] = {
    RULE(socket, ALLOW, ARG_IS(0, AF_UNIX)),
    RULE(socket, ALLOW, ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_ROUTE)),
    RULE(socket, FAIL(EPROTONOSUPPORT), ARG_IS(0, AF_NETLINK)),
    RULE(socket, FAIL(EAFNOSUPPORT), ARG_IS_NOT(0, AF_INET), ARG_IS_NOT(0, AF_INET6)),
    RULE(socket, ALLOW, SOCKET_TYPE(SOCK_STREAM), ARG_IS(2, 0)),
    RULE(socket, ALLOW, SOCKET_TYPE(SOCK_STREAM), ARG_IS(2, IPPROTO_TCP)),
    RULE(socket, ALLOW, SOCKET_TYPE(SOCK_DGRAM), ARG_IS(2, 0)),
    RULE(socket, ALLOW, SOCKET_TYPE(SOCK_DGRAM), ARG_IS(2, IPPROTO_UDP)),
    RULE(socket, FAIL(EPROTONOSUPPORT)),
    RULE(socketpair, FAIL(EAFNOSUPPORT), ARG_IS_NOT(0, AF_UNIX)),

    RULE(connect, NOTIFY),
    RULE(getpeername, NOTIFY),
    /* Fast Open connects without connect(). This is the kernel's own answer when it is off. */
    RULE(sendto, FAIL(EOPNOTSUPP), ARG_HAS_ANY(3, MSG_FASTOPEN)),
    RULE(sendmsg, FAIL(EOPNOTSUPP), ARG_HAS_ANY(2, MSG_FASTOPEN)),
    RULE(sendmmsg, FAIL(EOPNOTSUPP), ARG_HAS_ANY(3, MSG_FASTOPEN)),
    RULE(sendto, NOTIFY, ARG_IS_NOT(5, 0)),
};

static void shield_warden(struct filter *filter, uint32_t pid)
{
    const struct filter_rule rules[] = {
        RULE(kill, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(tkill, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(tgkill, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(rt_sigqueueinfo, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(rt_tgsigqueueinfo, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(pidfd_open, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(prlimit64, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(sched_setaffinity, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(sched_setattr, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(sched_setparam, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(sched_setscheduler, FAIL(EPERM), ARG_IS(0, pid)),
        RULE(setpriority, FAIL(EPERM), ARG_IS(1, pid)),
        RULE(setpriority, FAIL(EPERM), ARG_IS(0, PRIO_USER)),
        RULE(ioprio_set, FAIL(EPERM), ARG_IS(1, pid)),
        RULE(ioprio_set, FAIL(EPERM), ARG_IS(0, IOPRIO_WHO_USER)),
    };
    ADD(filter, rules);
}

bool floor_build(struct filter *filter, pid_t warden, bool mediate_unix)
{
    ADD(filter, kernel_rules);
    ADD(filter, mode_rules);
    if (mediate_unix)
        ADD(filter, unix_datagram_rules);
    ADD(filter, socket_rules);
    shield_warden(filter, (uint32_t)warden);
    return filter_compile(filter, LAST_REVIEWED_CALL);
}

/* A mediated call can fail with EINTR, which kill() otherwise never does, so the calls by which a
 * job signals its own children, who have higher pids, are left alone. */
bool floor_let_signal(struct filter *filter, pid_t highest)
{
    const struct filter_rule rules[] = {
        RULE(kill, NOTIFY, ARG_IS_NOT(0, 0), ARG_BELOW(0, (uint32_t)highest + 1)),
        RULE(kill, NOTIFY, ARG_AT_LEAST(0, (uint32_t)-highest)),
        RULE(pidfd_send_signal, NOTIFY),
    };
    ADD(filter, rules);
    filter->length = 0;
    return filter_compile(filter, LAST_REVIEWED_CALL);
}

bool floor_trace_files(struct filter *filter)
{
    trace_add_rules(filter);
    filter->length = 0;
    return filter_compile(filter, LAST_REVIEWED_CALL);
}

int floor_install(const struct filter *filter)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    /* Without WAIT_KILLABLE_RECV, a fast timer would restart a mediated call for ever. */
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    struct sock_fprog program = {filter->length, (struct sock_filter *)filter->code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}
