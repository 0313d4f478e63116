#include "cli/access/attach.h"

#include "base/file.h"
#include "base/signals.h"
#include "cli/access/revive.h"
#include "cli/access/streams.h"
#include "cli/access/terminal.h"
#include "cli/command.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sysexits.h>
#include <unistd.h>

enum { KILL_MS = 2000 };

struct attachment {
    const struct attach_request *request;
    struct timer deadline;
    struct reviver reviver;
    bool timed_out;
    bool forced; /* the pty stands for streams that are not a terminal */
    struct loop loop;
    struct channel *supervisor;
    struct terminal terminal;
    struct streams streams;
    struct watch signals;
    sigset_t forwarded;
    int last_signal;    /* that we forwarded */
    bool stop_expected; /* we forwarded a stop */
    bool interrupted;   /* the terminal sent us SIGINT */
    bool ended;
    int code;
};

static void control(struct attachment *self, enum job_action action, int signal)
{
    channel_send(self->supervisor, MSG_PROCESS_CONTROL, msg_control_layout,
                 &(struct msg_control){.action = action, .signal = signal});
}

/* Has the blocked signal act on us, and on the rest of our process group if asked. */
static void suffer(int signal, bool whole_group)
{
    sigset_t set = signals_only(signal);
    kill(whole_group ? 0 : getpid(), signal);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

static void interrupt_self(void)
{
    suffer(SIGINT, false);
}

static void interrupt_group(void)
{
    suffer(SIGINT, true);
}

/* A shell leaves a script or loop on Ctrl-C only if it got the signal too, and its child died of
 * it. A raw terminal sends none, so we make up for both, after our caller has cleaned up. */
static void pass_on_interrupt(const struct attachment *self)
{
    const struct terminal *terminal = &self->terminal;
    if (getsid(0) == getpid())
        return;
    if (terminal->interrupted && terminal_controls_us(terminal) && terminal_in_foreground(terminal))
        (void)atexit(interrupt_group);
    else if (self->interrupted)
        (void)atexit(interrupt_self);
}

static void finish(struct attachment *self, struct msg_report outcome)
{
    if (self->ended)
        return;
    self->ended = true;
    self->code = outcome.code;
    /* Whoever had the command killed is not waiting for output that nobody reads. */
    bool patient = !outcome.signal || outcome.signal != self->last_signal;
    int *leftovers = self->request->leftovers;
    if (leftovers && terminal_connected(&self->terminal))
        leftovers[STDIN_FILENO] = fcntl(self->terminal.pty, F_DUPFD_CLOEXEC, 0);
    terminal_hang_up(&self->terminal, patient);
    timer_stop(&self->loop, &self->deadline);
    loop_close(&self->loop, &self->signals);
    pthread_sigmask(SIG_UNBLOCK, &self->forwarded, NULL);

    struct err err;
    if (!streams_finish(&self->streams, patient, leftovers, &err)) {
        report("%s", err.text);
        self->code = !outcome.code || outcome.signal == SIGPIPE ? EX_IOERR : outcome.code;
    }
    if (outcome.state == JOB_FAILED)
        report("%s", outcome.text);
    if (self->timed_out && outcome.signal == SIGKILL) {
        report("the command was killed after %" PRIu64 " s; raise --timeout to give it longer",
               self->request->timeout_seconds);
        self->code = EXIT_TIMED_OUT;
    }
    if (outcome.signal == SIGINT)
        pass_on_interrupt(self);
}

static void give_up(struct attachment *self, const char *reason)
{
    finish(self, msg_report_failed(JOB_CODE_FAILURE, reason));
    loop_stop(&self->loop);
}

/* Before Landlock ABI 6 a command can stop the monitor that would kill it. */
static void on_deadline(struct timer *timer)
{
    struct attachment *self = CONTAINER_OF(timer, struct attachment, deadline);
    if (self->timed_out) {
        give_up(self, "the command ran past --timeout and could not be killed; stop the sandbox "
                      "to end it");
        self->code = EXIT_TIMED_OUT;
        return;
    }
    self->timed_out = true;
    self->last_signal = SIGKILL;
    control(self, JOB_ABANDON, 0);
    timer_start(&self->loop, timer, KILL_MS);
}

/* Puts the command in the foreground of its pty if we hold the terminal, else in the background. */
static void place_command(struct attachment *self)
{
    struct err err;
    if (!terminal_resume(&self->terminal, &err))
        give_up(self, err.text);
    else if (terminal_connected(&self->terminal))
        control(self, self->terminal.claimed ? JOB_FOREGROUND : JOB_BACKGROUND, 0);
}

static void resume(struct attachment *self)
{
    self->stop_expected = false;
    place_command(self);
    control(self, JOB_SIGNAL_GROUP, SIGCONT);
}

static void on_terminal_wanted(struct terminal *terminal)
{
    terminal_claim(terminal);
    resume(CONTAINER_OF(terminal, struct attachment, terminal));
}

static void on_resized(struct terminal *terminal, struct winsize size)
{
    channel_send(CONTAINER_OF(terminal, struct attachment, terminal)->supervisor,
                 MSG_PROCESS_CONTROL, msg_control_layout,
                 &(struct msg_control){.action = JOB_RESIZE, .size = size});
}

/* Stops as the command did, so that the user's shell takes over. False if we were not stopped:
 * the kernel declines when no shell could continue us. */
static bool suspend(struct attachment *self, int signal)
{
    /* Unless the signal came through us, the rest of our pipeline or script has not had it. */
    bool whole_group = !self->stop_expected && (self->terminal.claimed || signal != SIGTSTP);
    terminal_pause(&self->terminal, true);
    suffer(signal, whole_group);
    sigset_t continued = signals_only(SIGCONT);
    return sigtimedwait(&continued, NULL, &(struct timespec){0}) == SIGCONT;
}

static void on_stopped(struct attachment *self, int signal)
{
    struct terminal *terminal = &self->terminal;
    bool wants_terminal = signal == SIGTTIN || signal == SIGTTOU;
    bool may_have_it = terminal_connected(terminal) && terminal_in_foreground(terminal);
    if (self->stop_expected) {
        suspend(self, SIGTSTP);
        resume(self);
    } else if (wants_terminal && may_have_it) {
        on_terminal_wanted(terminal);
    } else if (terminal_controls_us(terminal)) {
        /* With no shell to bring it to the foreground, the command would only stop again. */
        if (!suspend(self, wants_terminal ? signal : SIGTSTP) && wants_terminal)
            terminal_hang_up(terminal, true);
        resume(self);
    } else if (signal == SIGTSTP && (self->forced || terminal_connected(terminal))) {
        resume(self);
    }
}

static void on_started(struct attachment *self, int pty)
{
    struct err err;
    if (self->forced) {
        if (!streams_start_on_pty(&self->streams, pty, &err))
            give_up(self, err.text);
        return;
    }
    terminal_connect(&self->terminal, pty);
    terminal_resize(&self->terminal);
    if (streams_start(&self->streams, &err))
        place_command(self);
    else
        give_up(self, err.text);
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct attachment *self = owner;
    struct msg_remark remark = {0};
    if (type == MSG_PROCESS_REMARK && wire_decode(w, msg_remark_layout, &remark)) {
        terminal_report(self->terminal.claimed, remark.text);
        return true;
    }
    struct msg_report news = {0};
    if (type != MSG_PROCESS_REPORT || self->ended || !wire_decode(w, msg_report_layout, &news))
        return false;
    timer_stop(&self->loop, &self->reviver.timer);
    if (news.state == JOB_STARTED)
        on_started(self, fd_take(&news.pty));
    else if (news.state == JOB_STOPPED)
        on_stopped(self, news.signal);
    else
        finish(self, news);
    fd_close(&news.pty);
    return true;
}

static void on_lost(void *owner)
{
    give_up(owner, "the sandbox's supervisor has died, and the command with it");
}

static void forward(struct attachment *self, int signal, bool from_terminal)
{
    bool stop = signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
    self->stop_expected |= stop;
    self->interrupted |= signal == SIGINT && from_terminal;
    self->last_signal = signal;
    control(self, stop || from_terminal ? JOB_SIGNAL_GROUP : JOB_SIGNAL, signal);
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct attachment *self = CONTAINER_OF(watch, struct attachment, signals);
    struct signalfd_siginfo info;
    if (!signals_next(watch->fd, &info))
        return;
    if (info.ssi_signo == SIGCONT)
        resume(self);
    else if (info.ssi_signo == SIGWINCH && terminal_connected(&self->terminal))
        terminal_resize(&self->terminal);
    else
        forward(self, (int)info.ssi_signo, info.ssi_code == SI_KERNEL);
}

/* All but those about our own doings, and those that our caller ignores, as nohup does. */
static bool watch_signals(struct attachment *self, struct err *err)
{
    static const int own[] = {SIGCHLD, SIGPIPE, SIGIO,  SIGXFSZ, SIGSEGV,
                              SIGBUS,  SIGFPE,  SIGILL, SIGTRAP, SIGSYS};
    sigset_t *set = &self->forwarded;
    sigfillset(set);
    pthread_sigmask(SIG_BLOCK, set, NULL);
    for (size_t i = 0; i < ARRAY_LEN(own); i++)
        sigdelset(set, own[i]);
    for (int signal = 1; signal < NSIG; signal++)
        if (signal != SIGCONT && signal != SIGWINCH && signals_ignored(signal))
            sigdelset(set, signal);
    return signals_watch(&self->loop, &self->signals, set, err);
}

static bool request_command(struct attachment *self, const struct attach_request *request,
                            struct err *err)
{
    struct msg_spawn spawn = {.argv = request->argv,
                              .env = request->env,
                              .directory = request->directory,
                              .way = request->way};
    msg_spawn_inherit(&spawn);
    self->forced = request->force_tty && !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO));
    terminal_open(&self->terminal, !request->no_tty && !self->forced, &spawn);
    if (self->forced) {
        msg_spawn_on_pty(&spawn);
        spawn.modes.c_lflag &= ~(tcflag_t)ECHO;
    }
    if (request->timeout_seconds)
        timer_start(&self->loop, &self->deadline, request->timeout_seconds * 1000);
    bool opened = streams_open(&self->streams, &spawn, err);
    if (opened)
        channel_send(self->supervisor, MSG_PROCESS_SPAWN, msg_spawn_layout, &spawn);
    msg_spawn_close(&spawn);
    return opened;
}

int attach(int supervisor, const struct attach_request *request)
{
    static const struct channel_handler handler = {on_message, on_lost};
    /* Static, as a pump that is stuck outlives this call. */
    static struct attachment self;
    self = (struct attachment){
        .terminal = {.loop = &self.loop, .wanted = on_terminal_wanted, .resized = on_resized},
        .request = request,
        .deadline.fire = on_deadline,
        .signals.ready = on_signal};
    AUTO_CLOSE int socket = supervisor;
    struct err err;
    if (!loop_init(&self.loop, &err) || !watch_signals(&self, &err) ||
        !(self.supervisor = channel_open(&self.loop, fd_take(&socket), &handler, &self, &err))) {
        report("%s", err.text);
        return JOB_CODE_FAILURE;
    }
    if (request->is_main)
        reviver_start(&self.reviver, &self.loop);
    if (request_command(&self, request, &err))
        loop_run(&self.loop);
    else
        give_up(&self, err.text);
    channel_free(self.supervisor);
    loop_free(&self.loop);
    return self.code;
}
