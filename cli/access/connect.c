#include "cli/access/connect.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "base/signals.h"
#include "cli/access/terminal.h"

#include <errno.h>
#include <sys/ttydefaults.h>
#include <sysexits.h>
#include <unistd.h>

enum { DETACH_FIRST = CTRL('p'), DETACH_SECOND = CTRL('q') };

/* Undoes what a full-screen program that goes on running has switched on: attributes, the hidden
 * cursor, the other screen, application keys, mouse and focus reports, bracketed paste, and the
 * extended keyboard protocols. */
#define PLAIN_SCREEN \
    "\033[0m\033[?25h\033[?1047l\033[?1l\033>\033[?1000;1002;1003;1004;1006;2004l\033[<u\033[>" \
    "4m\r\n"

struct viewer {
    struct loop loop;
    struct channel *supervisor;
    struct watch signals, keys;
    struct task read_file; /* for input that cannot be polled */
    struct msg_role role;
    struct termios saved;
    bool creator, raw, screen;
    bool awaiting; /* a TAKEN */
    bool input_ended, escaped, ended;
    bool line_open; /* the last input did not end its line */
    struct buf typed;
    int code;
};

static void restore_terminal(struct viewer *self)
{
    if (self->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &self->saved);
    self->raw = false;
}

static void end(struct viewer *self, int code)
{
    if (!self->ended)
        self->code = code;
    self->ended = true;
    loop_unwatch(&self->loop, &self->keys);
    task_cancel(&self->loop, &self->read_file);
    restore_terminal(self);
}

static void detach(struct viewer *self, int code)
{
    if (self->raw && self->screen)
        (void)!fd_write_all(STDOUT_FILENO, STR(PLAIN_SCREEN));
    end(self, code);
    loop_stop(&self->loop);
}

static void send_size(struct viewer *self)
{
    struct msg_control resize = {.action = JOB_RESIZE};
    if (ioctl(self->screen ? STDOUT_FILENO : STDIN_FILENO, TIOCGWINSZ, &resize.size) == 0)
        channel_send(self->supervisor, MSG_PROCESS_CONTROL, msg_control_layout, &resize);
}

static void send_signal(struct viewer *self, int signal)
{
    channel_send(self->supervisor, MSG_PROCESS_CONTROL, msg_control_layout,
                 &(struct msg_control){.action = JOB_SIGNAL_GROUP, .signal = signal});
}

/* Keys are read on while the command takes none, so that detaching always works. */
static void pass_input(struct viewer *self)
{
    if (!self->awaiting && self->role.owns_input &&
        (self->typed.len || (self->input_ended && self->creator && !self->role.tty))) {
        struct msg_piece piece = {.bytes = str_head(buf_str(&self->typed), PIECE_MAX)};
        channel_send(self->supervisor, MSG_ACCESS_INPUT, msg_piece_layout, &piece);
        buf_consume(&self->typed, piece.bytes.len);
        self->awaiting = true;
    }
    bool wanted = self->raw || (self->role.owns_input && self->typed.len < PIECE_MAX);
    if (!wanted || self->input_ended || self->ended)
        loop_unwatch(&self->loop, &self->keys);
    else if (!loop_watch(&self->loop, &self->keys, STDIN_FILENO, EPOLLIN))
        task_defer(&self->loop, &self->read_file);
}

static void take_key(struct viewer *self, char key)
{
    bool escaped = self->escaped;
    self->escaped = key == DETACH_FIRST;
    if ((escaped && key == DETACH_SECOND) || (!self->role.owns_input && key == CINTR)) {
        detach(self, EXIT_SUCCESS);
        report("detached; the command runs on, and 'ultari sandbox connect' returns to it");
    } else if (self->role.owns_input) {
        if (escaped)
            buf_add_char(&self->typed, DETACH_FIRST);
        if (!self->escaped)
            buf_add_char(&self->typed, key);
    }
}

static void read_input(struct viewer *self)
{
    char bytes[PIECE_MAX];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got > 0 && self->raw) {
        for (ssize_t i = 0; i < got && !self->ended; i++)
            take_key(self, bytes[i]);
    } else if (got > 0) {
        buf_add(&self->typed, (struct str){bytes, (size_t)got});
        self->line_open = bytes[got - 1] != '\n';
    } else if (got == 0 || errno != EAGAIN) {
        self->input_ended = true;
        /* A terminal that has hung up must not end the command's input. */
        self->creator &= !self->raw;
        for (int i = 0; self->creator && self->role.tty && i <= self->line_open; i++)
            buf_add_char(&self->typed, CEOF);
    }
    pass_input(self);
}

static void on_keys(struct watch *watch, uint32_t events)
{
    (void)events;
    read_input(CONTAINER_OF(watch, struct viewer, keys));
}

static void on_file(struct task *task)
{
    read_input(CONTAINER_OF(task, struct viewer, read_file));
}

static void make_raw(struct viewer *self)
{
    if (self->raw || tcgetattr(STDIN_FILENO, &self->saved) < 0)
        return;
    struct termios modes = self->saved;
    cfmakeraw(&modes);
    if (!self->screen)
        modes.c_oflag = self->saved.c_oflag;
    self->raw = tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
}

