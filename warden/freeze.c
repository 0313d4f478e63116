#include "warden/freeze.h"

#include "base/file.h"
#include "base/signals.h"
#include "warden/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

/* A thread that is just ending, or a command that is just starting, cannot be traced either. So a
 * refusal counts only if it lasts. */
enum { PERIOD_MS = 100, MAX_REFUSED_PASSES = 30, SLOW_PERIODS = 20 };
enum { STATUS_MAX = 1 << 20 };

/* One look at every thread. */
struct pass {
    long own_filters;
    bool caught; /* a thread that had been free */
    bool moving; /* one has not stopped yet, and may be inside a fork */
    int error;
};

struct thread {
    char state; /* 0 if it is gone */
    long parent, tracer, filters;
};

static void note_error(struct pass *pass)
{
    if (errno != ENOENT && errno != ESRCH)
        pass->error = errno;
}

/* The kernel escapes newlines in a thread's name, so the name cannot forge a key. */
static const char *field(struct pass *pass, const char *status, const char *key)
{
    const char *found = strstr(status, key);
    if (!found)
        pass->error = ENODATA;
    return found ? found + strlen(key) : "";
}

static struct thread look_at(struct pass *pass, pid_t id)
{
    AUTO_BUF struct buf text = {0};
    AUTO_CLOSE int fd = proc_open(id, "status", O_RDONLY);
    if (fd < 0 || !fd_read_all(fd, STATUS_MAX, &text)) {
        note_error(pass);
        return (struct thread){0};
    }
    const char *status = buf_cstr(&text);
    return (struct thread){
        .state = *field(pass, status, "\nState:\t"),
        .parent = strtol(field(pass, status, "\nPPid:"), NULL, 10),
        .tracer = strtol(field(pass, status, "\nTracerPid:"), NULL, 10),
        .filters = strtol(field(pass, status, "\nSeccomp_filters:"), NULL, 10),
    };
}

static void each_thread(struct pass *pass, void (*visit)(struct pass *pass, pid_t id))
{
    DIR *processes = opendir("/proc");
    if (!processes) {
        pass->error = errno;
        return;
    }
    for (pid_t process; (process = proc_next(processes));) {
        char folder[32];
        (void)snprintf(folder, sizeof folder, "/proc/%d/task", process);
        DIR *threads = opendir(folder);
        if (!threads) {
            note_error(pass);
            continue;
        }
        for (pid_t id; (id = proc_next(threads));)
            visit(pass, id);
        closedir(threads);
    }
    closedir(processes);
}

/* Holding */

static void hold(struct pass *pass, pid_t id)
{
    struct thread thread = look_at(pass, id);
    if (!thread.state || thread.state == 'Z' || thread.state == 'X')
        return;
    if (thread.filters <= pass->own_filters) {
        pass->moving |= thread.parent > 1; /* a monitor's child, on its way to the floor */
    } else if (thread.tracer == 1) {
        pass->moving |= thread.state != 't';
    } else if (ptrace(PTRACE_SEIZE, id, 0L, (long)PTRACE_O_EXITKILL) == 0) {
        ptrace(PTRACE_INTERRUPT, id, 0L, 0L);
        pass->caught = true;
    } else {
        note_error(pass);
        pass->moving = true;
    }
}

static void reap_quietly(UNUSED int signal)
{
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
        continue;
    errno = saved;
}

/* Seizing a thread waits for its execve, which waits until we have reaped the other threads of that
 * process. So meanwhile a handler reaps.
 *
 * A process that forks and exits in a loop is gone before a listing gets to it, but it is always
 * the newest; and a pass during which no id was given out has missed nobody. */
static struct pass hold_all(struct freeze *freeze)
{
    struct pass pass = {0};
    pass.own_filters = look_at(&pass, 1).filters;
    sigset_t child = signals_only(SIGCHLD);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap_quietly, .sa_flags = SA_RESTART},
              NULL);
    pthread_sigmask(SIG_UNBLOCK, &child, NULL);
    freeze->newest = proc_newest();
    hold(&pass, freeze->newest);
    each_thread(&pass, hold);
    pass.caught |= proc_newest() != freeze->newest;
    (void)signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_BLOCK, &child, NULL);
    reap_quietly(SIGCHLD);
    if (freeze->newest < 0)
        pass.error = ENODATA;
    return pass;
}

