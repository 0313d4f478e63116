#include "cli/term/tty.h"

#include "base/file.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* The other screen, no cursor, no wrapping, and pastes in brackets. */
#define ENTER "\033[?1049h\033[?25l\033[?7l\033[?2004h"
#define LEAVE "\033[m\033[?2004l\033[?7h\033[?25h\033[?1049l"

enum { DEFAULT_WIDTH = 80, DEFAULT_HEIGHT = 24 };

static struct termios saved;
static volatile sig_atomic_t taken;

bool tty_check(struct err *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return fail(err, "term needs a terminal for its input and output; in a script, use "
                         "'ultari rule watch' and 'ultari logs --tail'");
    return !str_eq(str_from(getenv("TERM")), STR("dumb")) ||
           fail(err, "term cannot draw on a terminal with TERM=dumb; use 'ultari rule watch' and "
                     "'ultari logs --tail'");
}

bool tty_in_foreground(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);
    return group < 0 || group == getpgrp();
}

static void on_crash(int signal)
{
    tty_release();
    (void)raise(signal);
}

bool tty_take(struct err *err)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    if (!taken && tcgetattr(STDIN_FILENO, &saved) < 0)
        return fail_errno(err, "cannot read the terminal's modes");
    const struct sigaction once = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < ARRAY_LEN(crashes); i++)
        sigaction(crashes[i], &once, NULL);

    struct termios raw = saved;
    cfmakeraw(&raw);
    raw.c_lflag |= ISIG;
    raw.c_cc[VMIN] = 0; /* a signal key discards input that was reported as ready */
    taken = tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw) == 0;
    return (taken && fd_write_all(STDOUT_FILENO, STR(ENTER))) ||
           fail_errno(err, "cannot set up the terminal");
}

void tty_release(void)
{
    if (!taken)
        return;
    taken = false;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved);
    (void)!write(STDOUT_FILENO, LEAVE, sizeof LEAVE - 1);
}

bool tty_is_taken(void)
{
    return taken;
}

void tty_size(size_t *width, size_t *height)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    *width = size.ws_col ? size.ws_col : DEFAULT_WIDTH;
    *height = size.ws_row ? size.ws_row : DEFAULT_HEIGHT;
}
