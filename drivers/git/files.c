#include "drivers/git/files.h"

#include "base/holes.h"
#include "base/random.h"
#include "drivers/git/config.h"
#include "drivers/git/index.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RENAME_IF_FREE = 1 }; /* RENAME_NOREPLACE */
enum { HOLES_MAX = 64 << 10 };

static struct git_stamp stamp_from(const struct stat *st)
{
    uint64_t ns = (uint64_t)st->st_mtim.tv_sec * 1000000000 + (uint64_t)st->st_mtim.tv_nsec;
    return (struct git_stamp){st->st_ino, (uint64_t)st->st_size, ns, st->st_mode};
}

struct git_stamp git_stamp_at(int folder, const char *name)
{
    struct stat st;
    bool found = folder != -1 && fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
    return found ? stamp_from(&st) : (struct git_stamp){0};
}

struct git_stamp git_stamp_of(int fd)
{
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 ? stamp_from(&st) : (struct git_stamp){0};
}

bool git_stamp_eq(struct git_stamp a, struct git_stamp b)
{
    return a.inode == b.inode && a.size == b.size && a.modified_ns == b.modified_ns;
}

int git_open_file(int folder, const char *name)
{
    errno = ENOENT;
    AUTO_CLOSE int fd =
        folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || S_ISREG(git_stamp_of(fd).mode))
        return fd_take(&fd);
    errno = EINVAL;
    return -1;
}

int git_open_folder(int folder, const char *name)
{
    errno = ENOENT;
    if (folder < 0)
        return -1;
    int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(folder, name, flags | O_NOATIME); /* only its owner may ask for that */
    return fd < 0 && errno == EPERM ? openat(folder, name, flags) : fd;
}

bool git_is_hollow(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && holes_size(fd, &st) > HOLES_MAX;
}

bool git_read_all(int fd, size_t limit, struct buf *out)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return false;
    size_t size = (size_t)st.st_size; /* it may be growing by a hole this moment */
    if (size <= limit && holes_size(fd, &st) <= HOLES_MAX)
        return fd_read_all(fd, size_min(limit, size + HOLES_MAX), out);
    errno = EFBIG;
    return false;
}

bool git_read_file(int folder, const char *name, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = git_open_file(folder, name);
    return fd >= 0 && git_read_all(fd, limit, out);
}

size_t git_hash_size_in(int folder)
{
    AUTO_BUF struct buf config = {0};
    bool known = git_read_file(folder, "config", GIT_CONFIG_MAX, &config) || errno == ENOENT ||
                 errno == ELOOP; /* a link there is the user's own */
    return known ? git_hash_size(buf_str(&config)) : 0;
}

bool git_is_sound_index(int folder, const char *name, size_t hash_size)
{
    AUTO_BUF struct buf text = {0};
    return git_read_file(folder, name, GIT_INDEX_MAX, &text) &&
           git_index_parse_as(buf_str(&text), hash_size, &(struct git_index){0});
}

bool git_leads_out(int folder, const char *name)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_BENEATH};
    AUTO_CLOSE int fd = -1;
    /* Any rename on the machine makes the kernel doubt a ".." that it has just passed. */
    while ((fd = (int)syscall(SYS_openat2, folder, name, &how, sizeof how)) < 0 && errno == EAGAIN)
        continue;
    return fd < 0 && errno != ENOENT;
}

bool git_watch_folder(int folder)
{
    return fcntl(folder, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MODIFY | DN_ATTRIB | DN_MULTISHOT) ==
           0;
}

static bool copy_range(int fd, int source, off_t at, off_t end)
{
    ssize_t count = 1;
    while (at < end && count > 0)
        count = sendfile(fd, source, &at, (size_t)(end - at));
    return count >= 0;
}

static bool copy(int fd, int source, const struct stat *st)
{
    if (!holes_are_possible(st))
        return copy_range(fd, source, 0, st->st_size);
    for (off_t at = 0, end; holes_skip(source, st->st_size, &at, &end); at = end)
        if (lseek(fd, at, SEEK_SET) < 0 || !copy_range(fd, source, at, end))
            return false;
    return ftruncate(fd, st->st_size) == 0;
}

/* Git compares the index's time with those of the files in it. */
bool git_fill(int fd, const struct git_content *content)
{
    struct stat st;
    if (content->source < 0)
        return fd_write_all(fd, content->text);
    return fstat(content->source, &st) == 0 &&
           (content->text.ptr ? fd_write_all(fd, content->text) : copy(fd, content->source, &st)) &&
           futimens(fd, (struct timespec[]){st.st_atim, st.st_mtim}) == 0;
}

int git_create(int folder, const char *name, const struct git_content *content)
{
    AUTO_CLOSE int fd =
        openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, content->mode & 0777);
    return fd >= 0 && git_fill(fd, content) ? fd_take(&fd) : -1;
}

/* Where the file system allows, the lock has its contents before it has its name. */
static int take_lock(int folder, const char *lock, const struct git_content *content)
{
    mode_t mode = (content->mode & 0666) | S_IRUSR;
    AUTO_CLOSE int fd = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (fd >= 0 && !git_fill(fd, content))
        return -1;
    if (fd >= 0 && linkat(AT_FDCWD, fd_name(fd).text, folder, lock, AT_SYMLINK_FOLLOW) == 0)
        return fd_take(&fd);
    fd_close(&fd);
    fd = openat(folder, lock, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || git_fill(fd, content))
        return fd_take(&fd);
    int error = errno;
    unlinkat(folder, lock, 0);
    errno = error;
    return -1;
}

bool git_replace(int folder, const char *name, const struct git_content *content,
                 struct git_stamp *stamp)
{
    char lock[NAME_MAX + 8];
    (void)snprintf(lock, sizeof lock, "%s.lock", name);
    errno = EAGAIN;
    if (git_stamp_at(folder, lock).mode)
        return false;
    AUTO_CLOSE int fd =
        take_lock(folder, lock, content ? content : &(struct git_content){.source = -1});
    if (fd < 0) {
        errno = errno == EEXIST ? EAGAIN : errno;
        return false;
    }
    struct git_stamp next = content ? git_stamp_of(fd) : (struct git_stamp){0};
    bool unchanged = git_stamp_eq(git_stamp_at(folder, name), *stamp);
    bool done = unchanged &&
                (content ? renameat(folder, lock, folder, name) : unlinkat(folder, name, 0)) == 0;
    int error = unchanged ? errno : EAGAIN;
    if (!done || !content)
        unlinkat(folder, lock, 0);
    if (done)
        *stamp = next;
    errno = error;
    return done;
}

struct aside_name aside_name(const char *name)
{
    struct aside_name aside;
    uint32_t tag;
    random_fill(&tag, sizeof tag);
    (void)snprintf(aside.text, sizeof aside.text, "%.200s.set-aside-%08" PRIx32, name, tag);
    return aside;
}

bool aside_move(int folder, const char *name, const struct aside_name *aside)
{
    struct stat st;
    if (fstat(folder, &st) == 0 && !(st.st_mode & S_IWUSR))
        (void)chmod(fd_name(folder).text, (st.st_mode & 07777) | S_IWUSR);
    return syscall(SYS_renameat2, folder, name, folder, aside->text, RENAME_IF_FREE) == 0;
}