static void on_role(struct viewer *self, struct msg_role role)
{
    self->role = role;
    if (role.tty)
        make_raw(self);
    if (!role.owns_input)
        terminal_report(
            self->raw,
            "another attachment has the keyboard; this one gets it when that one leaves");
    if (role.tty && role.owns_input)
        send_size(self);
    /* A full-screen program draws itself anew, which the replay alone may not. */
    if (self->raw && role.owns_input && !self->creator)
        send_signal(self, SIGWINCH);
    pass_input(self);
}

static void show(struct viewer *self, struct msg_piece piece)
{
    if (self->ended || fd_write_all(piece.is_stderr ? STDERR_FILENO : STDOUT_FILENO, piece.bytes))
        return;
    int error = errno;
    detach(self, error == EPIPE ? 128 + SIGPIPE : EX_IOERR);
    if (error != EPIPE)
        report("cannot write the command's output: %s", strerror(error));
}

static bool show_backlog(struct viewer *self, struct wire *w)
{
    struct msg_backlog backlog = {0};
    if (!wire_decode(w, msg_backlog_layout, &backlog))
        return false;
    AUTO_CLOSE int file = backlog.file;
    char bytes[PIECE_MAX];
    struct backlog_head head;
    ssize_t got = lseek(file, 0, SEEK_SET);
    while (got >= 0 && !self->ended && (got = read(file, &head, sizeof head)) > 0) {
        if (head.len > sizeof bytes || read(file, bytes, head.len) != (ssize_t)head.len)
            return false;
        show(self, (struct msg_piece){head.is_stderr, {bytes, head.len}});
    }
    return got >= 0;
}

static bool on_output(struct viewer *self, uint16_t type, struct wire *w)
{
    struct msg_piece piece = {0};
    if (type == MSG_ACCESS_OUTPUT && wire_decode(w, msg_piece_layout, &piece))
        show(self, piece);
    else if (type != MSG_ACCESS_BACKLOG || !show_backlog(self, w))
        return false;
    channel_send(self->supervisor, MSG_ACCESS_TAKEN, NULL, NULL);
    return true;
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct viewer *self = owner;
    struct msg_role role = {0};
    struct msg_remark remark = {0};
    struct msg_report outcome = {0};
    if (type == MSG_ACCESS_TAKEN) {
        self->awaiting = false;
        pass_input(self);
    } else if (type == MSG_ACCESS_ROLE && wire_decode(w, msg_role_layout, &role)) {
        if (!self->ended)
            on_role(self, role);
    } else if (type == MSG_PROCESS_REMARK && wire_decode(w, msg_remark_layout, &remark)) {
        terminal_report(self->raw, remark.text);
    } else if (type == MSG_PROCESS_REPORT && wire_decode(w, msg_report_layout, &outcome)) {
        msg_report_close(&outcome);
        end(self, outcome.code);
        if (outcome.state == JOB_FAILED)
            report("%s", outcome.text);
    } else {
        return on_output(self, type, w);
    }
    return true;
}

static void on_lost(void *owner)
{
    struct viewer *self = owner;
    bool expected = self->ended;
    detach(self, EXIT_FAILURE);
    if (!expected)
        report("the sandbox ended without a word from its command; see 'ultari sandbox get'");
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    struct viewer *self = CONTAINER_OF(watch, struct viewer, signals);
    struct signalfd_siginfo info;
    if (!signals_next(watch->fd, &info) || info.ssi_signo == SIGPIPE)
        return;
    if (info.ssi_signo == SIGWINCH)
        send_size(self);
    else if (info.ssi_signo == SIGINT && self->creator && self->role.owns_input)
        send_signal(self, SIGINT);
    else
        detach(self, 128 + (int)info.ssi_signo);
}

static bool watch_signals(struct viewer *self, struct err *err)
{
    static const int handled[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE};
    sigset_t set = signals_only(SIGWINCH);
    for (size_t i = 0; i < ARRAY_LEN(handled); i++)
        if (!signals_ignored(handled[i]))
            sigaddset(&set, handled[i]);
    return signals_watch(&self->loop, &self->signals, &set, err);
}

int connect_main(int supervisor, bool creator)
{
    static const struct channel_handler handler = {on_message, on_lost};
    struct viewer self = {.creator = creator,
                          .screen = isatty(STDOUT_FILENO),
                          .signals.ready = on_signal,
                          .keys.ready = on_keys,
                          .read_file.run = on_file};
    AUTO_CLOSE int socket = supervisor;
    struct err err;
    if (!loop_init(&self.loop, &err) || !watch_signals(&self, &err) ||
        !(self.supervisor = channel_open(&self.loop, fd_take(&socket), &handler, &self, &err))) {
        report("%s", err.text);
        return EXIT_FAILURE;
    }
    channel_send(self.supervisor, MSG_ACCESS_ATTACH, msg_attach_layout,
                 &(struct msg_attach){.may_skip = self.screen});
    loop_run(&self.loop);
    channel_free(self.supervisor);
    loop_close(&self.loop, &self.signals);
    loop_free(&self.loop);
    buf_free(&self.typed);
    return self.code;
}
