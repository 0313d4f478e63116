#include "drivers/keeper/keeper.h"

#include "base/file.h"
#include "base/msg_process.h"
#include "base/signals.h"
#include "drivers/fence/bubblewrap.h"
#include "drivers/fence/mounts.h"
#include "drivers/handover.h"
#include "drivers/keeper/guard.h"
#include "drivers/keeper/late_files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct keeper {
    int reports, signals;
    int complaints; /* the stderr of bwrap and the warden */
    pid_t bwrap;
    int owner, process; /* in its place; else -1 */
    const struct keeper_program *program;
    const struct cgroup *cgroup;
    struct tree tree;
    struct guard guard;
};

/* A report is dropped rather than waited for: the guard must never stall. */
static void send_report(const struct keeper *keeper, char kind, const char *text)
{
    AUTO_BUF struct buf packet = {0};
    buf_add_char(&packet, kind);
    buf_add(&packet, str_head(str_from(text), KEEPER_MAX_REPORT - 1));
    send(keeper->reports, packet.ptr, packet.len, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void send_notice(void *keeper, const char *text)
{
    send_report(keeper, KEEPER_NOTICE, text);
}

/* Lets go of the supervisor's descriptors, terminal and signal handling. */
static bool detach(struct keeper *keeper, int channel, struct err *err)
{
    sigset_t all, wanted;
    sigfillset(&all);
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGIO);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    struct sigaction on_exit_only = {.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP};

    int kept[2 + 2 * CGROUP_MAX + KEEPER_MAX_FDS] = {channel, keeper->reports};
    size_t count = 2;
    for (size_t i = 0; i < keeper->program->fd_count; i++)
        kept[count++] = keeper->program->fds[i];
    for (size_t i = 0; i < keeper->cgroup->count; i++) {
        kept[count++] = keeper->cgroup->parents[i];
        kept[count++] = keeper->cgroup->members[i];
    }
    bool ok = process_detach(kept, count) && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 &&
              sigprocmask(SIG_SETMASK, &all, NULL) == 0 &&
              sigaction(SIGCHLD, &on_exit_only, NULL) == 0 &&
              (keeper->signals = signalfd(-1, &wanted, SFD_CLOEXEC)) >= 0;
    return ok || fail_errno(err, "cannot start the sandbox's keeper");
}

/* The child shares our memory until it executes, and leaves its failure here. */
struct child {
    const struct cgroup *cgroup;
    const char *const *argv;
    int channel, complaints;
    int gate; /* or -1 */
    int error;
};

static bool hand_down(int fd, int number)
{
    return fd < 0 || (dup2(fd, number) >= 0 && fcntl(number, F_SETFD, 0) == 0);
}

/* The keeper stays outside the limits, so that the fence cannot starve its own guard. */
static int child_main(void *argument)
{
    struct child *child = argument;
    if (setsid() >= 0 && cgroup_join(child->cgroup) &&
        hand_down(child->complaints, STDERR_FILENO) &&
        hand_down(child->channel, WARDEN_CHANNEL_FD) && hand_down(child->gate, WARDEN_GATE_FD)) {
        signals_reset();
        execve(child->argv[0], (char *const *)child->argv, (char *[]){NULL});
    }
    child->error = errno;
    _exit(EXIT_FAILURE);
}

static int spawn(pid_t *pid, struct child child)
{
    _Alignas(16) char stack[16384];
    *pid = clone(child_main, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
    return *pid < 0 ? errno : child.error;
}

static bool start_bwrap(struct keeper *keeper, const char *bwrap, int channel, int gate,
                        struct err *err)
{
    /* The network to share is the keeper's, which has only loopback. */
    // clang-format off
    const char *const common[] = {
        bwrap, "--unshare-all", "--share-net", "--unshare-user", "--disable-userns",
        "--as-pid-1", "--die-with-parent",
    };
    // clang-format on
    const struct keeper_program *program = keeper->program;
    size_t count = cstr_list_count(program->arguments);
    AUTO_FREE const char **argv = mem_alloc(ARRAY_LEN(common) + count + 1, sizeof *argv);
    memcpy((void *)argv, (const void *)common, sizeof common);
    memcpy((void *)(argv + ARRAY_LEN(common)), (const void *)program->arguments,
           count * sizeof *argv);
    for (size_t i = 0; i < program->fd_count; i++)
        fcntl(program->fds[i], F_SETFD, 0);
    if (program->prepare && !program->prepare(program))
        return fail_errno(err, "cannot finish the sandbox's mounts");

    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "cannot run %s", bwrap);
    keeper->complaints = ends[0];
    errno =
        spawn(&keeper->bwrap, (struct child){keeper->cgroup, argv, channel, ends[1], .gate = gate});
    fd_close(&ends[1]);
    for (size_t i = 0; i < program->fd_count; i++)
        fd_close(&(int){program->fds[i]});
    return errno == 0 || fail(err, "cannot run %s (%s); install the bubblewrap package again",
                              bwrap, strerror(errno));
}

static bool hand_over(struct keeper *keeper, int channel, struct err *err)
{
    int ends[2];
    AUTO_CLOSE int tree = mount_follow(TREE_ROOT);
    if (tree < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "cannot finish the sandbox's mounts");
    keeper->complaints = ends[0];
    AUTO_CLOSE int complaints = ends[1];
    const uint32_t ids[] = {keeper->tree.spec->uid, keeper->tree.spec->gid};
    const int fds[KEEPER_HANDED_COUNT] = {[KEEPER_HANDED_TREE] = tree,
                                          [KEEPER_HANDED_CHANNEL] = channel,
                                          [KEEPER_HANDED_COMPLAINTS] = complaints};
    return handover_send(keeper->owner, (struct str){(const char *)ids, sizeof ids}, fds,
                         ARRAY_LEN(fds)) ||
           fail_errno(err, "cannot hand over the sandbox's mounts");
}

static bool complete(struct keeper *keeper, struct err *err)
{
    return tree_fill(&keeper->tree, err) && guard_start(&keeper->guard, err);
}

/* bwrap and the warden take longer to start than the tree does to fill, so both go on at once. */
static bool start_gated(struct keeper *keeper, const char *bwrap, int channel, struct err *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot run %s", bwrap);
    AUTO_CLOSE int gate = ends[0], latch = ends[1];
    return start_bwrap(keeper, bwrap, channel, gate, err) && complete(keeper, err) &&
           (write(latch, "", 1) == 1 || fail_errno(err, "cannot start the sandbox"));
}

static bool start_program(struct keeper *keeper, const char *bwrap, int channel, struct err *err)
{
    if (keeper->program->gated)
        return start_gated(keeper, bwrap, channel, err);
    return complete(keeper, err) &&
           (bwrap ? start_bwrap(keeper, bwrap, channel, -1, err) : hand_over(keeper, channel, err));
}

/* False if the supervisor has let go. */
static bool take_request(struct keeper *keeper)
{
    char request;
    struct err err;
    if (recv(keeper->reports, &request, 1, 0) != 1)
        return false;
    keeper->guard.git.idle = request == KEEPER_END_IDLE;
    if (keeper->guard.git.idle)
        return false;
    if (!late_files_add(&keeper->tree, &err))
        send_notice(keeper, err.text);
    send_report(keeper, KEEPER_LATE_FILES, "");
    return true;
}

/* Returns when bwrap has exited, the supervisor has let go, or the guard has failed. */
static bool keep(struct keeper *keeper, struct err *err)
{
    for (;;) {
        struct pollfd fds[] = {{keeper->reports, POLLIN, 0},
                               {keeper->signals, POLLIN, 0},
                               {keeper->process, POLLIN, 0}};
        struct signalfd_siginfo info = {.ssi_signo = SIGIO};
        if ((poll(fds, ARRAY_LEN(fds), guard_timeout(&keeper->guard)) < 0 && errno != EINTR) ||
            (fds[1].revents && read(keeper->signals, &info, sizeof info) < 0))
            return fail_errno(err, "cannot watch over the sandbox");
        if (info.ssi_signo != SIGIO || fds[2].revents || (fds[0].revents && !take_request(keeper)))
            return true;
        if (!guard_review(&keeper->guard, err))
            return false;
    }
}

void keeper_kill(int process)
{
    if (process >= 0 && syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) == 0)
        handover_await(process);
}

