#include "base/archive.h"

#include "base/file.h"
#include "base/holes.h"
#include "base/inode.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BATCH = 128 << 10 };

struct writer {
    int out;
    struct archive_source *source;
    struct buf pending, path;
    uint64_t holes;
    struct err *err;
};

static bool flush(struct writer *w)
{
    struct str bytes = buf_str(&w->pending);
    w->pending.len = 0;
    return fd_write_all(w->out, bytes) || fail_errno(w->err, "cannot send the files");
}

/* Only the top cannot be done without. */
static bool skip(struct writer *w, const char *reason, bool unreadable)
{
    if (!w->path.len)
        return fail(w->err, "cannot copy %s: %s", w->source->shown, reason);
    report("skipped %s/%s: %s", w->source->shown, buf_cstr(&w->path), reason);
    w->source->unreadable += unreadable;
    return true;
}

static bool skip_errno(struct writer *w)
{
    return skip(w, strerror(errno), errno != ENOENT);
}

static void add_head(struct writer *w, enum archive_kind kind, const char *name,
                     const struct stat *status)
{
    struct archive_head head = {.kind = (uint16_t)kind,
                                .mode = status->st_mode & 0777,
                                .name_len = (uint32_t)strlen(name),
                                .size = (uint64_t)status->st_size,
                                .seconds = status->st_mtim.tv_sec,
                                .nanoseconds = status->st_mtim.tv_nsec};
    buf_add(&w->pending, (struct str){(const char *)&head, sizeof head});
    buf_add(&w->pending, str_from(name));
}

static bool add_file(struct writer *w, int folder, const char *name)
{
    struct stat status;
    AUTO_CLOSE int fd =
        openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return skip_errno(w);
    if (!S_ISREG(status.st_mode))
        return skip(w, "it was replaced while it was read", true);
    uint64_t holes = w->holes + holes_size(fd, &status);
    if (holes > (uint64_t)ARCHIVE_MAX_HOLES_GIB << 30)
        return skip(w, "sparse files may have 16 GiB of holes in all; pack it with 'tar -S'", true);
    w->holes = holes;
    add_head(w, ARCHIVE_FILE, name, &status);
    for (size_t left = (size_t)status.st_size; left;) {
        size_t wanted = size_min(left, BATCH);
        ssize_t got = read(fd, buf_reserve(&w->pending, wanted), wanted);
        if (got <= 0)
            return fail(w->err, "cannot read %s%s%s: %s", w->source->shown, w->path.len ? "/" : "",
                        buf_cstr(&w->path), got ? strerror(errno) : "it shrank; try again");
        w->pending.len += (size_t)got;
        left -= (size_t)got;
        if (w->pending.len >= BATCH && !flush(w))
            return false;
    }
    return true;
}

static bool add_link(struct writer *w, int folder, const char *name, struct stat *status)
{
    char target[PATH_MAX];
    status->st_size = readlinkat(folder, name, target, sizeof target - 1);
    if (status->st_size < 0)
        return skip_errno(w);
    add_head(w, ARCHIVE_LINK, name, status);
    buf_add(&w->pending, (struct str){target, (size_t)status->st_size});
    return true;
}

static bool add_entry(struct writer *w, int folder, const char *name, unsigned depth);

static bool add_entries(struct writer *w, DIR *entries, unsigned depth)
{
    size_t length = w->path.len;
    for (struct dirent *entry; errno = 0, (entry = readdir(entries)); w->path.len = length) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        buf_add(&w->path, str_from(entry->d_name));
        if (!add_entry(w, dirfd(entries), entry->d_name, depth + 1) ||
            (w->pending.len >= BATCH && !flush(w)))
            return false;
    }
    return !errno || skip_errno(w);
}

static bool add_folder(struct writer *w, int parent, const char *name, const struct stat *status,
                       unsigned depth)
{
    if (inode_eq(status, &w->source->state))
        return skip(w, "it is Ultari's state folder", false);
    if (depth >= ARCHIVE_MAX_DEPTH)
        return skip(w, "it lies more than 256 folders deep", true);
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return skip_errno(w);
    fd_take(&fd);
    struct archive_filter *filter = w->source->filter;
    if (filter)
        filter->enter(filter, dirfd(entries), buf_str(&w->path));
    add_head(w, ARCHIVE_FOLDER, name, status);
    bool added = add_entries(w, entries, depth);
    add_head(w, ARCHIVE_LEAVE, "", status);
    if (filter)
        filter->leave(filter);
    closedir(entries);
    return added;
}

static bool add_entry(struct writer *w, int folder, const char *name, unsigned depth)
{
    struct archive_filter *filter = w->source->filter;
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return skip_errno(w);
    if (depth && S_ISDIR(status.st_mode))
        buf_add_char(&w->path, '/');
    if (depth && filter && !filter->takes(filter, buf_str(&w->path)))
        return true;
    if (S_ISDIR(status.st_mode))
        return add_folder(w, folder, name, &status, depth);
    if (S_ISLNK(status.st_mode))
        return add_link(w, folder, name, &status);
    return S_ISREG(status.st_mode) ? add_file(w, folder, name)
                                   : skip(w, "it is a socket, pipe or device", false);
}

bool archive_write(int out, struct archive_source *source, struct err *err)
{
    struct writer w = {.out = out, .source = source, .err = err};
    bool written = add_entry(&w, source->folder, source->name, 0) && flush(&w);
    buf_free(&w.pending);
    buf_free(&w.path);
    return written;
}
