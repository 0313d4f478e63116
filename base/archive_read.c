#include "base/archive.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/pathname.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BATCH = 128 << 10, HOLE_MIN = 4096 };
enum { FOLDER_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC };

struct reader {
    int in;
    struct str unread;
    struct buf path; /* for messages */
    char unfinished[40];
    const struct archive_destination *only_adds_to; /* or NULL */
    struct err *err;
    char bytes[BATCH];
};

struct entry {
    struct archive_head head;
    char name[NAME_MAX + 1];
};

/* The next bytes, at most `limit`; none if the stream has ended. */
static struct str take_some(struct reader *r, uint64_t limit)
{
    ssize_t got = r->unread.len ? 0 : read(r->in, r->bytes, sizeof r->bytes);
    if (got > 0)
        r->unread = (struct str){r->bytes, (size_t)got};
    struct str some = str_head(r->unread, limit);
    r->unread = str_skip(r->unread, some.len);
    if (!some.len)
        err_set(r->err, "the transfer broke off");
    return some;
}

static bool take(struct reader *r, void *out, size_t len)
{
    for (size_t done = 0; done < len;) {
        struct str some = take_some(r, len - done);
        if (!some.len)
            return false;
        memcpy((char *)out + done, some.ptr, some.len);
        done += some.len;
    }
    return true;
}

static bool malformed(struct reader *r)
{
    return fail(r->err, "the other side of the transfer sent nonsense, and was cut off");
}

static bool cannot_write(struct reader *r)
{
    return fail_errno(r->err, "cannot write %s", buf_cstr(&r->path));
}

static bool take_entry(struct reader *r, struct entry *entry)
{
    *entry = (struct entry){0};
    if (!take(r, &entry->head, sizeof entry->head))
        return false;
    return entry->head.name_len <= NAME_MAX ? take(r, entry->name, entry->head.name_len)
                                            : malformed(r);
}

static bool has_plain_name(const struct entry *entry)
{
    const char *name = entry->name;
    return *name && strlen(name) == entry->head.name_len && !strchr(name, '/') &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static bool write_sparsely(int fd, struct str bytes, bool is_last)
{
    if (is_last || bytes.len < HOLE_MIN || bytes.ptr[0] ||
        memcmp(bytes.ptr, bytes.ptr + 1, bytes.len - 1) != 0)
        return fd_write_all(fd, bytes);
    return lseek(fd, (off_t)bytes.len, SEEK_CUR) >= 0;
}

static bool fill_file(struct reader *r, int fd, const struct archive_head *head)
{
    for (uint64_t left = head->size; left;) {
        struct str some = take_some(r, left);
        if (!some.len)
            return false;
        if (!write_sparsely(fd, some, some.len == left))
            return cannot_write(r);
        left -= some.len;
    }
    /* Some file systems hold neither, and the contents matter more. */
    fchmod(fd, head->mode & 0777);
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {head->seconds, head->nanoseconds}});
    return true;
}

/* Renaming replaces a link, hard or symbolic, where opening would write through it. */
static bool replace(struct reader *r, int folder, const char *name)
{
    return renameat(folder, r->unfinished, folder, name) == 0 || cannot_write(r);
}

