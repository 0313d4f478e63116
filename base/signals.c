#include "base/signals.h"

#include "base/file.h"

#include <sys/syscall.h>
#include <unistd.h>

int signals_open(const sigset_t *set)
{
    pthread_sigmask(SIG_BLOCK, set, NULL);
    return signalfd(-1, set, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool signals_watch(struct loop *loop, struct watch *watch, const sigset_t *set, struct err *err)
{
    int fd = signals_open(set);
    if (fd >= 0 && loop_watch(loop, watch, fd, EPOLLIN))
        return true;
    fd_close(&fd);
    return fail_errno(err, "cannot watch for signals");
}

bool signals_next(int fd, struct signalfd_siginfo *info)
{
    return read(fd, info, sizeof *info) == sizeof *info;
}

sigset_t signals_only(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

bool signals_ignored(int signal)
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* By system call, as libc hides the signals that it reserves. */
void signals_reset(void)
{
    static const uint64_t zeros[4];
    for (int signal = 1; signal < NSIG; signal++)
        syscall(SYS_rt_sigaction, signal, zeros, NULL, sizeof *zeros);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, sizeof *zeros);
}