static _Noreturn void leave(struct keeper *keeper, int status)
{
    if (keeper->owner >= 0 && shutdown(keeper->owner, SHUT_WR) == 0)
        handover_await(keeper->owner);
    /* Exiting would close it only after the mounts have been taken down, which is slow. */
    shutdown(keeper->reports, SHUT_WR);
    guard_linger(&keeper->guard);
    _exit(status);
}

/* The warden is in bwrap's process group, and falls to the keeper. By the time it can be reaped,
 * all else in its PID namespace is dead. */
static void end_processes(const struct keeper *keeper)
{
    keeper_kill(keeper->process);
    if (keeper->bwrap > 0)
        kill(-keeper->bwrap, SIGKILL);
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
}

static bool check_complaints(int complaints, struct err *err)
{
    char bytes[512];
    ssize_t length = read(complaints, bytes, sizeof bytes);
    struct str said = str_trim((struct str){bytes, length < 0 ? 0 : (size_t)length});
    if (!said.len)
        return true;
    AUTO_FREE char *line = mem_cstr(str_head(said, str_find(said, '\n')));
    if (!str_starts(said, STR("bwrap:")))
        return fail(err, "the sandbox failed: %s", line);
    if (strstr(line, "Unknown option"))
        return fail(err, "bubblewrap is too old (%s); install version 0.8.0 or later", line);
    if (strstr(line, "mount proc"))
        return fail(err,
                    "the sandbox cannot have its own /proc (%s), as happens when a container "
                    "masks parts of it; start the container with --security-opt "
                    "systempaths=unconfined, or run Ultari outside it",
                    line);
    if (strstr(line, "namespace") || strstr(line, "id map"))
        return identity_explain_refusal(line, err);
    if (strstr(line, "execvp"))
        return fail(err,
                    "the sandbox cannot run Ultari's executable (%s); install it where it "
                    "may be executed, such as /usr/local/bin",
                    line);
    return fail(err, "cannot build the sandbox (%s); run 'ultari doctor check'", line);
}

