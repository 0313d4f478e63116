#include "drivers/vm/confine.h"

#include "base/file.h"
#include "base/filter.h"
#include "base/landlock.h"
#include "base/mem.h"
#include "drivers/vm/kvm.h"
#include "drivers/vm/vm.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define NO_SET_ID(n) ARG_MASKED_IS(n, S_ISUID | S_ISGID, 0)

enum {
    LAST_CALL = 451,      /* before fchmodat2 and setxattrat, which then give ENOSYS */
    LANDLOCK_RENAMES = 2, /* the first version that lets a file move between folders */
};

/* clang-format off */
static const uint32_t common_calls[] = {
    SYS_read, SYS_write, SYS_writev, SYS_close, SYS_fcntl, SYS_lseek, SYS_fstat, SYS_recvmsg,
    SYS_ppoll, SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_getrandom, SYS_clock_gettime,
    SYS_getpid, SYS_rt_sigprocmask, SYS_restart_syscall, SYS_exit_group,
#ifdef SYS_poll
    SYS_poll,
#endif
};

static const uint32_t bridge_calls[] = {
    SYS_pread64, SYS_pwrite64, SYS_pipe2, SYS_tee, SYS_epoll_ctl, SYS_epoll_pwait, SYS_socketpair,
    SYS_connect, SYS_accept4, SYS_shutdown, SYS_sendmsg, SYS_getsockname, SYS_setsockopt,
#ifdef SYS_epoll_wait
    SYS_epoll_wait,
#endif
};

static const uint32_t server_calls[] = {
    SYS_recvfrom, SYS_statx, SYS_fstatfs, SYS_getdents64, SYS_readlinkat, SYS_preadv, SYS_pwritev2,
    SYS_fsync, SYS_fdatasync, SYS_fallocate, SYS_truncate, SYS_ftruncate, SYS_fchownat,
    SYS_utimensat, SYS_mkdirat, SYS_symlinkat, SYS_linkat, SYS_unlinkat, SYS_renameat2,
};

/* What Landlock does not cover. */
static const uint32_t qemu_refusals[] = {
    SYS_socket, SYS_connect, SYS_ptrace, SYS_process_vm_writev, SYS_io_uring_setup, SYS_truncate,
    SYS_fchmod, SYS_fchmodat, SYS_fchown, SYS_fchownat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr,
    SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
#ifdef SYS_chmod
    SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat,
#endif
};
/* clang-format on */

static const struct filter_rule common_rules[] = {
    {SYS_mmap, SECCOMP_RET_ALLOW, {ARG_MASKED_IS(2, PROT_EXEC, 0)}},
    {SYS_mprotect, SECCOMP_RET_ALLOW, {ARG_MASKED_IS(2, PROT_EXEC, 0)}},
};

static const struct filter_rule bridge_rules[] = {
    {SYS_socket, SECCOMP_RET_ALLOW, {ARG_IS(0, AF_INET)}},
    {SYS_ioctl, SECCOMP_RET_ALLOW, {ARG_IS(1, FIONREAD)}},
    {SYS_fchmod, SECCOMP_RET_ALLOW, {ARG_IS(1, 0666)}},
};

static const struct filter_rule server_rules[] = {
    {SYS_openat, SECCOMP_RET_ALLOW, {NO_SET_ID(3)}},
    {SYS_mknodat, SECCOMP_RET_ALLOW, {NO_SET_ID(2)}},
    {SYS_fchmodat, SECCOMP_RET_ALLOW, {NO_SET_ID(2)}},
#ifdef SYS_open
    {SYS_open, SECCOMP_RET_ALLOW, {NO_SET_ID(2)}},
    {SYS_chmod, SECCOMP_RET_ALLOW, {NO_SET_ID(1)}},
#endif
};

static bool enforce(struct filter *filter, struct err *err)
{
    errno = E2BIG;
    return (filter_compile(filter, LAST_CALL) && filter_enforce(filter)) ||
           fail_errno(err, "cannot apply seccomp around the virtual machine");
}

static bool allow_only(const uint32_t *calls, size_t call_count, const struct filter_rule *rules,
                       size_t rule_count, struct err *err)
{
    AUTO_FREE struct filter *filter = NEW(struct filter);
    filter->allow_list = true;
    filter_add_calls(filter, common_calls, ARRAY_LEN(common_calls), SECCOMP_RET_ALLOW);
    filter_add_calls(filter, calls, call_count, SECCOMP_RET_ALLOW);
    filter_add(filter, common_rules, ARRAY_LEN(common_rules));
    filter_add(filter, rules, rule_count);
    return enforce(filter, err);
}

static bool reach_only(const char *const *readable, const char *writable, struct err *err)
{
    AUTO_CLOSE int ruleset = landlock_create(err);
    if (ruleset < 0 || !landlock_allow(ruleset, writable, LANDLOCK_WRITE, err))
        return false;
    for (; *readable; readable++)
        if (!landlock_allow(ruleset, *readable, LANDLOCK_READ, err))
            return false;
    return landlock_enforce(ruleset) ||
           fail_errno(err, "cannot apply Landlock around the virtual machine");
}

bool confine_bridge(struct err *err)
{
    return allow_only(bridge_calls, ARRAY_LEN(bridge_calls), bridge_rules, ARRAY_LEN(bridge_rules),
                      err);
}

bool confine_file_server(struct err *err)
{
    return (landlock_abi() < LANDLOCK_RENAMES ||
            reach_only((const char *const[]){NULL}, VM_TREE, err)) &&
           allow_only(server_calls, ARRAY_LEN(server_calls), server_rules, ARRAY_LEN(server_rules),
                      err);
}

bool confine_qemu(struct err *err)
{
    static const char *const own[] = {"/usr", "/lib", "/lib64", "/etc", "/proc", NULL};
    AUTO_FREE struct filter *filter = NEW(struct filter);
    filter_add_calls(filter, qemu_refusals, ARRAY_LEN(qemu_refusals), SECCOMP_RET_ERRNO | EPERM);
    return reach_only(own, KVM_DEVICE, err) && enforce(filter, err);
}
