/* usage: older_kernel COMMAND...
 * Runs the command as if on Linux 6.2: Landlock reports ABI 3, pidfds are for whole processes, and
 * seccomp has no synchronous wake-up. A filter cannot return a positive value, and a process can
 * have only one seccomp listener, so the version comes from a tracer. -DABI=N gives another. */
#include "base/filter.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef ABI
#define ABI 3
#endif

static const struct filter_rule rules[] = {
    {SYS_landlock_create_ruleset, SECCOMP_RET_TRACE, {ARG_IS(2, LANDLOCK_CREATE_RULESET_VERSION)}},
    {SYS_pidfd_open, SECCOMP_RET_ERRNO | EINVAL, {ARG_HAS_ANY(1, O_EXCL)}},
    {SYS_ioctl, SECCOMP_RET_ERRNO | EINVAL, {ARG_IS(1, (uint32_t)SECCOMP_IOW(4, uint64_t))}},
};

static void run_filtered(char **command)
{
    static struct filter filter;
    filter_add(&filter, rules, sizeof rules / sizeof rules[0]);
    if (filter_compile(&filter, INT32_MAX) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
              &(struct sock_fprog){filter.length, filter.code}) == 0)
        execvp(command[0], command);
    perror(command[0]);
    _exit(127);
}

/* Skips the call and sets its result. */
static void answer_version(pid_t pid)
{
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all);
#ifdef __x86_64__
    registers.orig_rax = ~0ULL;
    registers.rax = ABI;
#else
    int none = -1;
    ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &(struct iovec){&none, sizeof none});
    registers.regs[0] = ABI;
#endif
    ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all);
}

static void resume(pid_t pid, int status)
{
    int event = status >> 16;
    if (event == PTRACE_EVENT_SECCOMP)
        answer_version(pid);
    if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP)
        ptrace(PTRACE_LISTEN, pid, 0L, 0L);
    else
        ptrace(PTRACE_CONT, pid, 0L, event ? 0L : (long)WSTOPSIG(status));
}

int main(int argc, char **argv)
{
    int traced[2];
    if (argc < 2 || pipe2(traced, O_CLOEXEC) < 0)
        return 2;
    pid_t command = fork();
    char byte = 0;
    if (command == 0 && read(traced[0], &byte, 1) == 1)
        run_filtered(argv + 1);

    long options = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                   PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL;
    if (command <= 0 || ptrace(PTRACE_SEIZE, command, 0L, options) < 0 ||
        write(traced[1], &byte, 1) != 1)
        return 2;
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status))
            resume(pid, status);
        else if (pid == command)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return 2;
}
