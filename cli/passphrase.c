#include "cli/passphrase.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

enum { SHORTEST_NEW = 12, LARGEST_INPUT = 4096 };

static bool take_first_line(struct str text, struct buf *out, struct err *err)
{
    struct str line, rest;
    (void)str_consume(&text, STR("\xef\xbb\xbf"));
    str_cut(text, '\n', &line, &rest);
    str_cut(line, '\r', &line, &rest);
    line = str_trim(line); /* nobody sees a blank at an end */
    buf_add(out, line);
    if (!utf8_valid(line) || str_has(line, '\0'))
        return fail(err, "the passphrase is not UTF-8 text; save or type it as that");
    return line.len || fail(err, "the passphrase is empty; give one");
}

/* Ctrl-C ends the line rather than the process, so that the echo is always turned on again. */
static bool ask(const char *prompt, struct buf *out, struct err *err)
{
    AUTO_CLOSE int tty = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios saved, quiet;
    if (tty < 0 || tcgetattr(tty, &saved) < 0)
        return fail(err, "there is no terminal to ask for the passphrase on; give "
                         "--passphrase-file FILE");
    quiet = saved;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)(ECHO | ISIG)) | ICANON | ECHONL;
    quiet.c_cc[VEOL] = saved.c_cc[VINTR];
    AUTO_BUF struct buf typed = {.secret = true};
    ssize_t got = -1;
    if (tcsetattr(tty, TCSAFLUSH, &quiet) == 0 && fd_write_all(tty, str_from(prompt)))
        got = read(tty, buf_reserve(&typed, LARGEST_INPUT), LARGEST_INPUT);
    if (tcsetattr(tty, TCSANOW, &saved) < 0 || got < 0)
        return fail_errno(err, "cannot read the passphrase");
    typed.len = (size_t)got;
    if (got && (cc_t)typed.ptr[got - 1] == saved.c_cc[VINTR]) {
        (void)raise(SIGINT);
        return fail(err, "cancelled; nothing was changed");
    }
    return take_first_line(buf_str(&typed), out, err);
}

bool passphrase_read(const struct args *args, bool is_new, struct buf *out, struct err *err)
{
    const char *file = args_value(args, "passphrase-file");
    AUTO_BUF struct buf text = {.secret = true};
    if (file ? !file_read(file, LARGEST_INPUT, &text, err) ||
                   !take_first_line(buf_str(&text), out, err)
             : !ask("Passphrase: ", out, err))
        return false;
    if (is_new && out->len < SHORTEST_NEW)
        return fail(err, "the passphrase is short enough to guess; use %d characters or more",
                    SHORTEST_NEW);
    return file || !is_new ||
           (ask("Again: ", &text, err) &&
            (str_eq(buf_str(&text), buf_str(out)) ||
             fail(err, "the two passphrases differ; nothing was written")));
}
