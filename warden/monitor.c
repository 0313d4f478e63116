#include "warden/monitor.h"

#include "base/file.h"
#include "base/signals.h"
#include "warden/idle.h"
#include "warden/launch.h"
#include "warden/proc.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FAREWELL_MS = 5000 };

struct monitor {
    struct loop loop;
    struct channel *warden;
    struct watch signals;
    pid_t command;
    bool alone, first;
    int terminal;     /* the pty's slave, or -1 */
    pid_t foreground; /* the group that had the pty before we took it */
};

static void send_report(struct monitor *monitor, const struct msg_report *report)
{
    channel_send(monitor->warden, MSG_PROCESS_REPORT, msg_report_layout, report);
}

static _Noreturn void finish(struct monitor *monitor, struct msg_report report)
{
    fd_close(&monitor->terminal);
    send_report(monitor, &report);
    channel_flush(monitor->warden, FAREWELL_MS);
    /* What the command left running stays in its job, and is spared the hang-up that the end of a
     * session's leader sends. */
    fd_close_others(STDIO_COUNT, NULL, 0);
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

static void kill_children(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        _exit(1);
    for (pid_t pid; (pid = proc_next(processes));) {
        siginfo_t info;
        /* Only our own child can be waited for, and its pid is not reused until we reap it. */
        if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(pid, SIGKILL);
    }
    closedir(processes);
}

/* Each generation becomes our children as its parents die. */
static void kill_descendants(void)
{
    for (kill_children(); wait(NULL) > 0; kill_children())
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
}

static _Noreturn void abandon(struct monitor *monitor)
{
    kill_descendants();
    finish(monitor, msg_report_killed(SIGKILL));
}

/* The job's group that has the pty, or 0 if we have it or there is none. */
static pid_t foreground_group(const struct monitor *monitor)
{
    pid_t group = monitor->terminal < 0 ? 0 : tcgetpgrp(monitor->terminal);
    return group > 0 && group != getpid() ? group : 0;
}

static void signal_group(const struct monitor *monitor, int signal)
{
    pid_t own = getpgid(monitor->command), front = foreground_group(monitor);
    pid_t group = front ? front : own;
    if (group <= 0 || group == getpid() || killpg(group, signal) < 0 ||
        (signal == SIGCONT && group != own))
        kill(monitor->command, signal);
}

static void give_terminal(const struct monitor *monitor)
{
    if (!foreground_group(monitor) && tcsetpgrp(monitor->terminal, monitor->foreground) < 0)
        tcsetpgrp(monitor->terminal, getpgid(monitor->command));
}

static void take_terminal(struct monitor *monitor)
{
    pid_t front = foreground_group(monitor);
    if (front && tcsetpgrp(monitor->terminal, getpid()) == 0)
        monitor->foreground = front;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct monitor *monitor = owner;
    struct msg_control control = {0};
    if (type != MSG_PROCESS_CONTROL || !wire_decode(w, msg_control_layout, &control))
        return false;
    if (control.action == JOB_SIGNAL)
        kill(monitor->command, control.signal);
    else if (control.action == JOB_SIGNAL_GROUP)
        signal_group(monitor, control.signal);
    else if (control.action == JOB_FOREGROUND)
        give_terminal(monitor);
    else if (control.action == JOB_BACKGROUND)
        take_terminal(monitor);
    else if (control.action == JOB_RESIZE)
        ioctl(monitor->terminal, TIOCSWINSZ, &control.size);
    else
        abandon(monitor);
    return true;
}

static void on_lost(void *owner)
{
    abandon(owner);
}

static void reap(struct monitor *monitor)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != monitor->command)
            continue;
        if (monitor->alone && !WIFSTOPPED(status))
            kill_descendants();
        if (WIFSIGNALED(status))
            finish(monitor, msg_report_killed(WTERMSIG(status)));
        if (WIFEXITED(status))
            finish(monitor, (struct msg_report){.state = JOB_EXITED,
                                                .pty = -1,
                                                .code = (uint8_t)WEXITSTATUS(status),
                                                .idle = monitor->first && idle_was(pid)});
        send_report(monitor, &(struct msg_report){
                                 .state = JOB_STOPPED, .pty = -1, .signal = WSTOPSIG(status)});
    }
}

/* What the pty sends us, as its session's leader or its foreground, is meant for the command. */
static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct monitor *monitor = CONTAINER_OF(watch, struct monitor, signals);
    for (struct signalfd_siginfo info; signals_next(watch->fd, &info);) {
        if (info.ssi_signo == SIGCHLD)
            reap(monitor);
        else if (info.ssi_code == SI_KERNEL)
            signal_group(monitor, (int)info.ssi_signo);
    }
}

