#include "cli/access/terminal.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KEYS_CHUNK = 4096,
    MAX_TYPED_LINES = 4096, /* more than a terminal holds */
    GRACE_MS = 100,         /* for another program in the pipeline to read a line first */
};

/* Tells terminals apart, by whichever name they were opened; 0 for anything else. */
static unsigned device_of(int fd)
{
    unsigned device = 0;
    return isatty(fd) && syscall(SYS_ioctl, fd, TIOCGDEV, &device) == 0 ? device : 0;
}

/* An opening of our own can be non-blocking, and two-way however the stream was opened. */
static int reopen(int fd)
{
    struct fd_name by_number = fd_name(fd);
    const char *const paths[] = {"/dev/tty", by_number.text};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
        AUTO_CLOSE int tty = open(paths[i], O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (tty >= 0 && device_of(tty) == device_of(fd))
            return fd_take(&tty);
    }
    return fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT);
}

static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

static bool has_modes(int fd, const struct termios *modes)
{
    struct termios current = {0};
    return tcgetattr(fd, &current) == 0 && same_modes(&current, modes);
}

static bool has_input(const struct terminal *terminal)
{
    return poll(&(struct pollfd){terminal->tty, POLLIN, 0}, 1, 0) > 0;
}

bool terminal_connected(const struct terminal *terminal)
{
    return terminal->pty >= 0;
}

void terminal_report(bool raw, const char *text)
{
    report("%s", text);
    if (raw && isatty(STDERR_FILENO))
        (void)!write(STDERR_FILENO, "\r", 1);
}

bool terminal_controls_us(const struct terminal *terminal)
{
    return tcgetsid(terminal->tty) == getsid(0);
}

bool terminal_in_foreground(const struct terminal *terminal)
{
    return !terminal_controls_us(terminal) || tcgetpgrp(terminal->tty) == getpgrp();
}

static void set_watch(struct terminal *terminal, struct watch *watch, int fd, uint32_t events)
{
    if (!events || !loop_watch(terminal->loop, watch, fd, events))
        loop_unwatch(terminal->loop, watch);
}

/* While the pty is full we read no more keys. */
static void pass_keys(struct terminal *terminal)
{
    struct buf *typed = &terminal->typed;
    ssize_t sent = typed->len ? write(terminal->pty, typed->ptr, typed->len) : 0;
    if (sent > 0 || (sent < 0 && errno != EAGAIN))
        buf_consume(typed, sent > 0 ? (size_t)sent : typed->len);
    bool listen = terminal->claimed ? !typed->len : terminal->is_stdin;
    set_watch(terminal, &terminal->room, terminal->pty, typed->len ? EPOLLOUT : 0);
    set_watch(terminal, &terminal->keys, terminal->tty, listen ? EPOLLIN : 0);
}

static void on_room(struct watch *watch, uint32_t events)
{
    struct terminal *terminal = CONTAINER_OF(watch, struct terminal, room);
    if (events & EPOLLHUP)
        terminal->typed.len = 0;
    pass_keys(terminal);
}

/* Returns what read() does. */
static ssize_t read_keys(struct terminal *terminal)
{
    char *keys = buf_reserve(&terminal->typed, KEYS_CHUNK);
    ssize_t got = read(terminal->tty, keys, KEYS_CHUNK);
    if (got > 0) {
        terminal->typed.len += (size_t)got;
        terminal->interrupted = memchr(keys, terminal->saved.c_cc[VINTR], (size_t)got);
    }
    return got;
}

static void on_keys(struct watch *watch, uint32_t events)
{
    struct terminal *terminal = CONTAINER_OF(watch, struct terminal, keys);
    if (events & (EPOLLHUP | EPOLLERR)) {
        terminal_hang_up(terminal, false);
    } else if (terminal->claimed && (read_keys(terminal) >= 0 || errno == EAGAIN)) {
        pass_keys(terminal);
    } else {
        loop_unwatch(terminal->loop, watch);
        timer_start(terminal->loop, &terminal->grace, GRACE_MS);
    }
}

/* A command that polls its stdin never touches the pty until there is input, so a line that nobody
 * else takes is its. Pagers and password prompts, which change the modes, keep theirs. */
static void on_grace(struct timer *timer)
{
    struct terminal *terminal = CONTAINER_OF(timer, struct terminal, grace);
    struct termios modes;
    if (!terminal->claimed && terminal_in_foreground(terminal) && has_input(terminal) &&
        tcgetattr(terminal->tty, &modes) == 0 &&
        (terminal->needed || (modes.c_lflag & (ICANON | ECHO)) == (ICANON | ECHO)))
        terminal->wanted(terminal);
    else
        pass_keys(terminal);
}

