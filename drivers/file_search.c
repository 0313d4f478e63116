#include "drivers/file_search.h"

#include "base/buf.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { NAMES_MAX = 5000000 };

struct walk {
    struct file_search *search;
    const struct file_pattern *pattern;
    struct buf *path;
    size_t start; /* of the part of the path that is matched */
    struct err *err;
};

static bool is_folder(const struct walk *walk, DIR *parent, const struct dirent *child)
{
    bool follow = walk->pattern->depth != UINT_MAX;
    struct stat st;
    if (child->d_type != DT_UNKNOWN && (child->d_type != DT_LNK || !follow))
        return child->d_type == DT_DIR;
    return fstatat(dirfd(parent), child->d_name, &st, follow ? 0 : AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(st.st_mode);
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

static bool descend(struct walk *walk, unsigned depth)
{
    struct file_search *search = walk->search;
    struct buf *path = walk->path;
    const char *name = path->len ? buf_cstr(path) : "/";
    const char *source = search->source_of ? search->source_of(search->context, name) : name;
    CLEANUP(close_folder) DIR *folder = source ? opendir(source) : NULL;
    if (!source || (!folder && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)))
        return true;
    if (!folder)
        return errno == EACCES ? search->found(search->context, name, true)
                               : fail_errno(walk->err, "cannot search %.300s", name);
    size_t length = path->len;
    for (const struct dirent *child; (child = readdir(folder)); path->len = length) {
        if (str_choice(".|..", str_from(child->d_name)) >= 0)
            continue;
        if (++search->names > NAMES_MAX)
            return fail(walk->err,
                        "there are over %d names to search; start the glob in a narrower folder",
                        NAMES_MAX);
        buf_add_char(path, '/');
        buf_add(path, str_from(child->d_name));
        bool ok = glob_match(walk->pattern->below, str_skip(buf_str(path), walk->start))
                      ? search->found(search->context, buf_cstr(path), false)
                      : depth == 1 || !is_folder(walk, folder, child) || descend(walk, depth - 1);
        if (!ok)
            return false;
    }
    return true;
}

bool file_search(struct file_search *search, const struct file_pattern *pattern, const char *folder,
                 struct err *err)
{
    AUTO_BUF struct buf path = {0};
    buf_add(&path, str_from(folder[1] ? folder : ""));
    return descend(&(struct walk){search, pattern, &path, path.len, err}, pattern->depth);
}