static bool open_pty(struct monitor *monitor, const struct msg_spawn *spawn, int *master,
                     struct err *err)
{
    *master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (*master >= 0 && unlockpt(*master) == 0)
        monitor->terminal = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    /* The size comes first: once the pty is ours, setting it raises a SIGWINCH to pass on. */
    if (monitor->terminal < 0 || ioctl(monitor->terminal, TIOCSWINSZ, &spawn->size) < 0 ||
        ioctl(monitor->terminal, TIOCSCTTY, 0) < 0 ||
        tcsetattr(monitor->terminal, TCSANOW, &spawn->modes) < 0)
        return fail_errno(err, "cannot open a terminal in the sandbox");
    return true;
}

static void open_pipe(int stream, int *inner, int *outer)
{
    int ends[2] = {-1, -1};
    (void)!pipe2(ends, O_CLOEXEC);
    *inner = ends[stream != STDIN_FILENO];
    *outer = ends[stream == STDIN_FILENO];
}

/* Gives every stream that is not closed a descriptor in `spawn`, and the report their far ends. */
static bool open_stdio(struct monitor *monitor, struct msg_spawn *spawn, struct msg_report *started,
                       struct err *err)
{
    int *master = &started->pty;
    started->piped = spawn->stdio[STDIN_FILENO].kind == STDIO_PIPE;
    for (int i = 0; i < STDIO_COUNT; i++) {
        enum stdio_kind kind = spawn->stdio[i].kind;
        int *fd = &spawn->stdio[i].fd;
        if (kind == STDIO_TERMINAL && *master < 0 && !open_pty(monitor, spawn, master, err))
            return false;
        if (kind == STDIO_TERMINAL)
            *fd = fcntl(monitor->terminal, F_DUPFD_CLOEXEC, 0);
        if (started->piped)
            open_pipe(i, fd, &started->pipes[i]);
        if (kind == STDIO_NULL)
            *fd = open("/dev/null", O_RDWR | O_CLOEXEC);
        if (kind != STDIO_CLOSED && *fd < 0)
            return fail(err, "cannot pass on descriptor %d; raise the limit of open files", i);
    }
    return true;
}

/* Does not return if the command cannot start. */
static void start(struct monitor *monitor, struct msg_spawn *spawn, struct confinement confinement)
{
    struct err err;
    struct msg_report started = {.state = JOB_STARTED, .pty = -1};
    if (!open_stdio(monitor, spawn, &started, &err) ||
        (spawn->joins && !capture_let_signal(confinement.capture, &err)))
        finish(monitor, msg_report_failed(JOB_CODE_FAILURE, err.text));
    if (chdir(spawn->directory) < 0) {
        err_set_errno(&err, "cannot enter '%s' in the sandbox", spawn->directory);
        finish(monitor, msg_report_failed(JOB_CODE_FAILURE, err.text));
    }

    struct launch plan = {.spawn = spawn,
                          .capture = confinement.capture,
                          .foreground_of = spawn->foreground ? monitor->terminal : -1,
                          .code = JOB_CODE_FAILURE};
    for (int i = 0; i < STDIO_COUNT; i++)
        plan.stdio[i] = spawn->stdio[i].fd;
    plan.ruleset = setup_ruleset(confinement.setup, plan.stdio, &err);
    monitor->command = plan.ruleset < 0 ? -1 : launch(&plan, &err);
    if (monitor->command < 0)
        finish(monitor, msg_report_failed(plan.code, err.text));
    monitor->foreground = monitor->command;
    monitor->alone = spawn->alone;
    monitor->first = spawn->job == 1;
    started.pid = (uint32_t)monitor->command;
    started.text = plan.program;
    send_report(monitor, &started);
    msg_report_close(&started);
    msg_spawn_close(spawn);
}

static bool lead_session(struct err *err)
{
    if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L) < 0)
        return fail_errno(err, "cannot start a session in the sandbox");
    return true;
}

void monitor_main(int warden, struct msg_spawn *spawn, struct confinement confinement)
{
    static const struct channel_handler handler = {on_message, on_lost};
    static struct monitor monitor = {.signals.ready = on_signal, .terminal = -1};
    struct err err;
    sigset_t all;
    sigfillset(&all);
    if (!loop_init(&monitor.loop, &err) ||
        !(monitor.warden = channel_open(&monitor.loop, warden, &handler, &monitor, &err)))
        _exit(1);
    if (!signals_watch(&monitor.loop, &monitor.signals, &all, &err) || !lead_session(&err))
        finish(&monitor, msg_report_failed(JOB_CODE_FAILURE, err.text));

    start(&monitor, spawn, confinement);
    int keep[] = {warden, monitor.loop.epoll, monitor.signals.fd, monitor.terminal};
    channel_flush(monitor.warden, FAREWELL_MS);
    fd_close_others(STDIO_COUNT, keep, ARRAY_LEN(keep));
    for (;;)
        loop_run(&monitor.loop);
}