/* Leaving line mode would turn each Ctrl-D typed ahead into a NUL, so those lines are read now. */
static void read_typed_lines(struct terminal *terminal)
{
    struct termios modes = terminal->saved;
    if (!(modes.c_lflag & ICANON))
        return;
    modes.c_cc[VEOF] = _POSIX_VDISABLE;
    tcsetattr(terminal->tty, TCSANOW, &modes);
    for (int lines = 0; lines < MAX_TYPED_LINES && has_input(terminal); lines++) {
        ssize_t got = read_keys(terminal);
        if (got < 0)
            break;
        if (got == 0 || !str_ends(buf_str(&terminal->typed), STR("\n")))
            buf_add_char(&terminal->typed, (char)terminal->saved.c_cc[VEOF]);
    }
}

void terminal_claim(struct terminal *terminal)
{
    terminal->needed = true;
    if (terminal->claimed || tcgetattr(terminal->tty, &terminal->saved) < 0)
        return;
    /* Started in the background, the pty may have copied the modes of the shell's line editor. */
    if (!same_modes(&terminal->saved, &terminal->first) &&
        has_modes(terminal->pty, &terminal->first))
        tcsetattr(terminal->pty, TCSANOW, &terminal->saved);
    terminal->first = terminal->saved;

    read_typed_lines(terminal);
    terminal->raw = terminal->saved;
    cfmakeraw(&terminal->raw);
    terminal->raw.c_cflag = terminal->saved.c_cflag;
    /* The rest of a pipeline still writes plain lines. */
    if (!terminal->is_stdin || !terminal->is_stdout)
        terminal->raw.c_oflag = terminal->saved.c_oflag;
    terminal->claimed = tcsetattr(terminal->tty, TCSANOW, &terminal->raw) == 0;
    terminal_resize(terminal);
    pass_keys(terminal);
}

/* Modes that another program has set since are that program's to restore. */
static void release(struct terminal *terminal)
{
    if (terminal->claimed && has_modes(terminal->tty, &terminal->raw))
        tcsetattr(terminal->tty, TCSANOW, &terminal->saved);
    terminal->claimed = false;
}

void terminal_resize(struct terminal *terminal)
{
    struct winsize size;
    if (ioctl(terminal->tty, TIOCGWINSZ, &size) == 0 &&
        ioctl(terminal->pty, TIOCSWINSZ, &size) < 0 && errno == ENOTTY)
        terminal->resized(terminal, size);
}

bool terminal_resume(struct terminal *terminal, struct err *err)
{
    if (!terminal_connected(terminal))
        return true;
    /* After SIGSTOP, which we cannot see, the shell has put its own modes back. */
    if (!has_modes(terminal->tty, &terminal->raw) || !terminal_in_foreground(terminal))
        release(terminal);
    if (terminal->needed && terminal_in_foreground(terminal))
        terminal_claim(terminal);
    pass_keys(terminal);
    return terminal->output.running ||
           pump_output(&terminal->output, fcntl(terminal->pty, F_DUPFD_CLOEXEC, STDIO_COUNT),
                       fcntl(terminal->tty, F_DUPFD_CLOEXEC, STDIO_COUNT), err);
}

void terminal_pause(struct terminal *terminal, bool patient)
{
    loop_unwatch(terminal->loop, &terminal->keys);
    loop_unwatch(terminal->loop, &terminal->room);
    timer_stop(terminal->loop, &terminal->grace);
    pump_finish(&terminal->output, patient);
    release(terminal);
}

void terminal_hang_up(struct terminal *terminal, bool patient)
{
    terminal_pause(terminal, patient);
    fd_close(&terminal->pty);
    buf_free(&terminal->typed);
}

void terminal_connect(struct terminal *terminal, int pty)
{
    terminal->pty = pty;
}

void terminal_open(struct terminal *terminal, bool allowed, struct msg_spawn *spawn)
{
    terminal->tty = terminal->pty = -1;
    terminal->keys.ready = on_keys;
    terminal->room.ready = on_room;
    terminal->grace.fire = on_grace;
    unsigned ours = 0;
    for (int fd = 0; allowed && fd < STDIO_COUNT; fd++) {
        unsigned device = device_of(fd);
        if (device && !ours && (terminal->tty = reopen(fd)) >= 0)
            ours = device;
        if (device && device == ours)
            spawn->stdio[fd].kind = STDIO_TERMINAL;
    }
    if (!ours)
        return;
    terminal->is_stdin = spawn->stdio[STDIN_FILENO].kind == STDIO_TERMINAL;
    terminal->is_stdout = spawn->stdio[STDOUT_FILENO].kind == STDIO_TERMINAL;
    terminal->needed = terminal->is_stdin && terminal->is_stdout;
    tcgetattr(terminal->tty, &terminal->first);
    ioctl(terminal->tty, TIOCGWINSZ, &spawn->size);
    spawn->modes = terminal->first;
    spawn->foreground = terminal->needed && terminal_in_foreground(terminal);
}
