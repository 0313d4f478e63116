#include "cli/review/held.h"

#include "base/pathwalk.h"
#include "drivers/git/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { BLOCK = 64 << 10, NS = 1000000000 };

struct sides sides_open(const struct held *held, const struct held_change *change)
{
    const struct held_layer *layer = &held->layers[change->layer];
    struct str below = str_from(change->path + strlen(layer->root));
    size_t slash = str_find_last(below, '/');
    AUTO_FREE char *folder = mem_cstr(slash ? str_skip(str_head(below, slash), 1) : STR("."));
    return (struct sides){path_open_literal(layer->host, folder, O_PATH | O_DIRECTORY),
                          path_open_literal(layer->upper, folder, O_PATH | O_DIRECTORY),
                          below.ptr + slash + 1};
}

void sides_close(struct sides *sides)
{
    fd_close(&sides->host);
    fd_close(&sides->upper);
}

static uint64_t in_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS + (uint64_t)time.tv_nsec;
}

struct held_stamp side_stamp(int folder, const char *name)
{
    struct stat st;
    if (folder < 0 || fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return (struct held_stamp){0};
    return (struct held_stamp){st.st_mode, st.st_ino, (uint64_t)st.st_size, in_ns(st.st_mtim),
                               in_ns(st.st_ctim)};
}

/* Some file systems keep whole seconds. */
bool held_changed_since(const struct held *held, struct held_stamp stamp)
{
    return stamp.changed_ns + (stamp.changed_ns % NS ? 0 : NS) > held->since_ns;
}

bool side_read(int folder, const char *name, size_t limit, struct buf *out)
{
    uint64_t mode = side_stamp(folder, name).mode;
    AUTO_CLOSE int fd = S_ISREG(mode) ? git_open_file(folder, name) : -1;
    if (!S_ISLNK(mode))
        return !S_ISREG(mode) || (fd >= 0 && fd_read_all(fd, limit, out));
    ssize_t length = readlinkat(folder, name, buf_reserve(out, PATH_MAX), PATH_MAX);
    out->len += length < 0 ? 0 : (size_t)length;
    return length >= 0;
}

static bool have_same_bytes(const struct sides *sides)
{
    AUTO_CLOSE int host = git_open_file(sides->host, sides->name);
    AUTO_CLOSE int upper = git_open_file(sides->upper, sides->name);
    for (char ours[BLOCK], theirs[BLOCK];;) {
        ssize_t length = read(host, ours, BLOCK);
        if (length < 0 || read(upper, theirs, BLOCK) != length ||
            memcmp(ours, theirs, (size_t)length) != 0)
            return false;
        if (!length)
            return true;
    }
}

bool sides_agree(const struct sides *sides, const struct held_change *change)
{
    struct held_stamp host = side_stamp(sides->host, sides->name);
    if ((host.mode & (S_IFMT | 0777)) != (change->mode & (S_IFMT | 0777)))
        return false;
    if (!change->mode || S_ISDIR(change->mode))
        return true;
    if (S_ISREG(change->mode))
        return host.size == side_stamp(sides->upper, sides->name).size && have_same_bytes(sides);
    AUTO_BUF struct buf ours = {0}, theirs = {0};
    return side_read(sides->host, sides->name, PATH_MAX, &ours) &&
           side_read(sides->upper, sides->name, PATH_MAX, &theirs) &&
           str_eq(buf_str(&ours), buf_str(&theirs));
}