static void give_up(struct freeze *freeze, const char *verb, int error)
{
    struct err err;
    err_set(&err, "cannot %s the workload for a break in its link: %s%s", verb, strerror(error),
            error == EPERM || error == EACCES || error == ENOSYS
                ? "; its programs must be readable, and the seccomp and AppArmor profiles and "
                  "kernel.yama.ptrace_scope must allow ptrace"
                : "");
    timer_stop(freeze->loop, &freeze->next_pass);
    freeze->failed(freeze, err.text);
}

/* A call that waits for the supervisor keeps its thread from stopping for the whole break. */
static bool can_wait(struct freeze *freeze)
{
    return ++freeze->quiet_periods > SLOW_PERIODS && freeze->quiet_periods % SLOW_PERIODS;
}

/* It goes on even when all are held, for a command that was being started. Passes are counted by
 * their pauses, so that a starved warden is no less patient. */
static void on_next_pass(struct timer *timer)
{
    struct freeze *freeze = CONTAINER_OF(timer, struct freeze, next_pass);
    if (proc_newest() == freeze->newest && (freeze->settled || can_wait(freeze))) {
        timer_start(freeze->loop, timer, PERIOD_MS);
        return;
    }
    struct pass pass = hold_all(freeze);
    if (pass.caught || pass.error)
        freeze->quiet_periods = 0;
    freeze->settled = !pass.caught && !pass.moving && !pass.error;
    freeze->refused_passes = pass.error ? freeze->refused_passes + 1 : 0;
    timer_start(freeze->loop, timer, pass.caught && !pass.error ? 0 : PERIOD_MS);
    if (freeze->refused_passes == MAX_REFUSED_PASSES)
        give_up(freeze, "freeze", pass.error);
}

/* Letting go */

/* Some calls give EINTR after any stop. This has the kernel repeat them unless a signal handler
 * runs, as it does the rest. close and connect have had their effect. */
static void hide_interruption(UNUSED pid_t id)
{
#ifdef __x86_64__
    enum { RESTART_UNLESS_HANDLED = 514 };
    struct user_regs_struct registers = {0};
    struct iovec all = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, id, (long)NT_PRSTATUS, &all) < 0)
        return;
    long call = (long)registers.orig_rax;
    if (call < 0 || call == SYS_close || call == SYS_connect || (long)registers.rax != -EINTR)
        return;
    registers.rax = (unsigned long)-RESTART_UNLESS_HANDLED;
    ptrace(PTRACE_SETREGSET, id, (long)NT_PRSTATUS, &all);
#endif
}

/* Does nothing to one that is not held. One that stopped for a signal, just before we could
 * interrupt it, gets that signal now. */
static void release(UNUSED struct pass *pass, pid_t id)
{
    siginfo_t cause = {0};
    if (ptrace(PTRACE_GETSIGINFO, id, 0L, &cause) < 0)
        return;
    bool for_signal = cause.si_code >> 8 != PTRACE_EVENT_STOP;
    if (for_signal || cause.si_signo == SIGTRAP)
        hide_interruption(id);
    ptrace(PTRACE_DETACH, id, 0L, for_signal ? (long)cause.si_signo : 0L);
}

void freeze_reap(const struct freeze *freeze)
{
    int status;
    for (pid_t id; (id = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        if (WIFSTOPPED(status) && !freeze->on)
            release(NULL, id);
}

void freeze_set(struct freeze *freeze, bool on)
{
    if (on == freeze->on)
        return;
    timer_stop(freeze->loop, &freeze->next_pass);
    *freeze = (struct freeze){freeze->loop, freeze->failed, on, .next_pass.fire = on_next_pass};
    if (on) {
        on_next_pass(&freeze->next_pass);
        return;
    }
    struct pass pass = {0};
    each_thread(&pass, release);
    if (pass.error)
        give_up(freeze, "thaw", pass.error);
}
