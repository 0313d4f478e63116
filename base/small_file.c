#include "base/small_file.h"

#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool small_file_read(int folder, const char *name, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return false;
    if (S_ISREG(st.st_mode))
        return fd_read_all(fd, limit, out);
    errno = EINVAL;
    return false;
}

bool small_file_set(int folder, const char *name, const char *value)
{
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, str_from(value));
}

bool small_file_create(const char *path, mode_t mode, struct str contents)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    if (fd_write_all(fd, contents) && fsync(fd) == 0)
        return true;
    int error = errno;
    (void)unlink(path);
    errno = error;
    return false;
}

bool small_file_replace(int folder, const char *name, struct str contents)
{
    AUTO_BUF struct buf draft = {0};
    buf_printf(&draft, "%s.new", name);
    const char *draft_name = buf_cstr(&draft);
    AUTO_CLOSE int fd = openat(folder, draft_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return fd >= 0 && fd_write_all(fd, contents) && fsync(fd) == 0 &&
           renameat(folder, draft_name, folder, name) == 0;
}
