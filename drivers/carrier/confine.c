#include "drivers/carrier/confine.h"

#include "base/mem.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { LAST_CALL = 451 }; /* before fchmodat2 and setxattrat, which then give ENOSYS */

/* clang-format off */
static const uint32_t common_calls[] = {
    SYS_read, SYS_write, SYS_writev, SYS_close, SYS_lseek, SYS_fstat, SYS_recvmsg,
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

static bool enforce(struct filter *filter, struct err *err)
{
    errno = E2BIG;
    return (filter_compile(filter, LAST_CALL) && filter_enforce(filter)) ||
           fail_errno(err, "cannot apply seccomp around the sandbox");
}

bool confine_to_calls(const uint32_t *calls, size_t call_count, const struct filter_rule *rules,
                      size_t rule_count, struct err *err)
{
    AUTO_FREE struct filter *filter = NEW(struct filter);
    filter->allow_list = true;
    filter_add_calls(filter, common_calls, ARRAY_LEN(common_calls), SECCOMP_RET_ALLOW);
    filter_add_calls(filter, calls, call_count, SECCOMP_RET_ALLOW);
    filter_add(filter, common_rules, ARRAY_LEN(common_rules));
    filter_allow_fcntl(filter);
    filter_add(filter, rules, rule_count);
    return enforce(filter, err);
}

bool confine_from_calls(const uint32_t *calls, size_t count, struct err *err)
{
    AUTO_FREE struct filter *filter = NEW(struct filter);
    filter_add_calls(filter, calls, count, SECCOMP_RET_ERRNO | EPERM);
    return enforce(filter, err);
}

bool confine_bridge(struct err *err)
{
    return confine_to_calls(bridge_calls, ARRAY_LEN(bridge_calls), bridge_rules,
                            ARRAY_LEN(bridge_rules), err);
}
