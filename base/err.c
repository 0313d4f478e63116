#include "base/err.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Formats into a copy, since the arguments may point into err. */
PRINTF(3, 0)
static void compose(struct err *err, struct str tail, const char *format, va_list args)
{
    int saved = errno;
    struct err next;
    (void)vsnprintf(next.text, sizeof next.text, format, args);
    size_t len = strlen(next.text);
    if (tail.len)
        (void)snprintf(next.text + len, sizeof next.text - len, ": %.*s", STR_ARG(tail));
    *err = next;
    errno = saved;
}

void err_set(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, STR(""), format, args);
    va_end(args);
}

void err_set_errno(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, str_from(strerror(errno)), format, args);
    va_end(args);
}

void err_prefix(struct err *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    compose(err, (struct str){err->text, strlen(err->text)}, format, args);
    va_end(args);
}

void report(const char *format, ...)
{
    AUTO_BUF struct buf line = {0};
    buf_add(&line, STR("ultari: "));
    va_list args;
    va_start(args, format);
    text_escape_line(&line, format, args);
    va_end(args);
    (void)!fd_write_all(STDERR_FILENO, buf_str(&line));
}
