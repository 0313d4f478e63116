#include "drivers/vm/confine.h"

#include "base/file.h"
#include "base/landlock.h"
#include "drivers/carrier/confine.h"
#include "drivers/vm/kvm.h"
#include "drivers/vm/vm.h"

#include <linux/seccomp.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define NO_SET_ID(n) ARG_MASKED_IS(n, S_ISUID | S_ISGID, 0)

enum { LANDLOCK_RENAMES = 2 }; /* the first version that lets a file move between folders */

/* clang-format off */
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

static const struct filter_rule server_rules[] = {
    {SYS_openat, SECCOMP_RET_ALLOW, {NO_SET_ID(3)}},
    {SYS_mknodat, SECCOMP_RET_ALLOW, {NO_SET_ID(2)}},
    {SYS_fchmodat, SECCOMP_RET_ALLOW, {NO_SET_ID(2)}},
#ifdef SYS_open
    {SYS_open, SECCOMP_RET_ALLOW, {NO_SET_ID(2)}},
    {SYS_chmod, SECCOMP_RET_ALLOW, {NO_SET_ID(1)}},
#endif
};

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

bool confine_file_server(struct err *err)
{
    return (landlock_abi() < LANDLOCK_RENAMES ||
            reach_only((const char *const[]){NULL}, VM_TREE, err)) &&
           confine_to_calls(server_calls, ARRAY_LEN(server_calls), server_rules,
                            ARRAY_LEN(server_rules), err);
}

bool confine_qemu(struct err *err)
{
    static const char *const own[] = {"/usr", "/lib", "/lib64", "/etc", "/proc", NULL};
    return reach_only(own, KVM_DEVICE, err) &&
           confine_from_calls(qemu_refusals, ARRAY_LEN(qemu_refusals), err);
}