/* The keeper gives up the rights that removing the groups takes, so a parent stays to do that.
 * Returns in the keeper. */
static bool leave_sweeper(struct keeper *keeper, int channel, struct err *err)
{
    pid_t pid = keeper->cgroup->count ? fork() : 0;
    if (pid == 0)
        return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 || fail_errno(err, "cannot keep the sandbox");
    fd_close(&channel);
    while (wait(NULL) > 0)
        continue;
    cgroup_remove(keeper->cgroup);
    if (pid > 0)
        _exit(EXIT_SUCCESS);
    return fail(err, "cannot start the sandbox's keeper; there are too many processes");
}

void keeper_run(const struct spec *spec, const char *bwrap, const struct keeper_program *program,
                const struct cgroup *cgroup, int channel, int reports)
{
    struct keeper keeper = {.reports = reports, .program = program, .cgroup = cgroup};
    keeper.owner = bwrap ? -1 : program->fds[0];
    keeper.process = bwrap ? -1 : program->fds[1];
    keeper.guard = (struct guard){.tree = &keeper.tree, .notify = send_notice, .context = &keeper};
    struct err err;
    if (!detach(&keeper, channel, &err) || !bwrap_hold(&bwrap, &err) ||
        !leave_sweeper(&keeper, channel, &err) || !tree_build(&keeper.tree, spec, &err) ||
        !start_program(&keeper, bwrap, channel, &err)) {
        if (keeper.bwrap > 0)
            end_processes(&keeper);
        send_report(&keeper, KEEPER_FAILURE, err.text);
        leave(&keeper, EXIT_FAILURE);
    }
    fd_close(&channel);
    if (spec->source.forget)
        spec->source.forget(spec->source.context);

    bool kept = keep(&keeper, &err);
    end_processes(&keeper);
    if (!kept || !check_complaints(keeper.complaints, &err))
        send_report(&keeper, KEEPER_FAILURE, err.text);
    if (!guard_finish(&keeper.guard, &err))
        send_notice(&keeper, err.text);
    leave(&keeper, EXIT_SUCCESS);
}