static bool give_name(int fd, int folder, const char *name)
{
    return linkat(AT_FDCWD, fd_name(fd).text, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

/* It has no name until it is whole, so a kill leaves nothing, where the file system allows. */
static bool make_file(struct reader *r, int folder, const char *name,
                      const struct archive_head *head)
{
    AUTO_CLOSE int fd = openat(folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (fd >= 0 && access(fd_name(fd).text, F_OK) == 0)
        return fill_file(r, fd, head) &&
               (give_name(fd, folder, name) ||
                (give_name(fd, folder, r->unfinished) ? replace(r, folder, name)
                                                      : cannot_write(r)));
    fd_close(&fd);
    fd = openat(folder, r->unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return cannot_write(r);
    return fill_file(r, fd, head) &&
           (close(fd_take(&fd)) == 0 ? replace(r, folder, name) : cannot_write(r));
}

static bool make_link(struct reader *r, int folder, const struct archive_head *head)
{
    char target[PATH_MAX] = "";
    if (head->size >= sizeof target)
        return malformed(r);
    return take(r, target, head->size) &&
           (symlinkat(target, folder, r->unfinished) == 0 || cannot_write(r));
}

static bool put_leaf(struct reader *r, int folder, const char *name,
                     const struct archive_head *head)
{
    if (head->kind == ARCHIVE_FILE ? make_file(r, folder, name, head)
                                   : make_link(r, folder, head) && replace(r, folder, name))
        return true;
    unlinkat(folder, r->unfinished, 0);
    return false;
}

static bool put(struct reader *r, int folder, const char *name, const struct archive_head *head,
                unsigned depth);

static bool may_add(struct reader *r, int folder, const char *name)
{
    const struct archive_destination *to = r->only_adds_to;
    struct stat status;
    if (!strchr(to->name, '.') && name[0] != '.' &&
        fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return true;
    return fail(r->err,
                "%s is a folder, and would write %s/%s; if you expect a folder, write it as %s/",
                to->name, to->path, name, to->name);
}

static bool put_entries(struct reader *r, int folder, unsigned depth)
{
    for (struct entry entry; take_entry(r, &entry);) {
        if (entry.head.kind == ARCHIVE_LEAVE)
            return true;
        if (!has_plain_name(&entry))
            return malformed(r);
        if ((!depth && r->only_adds_to && !may_add(r, folder, entry.name)) ||
            !put(r, folder, entry.name, &entry.head, depth + 1))
            break;
    }
    return false;
}

static bool put_folder(struct reader *r, int parent, const char *name, mode_t mode, unsigned depth)
{
    if (depth >= ARCHIVE_MAX_DEPTH)
        return malformed(r);
    bool is_new = mkdirat(parent, name, 0700) == 0;
    if (!is_new && errno != EEXIST)
        return cannot_write(r);
    AUTO_CLOSE int folder = openat(parent, name, is_new ? FOLDER_FLAGS & ~O_PATH : FOLDER_FLAGS);
    if (folder < 0 && errno == ENOTDIR)
        return fail(r->err,
                    "%s is a file or a symbolic link, where a folder is to go; remove it first",
                    buf_cstr(&r->path));
    if (folder < 0)
        return cannot_write(r);
    bool filled = put_entries(r, folder, depth);
    if (is_new)
        fchmod(folder, mode & 0777);
    return filled;
}

static bool put(struct reader *r, int folder, const char *name, const struct archive_head *head,
                unsigned depth)
{
    if (head->kind < ARCHIVE_FILE || head->kind > ARCHIVE_FOLDER)
        return malformed(r);
    size_t length = r->path.len;
    if (strcmp(name, ".") != 0)
        buf_printf(&r->path, "/%s", name);
    bool done = head->kind == ARCHIVE_FOLDER ? put_folder(r, folder, name, head->mode, depth)
                                             : put_leaf(r, folder, name, head);
    r->path.len = length;
    return done;
}

static int make_folders(struct reader *r, struct str path)
{
    int folder = open("/", FOLDER_FLAGS);
    for (struct str part; folder >= 0 && str_next(&path, '/', &part);) {
        if (!part.len)
            continue;
        AUTO_CLOSE int parent = folder;
        AUTO_FREE char *name = mem_cstr(part);
        buf_printf(&r->path, "/%s", name);
        folder = openat(parent, name, FOLDER_FLAGS);
        if (folder < 0 && errno == ENOENT && (mkdirat(parent, name, 0777) == 0 || errno == EEXIST))
            folder = openat(parent, name, FOLDER_FLAGS);
    }
    return folder;
}

static void note_entry(void *found, UNUSED const char *name, UNUSED unsigned type)
{
    *(bool *)found = true;
}

static bool is_empty(const char *path)
{
    AUTO_CLOSE int folder = open(path, FOLDER_FLAGS & ~O_PATH);
    bool found = folder < 0;
    folder_visit(folder, note_entry, &found);
    return !found;
}

/* The top's name is the reader's own choice, whatever the stream says. */
static bool put_top(struct reader *r, const struct archive_destination *to)
{
    struct entry top;
    struct stat status;
    if (!take_entry(r, &top))
        return false;
    struct str path = str_from(to->path);
    const char *name = to->name;
    bool exists = lstat(to->path, &status) == 0 && S_ISDIR(status.st_mode);
    if (top.head.kind == ARCHIVE_FOLDER ? to->merge && !exists : !to->is_folder && !exists) {
        path = pathname_folder(path);
        name = to->path + path.len + 1;
    } else if (top.head.kind == ARCHIVE_FOLDER && to->merge) {
        name = ".";
        r->only_adds_to = to->may_mean_file && !is_empty(to->path) ? to : NULL;
    }
    AUTO_CLOSE int folder = make_folders(r, path);
    return folder < 0 ? cannot_write(r) : put(r, folder, name, &top.head, 0);
}

bool archive_read(int in, const struct archive_destination *destination, struct err *err)
{
    AUTO_FREE struct reader *r = NEW(struct reader);
    r->in = in;
    r->err = err;
    unsigned long random = 0;
    (void)!getrandom(&random, sizeof random, 0);
    (void)snprintf(r->unfinished, sizeof r->unfinished, ".ultari-%016lx", random);
    bool done = put_top(r, destination);
    buf_free(&r->path);
    return done;
}
