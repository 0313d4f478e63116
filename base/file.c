#include "base/file.h"

#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEAST_READ = 2048 };

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

struct fd_name fd_name(int fd)
{
    struct fd_name name;
    (void)snprintf(name.text, sizeof name.text, "/proc/self/fd/%d", fd);
    return name;
}

size_t fd_unread(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

bool fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

/* After a failed read or write: waits if that helps, and says whether to try again. */
static bool may_retry(int fd, short events)
{
    if (errno == EAGAIN && poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0)
        return true;
    return errno == EINTR;
}

bool fd_write_all(int fd, struct str bytes)
{
    while (bytes.len) {
        ssize_t written = write(fd, bytes.ptr, bytes.len);
        if (written >= 0)
            bytes = str_skip(bytes, (size_t)written);
        else if (!may_retry(fd, POLLOUT))
            return false;
    }
    return true;
}

bool fd_read_all(int fd, size_t limit, struct buf *out)
{
    for (size_t start = out->len; out->len - start <= limit;) {
        char *room = buf_reserve(out, LEAST_READ);
        ssize_t got = read(fd, room, out->capacity - out->len);
        if (got == 0)
            return true;
        if (got > 0)
            out->len += (size_t)got;
        else if (!may_retry(fd, POLLIN))
            return false;
    }
    errno = EFBIG;
    return false;
}

void fd_close_others(int first, const int *keep, size_t count)
{
    for (;;) {
        int next_kept = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= first && keep[i] < next_kept)
                next_kept = keep[i];
        /* Going on with a leaked descriptor would be worse than stopping. */
        if (next_kept > first && syscall(SYS_close_range, first, next_kept - 1, 0) < 0)
            abort();
        if (next_kept == INT_MAX)
            return;
        first = next_kept + 1;
    }
}

bool process_detach(const int *keep, size_t count)
{
    fd_close_others(STDERR_FILENO + 1, keep, count);
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(null, fd) < 0)
            return false;
    return setsid() > 0;
}

void fd_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

bool file_read(const char *path, size_t limit, struct buf *out, struct err *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat st;
    /* Only a hint, which spares a large file the copying of a buffer that grows. */
    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
        buf_reserve(out, size_min((size_t)st.st_size, limit) + LEAST_READ);
    if (fd >= 0 && fd_read_all(fd, limit, out))
        return true;
    if (errno == EFBIG)
        return fail(err, "%s is larger than the limit of %zu bytes", path, limit);
    return fail_errno(err, "cannot read %s", path);
}

bool dir_create(const char *path, mode_t mode, struct err *err)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !path[0])
        return fail_errno(err, "cannot create %s", path);

    AUTO_FREE char *copy = mem_cstr(str_from(path));
    for (char *end = copy; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        if (mkdir(copy, mode) < 0 && errno != EEXIST)
            return fail_errno(err, "cannot create %s", copy);
        *end = separator;
    }
    return true;
}

bool path_within(struct str path, struct str folder)
{
    if (str_ends(folder, STR("/")))
        folder.len--;
    return str_consume(&path, folder) && (path.len == 0 || path.ptr[0] == '/');
}
