#include "supervisor/confine.h"

#include "base/capabilities.h"
#include "base/file.h"
#include "base/filter.h"
#include "base/landlock.h"
#include "base/mem.h"
#include "net/resolver.h"

#include <limits.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* clang-format off */
static const uint32_t plain_calls[] = {
    /* descriptors */
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_close, SYS_pipe2,
    SYS_splice, SYS_eventfd2, SYS_epoll_ctl, SYS_epoll_pwait, SYS_ppoll,
    SYS_timerfd_create, SYS_timerfd_settime,
    /* files */
    SYS_openat, SYS_lseek, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_getdents64,
    SYS_readlinkat, SYS_ftruncate, SYS_renameat, SYS_unlinkat,
    /* sockets */
    SYS_connect, SYS_accept4, SYS_shutdown, SYS_sendto, SYS_sendmsg, SYS_recvfrom, SYS_recvmsg,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
    /* memory and threads */
    SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_futex, SYS_sched_yield, SYS_exit,
    /* this process */
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_uname,
    SYS_getrandom, SYS_clock_gettime, SYS_gettimeofday, SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigreturn, SYS_restart_syscall, SYS_wait4, SYS_exit_group,
#ifdef SYS_open
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_rename, SYS_unlink, SYS_poll,
    SYS_epoll_wait,
#endif
};
/* clang-format on */

static const struct filter_rule narrowed_calls[] = {
    {SYS_socket, SECCOMP_RET_ALLOW, {ARG_IS(0, AF_INET)}},
    {SYS_socket, SECCOMP_RET_ALLOW, {ARG_IS(0, AF_INET6)}},
    {SYS_socket, SECCOMP_RET_ALLOW, {ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_ROUTE)}},
    {SYS_socketpair, SECCOMP_RET_ALLOW, {ARG_IS(0, AF_UNIX), ARG_MASKED_IS(1, 0xf, SOCK_STREAM)}},
    {SYS_clone, SECCOMP_RET_ALLOW, {ARG_HAS_ANY(0, CLONE_THREAD)}},
    {SYS_mmap, SECCOMP_RET_ALLOW, {ARG_MASKED_IS(2, PROT_EXEC, 0)}},
    {SYS_mprotect, SECCOMP_RET_ALLOW, {ARG_MASKED_IS(2, PROT_EXEC, 0)}},
    {SYS_ioctl, SECCOMP_RET_ALLOW, {ARG_IS(1, FIONREAD)}},
    {SYS_ioctl, SECCOMP_RET_ALLOW, {ARG_IS(1, TIOCOUTQ)}},
};

/* These files are replaced by renaming, which a right to the file alone would not survive. */
static bool allow_folder_of(int ruleset, const char *path, struct err *err)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return true;
    size_t slash = str_find_last(str_from(real), '/');
    if (slash)
        real[slash] = '\0';
    return landlock_allow(ruleset, real, LANDLOCK_READ, err);
}

static bool allow_trust_store(int ruleset, const struct trust *trust, struct err *err)
{
    if (trust->file && !landlock_allow(ruleset, trust->file, LANDLOCK_READ, err))
        return false;
    if (trust->extra && !landlock_allow(ruleset, trust->extra, LANDLOCK_READ, err))
        return false;
    char path[PATH_MAX];
    for (struct str rest = str_from(trust->directories), next; str_next(&rest, ':', &next);)
        if (str_to_cstr(next, path, sizeof path) &&
            !landlock_allow(ruleset, path, LANDLOCK_READ, err))
            return false;
    return true;
}

static bool restrict_files(int folder, const struct trust *trust, struct err *err)
{
    /* After /etc, the places that a trust store's links lead to. */
    static const char *const readable[] = {"/etc", "/usr/share", "/usr/local/share",
                                           "/var/lib/ca-certificates", "/nix/store"};
    AUTO_CLOSE int ruleset = landlock_create(err);
    if (ruleset < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(readable); i++)
        if (!landlock_allow(ruleset, readable[i], LANDLOCK_READ, err))
            return false;
    if (!allow_folder_of(ruleset, RESOLVER_CONF, err) ||
        !allow_folder_of(ruleset, RESOLVER_HOSTS, err) || !allow_trust_store(ruleset, trust, err))
        return false;
    return (landlock_allow_fd(ruleset, folder, LANDLOCK_WRITE) && landlock_enforce(ruleset)) ||
           fail_errno(err, "cannot apply Landlock to the supervisor");
}

static bool restrict_calls(struct err *err)
{
    AUTO_FREE struct filter *filter = NEW(struct filter);
    filter->allow_list = true;
    filter_add_calls(filter, plain_calls, ARRAY_LEN(plain_calls), SECCOMP_RET_ALLOW);
    filter_add(filter, narrowed_calls, ARRAY_LEN(narrowed_calls));
    filter_allow_fcntl(filter);
    if (!filter_compile(filter, filter->rules[filter->rule_count - 1].call))
        return fail(err, "the supervisor's system-call filter is too long");
    return filter_enforce(filter) || fail_errno(err, "cannot apply seccomp to the supervisor");
}

bool confine_supervisor(int folder, const struct trust *trust, struct err *err)
{
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno(err, "cannot protect the supervisor's memory");
    return restrict_files(folder, trust, err) &&
           (capabilities_drop() || fail_errno(err, "cannot drop capabilities")) &&
           restrict_calls(err);
}
