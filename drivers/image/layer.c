#include "drivers/image/layer.h"

#include "base/file.h"
#include "drivers/image/changes.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"

enum {
    TAR_BLOCK = 512,
    LARGE_FILE = 1 << 20,       /* the free space is looked at first */
    LONGEST_PADDING = 16 << 20, /* after the end of the archive */
};

struct reading {
    struct layers *onto;
    const struct layer *layer;
    struct unpacker *unpacker;
    struct archive *tar;
    struct changes changes;
    uint64_t streamed, entries;
    bool source_failed; /* and err says why */
    struct err *err;
};

/* A name in the archive, without empty and "." parts. `name` is "" for the root. */
struct entry_path {
    char folder[PATH_MAX];
    char name[NAME_MAX + 1];
};

static bool too_large(struct err *err)
{
    return fail(err, "it unpacks to more than %u GiB, which is the limit; use a smaller image",
                (unsigned)(IMAGE_MOST_BYTES >> 30));
}

static la_ssize_t supply(struct archive *tar, void *context, const void **bytes)
{
    (void)tar;
    struct reading *r = context;
    struct str piece = {0};
    r->source_failed = !unpacker_next(r->unpacker, &piece, r->err) ||
                       ((r->streamed += piece.len) > IMAGE_MOST_BYTES && !too_large(r->err));
    *bytes = piece.ptr;
    return r->source_failed ? -1 : (la_ssize_t)piece.len;
}

static bool unreadable(struct reading *r)
{
    const char *why = archive_error_string(r->tar);
    if (r->source_failed)
        return false;
    if (!r->entries)
        return fail(r->err, "it is not a tar archive, plain or in gzip or zstd; decompress any "
                            "other first, and build a Dockerfile with an engine");
    return fail(r->err, "it is damaged or cut short (%s); get a new copy",
                why ? why : "no end mark");
}

static bool split_path(const char *text, struct entry_path *out, struct err *err)
{
    size_t used = 0;
    out->folder[0] = out->name[0] = '\0';
    if (!text || strlen(text) >= sizeof out->folder)
        return fail(err, "an entry's name is missing or too long; rebuild the image");
    for (struct str rest = str_from(text), part; str_next(&rest, '/', &part);) {
        if (str_eq(part, STR("..")))
            return fail(err, "'%.200s' has a '..' part, as no sound image has; do not use it",
                        text);
        if (!part.len || str_eq(part, STR(".")))
            continue;
        if (out->name[0]) {
            if (used)
                out->folder[used++] = '/';
            used = (size_t)(stpcpy(out->folder + used, out->name) - out->folder);
        }
        if (!str_to_cstr(part, out->name, sizeof out->name))
            return fail(err, "a part of '%.200s' is too long; rebuild the image", text);
    }
    return true;
}

static bool count_entry(struct reading *r, struct archive_entry *entry)
{
    struct layers *onto = r->onto;
    uint64_t size = (uint64_t)archive_entry_size(entry);
    struct statvfs disk;
    r->entries++;
    if (++onto->entries + r->changes.implied > IMAGE_MOST_ENTRIES)
        return fail(r->err, "it has more than %d entries, which is the limit; use a smaller image",
                    IMAGE_MOST_ENTRIES);
    if (size > IMAGE_MOST_BYTES - onto->bytes)
        return too_large(r->err);
    onto->bytes += size;
    if (size >= LARGE_FILE && !archive_entry_sparse_count(entry) &&
        fstatvfs(onto->root, &disk) == 0 && disk.f_blocks && size / disk.f_frsize > disk.f_bavail)
        return fail(r->err,
                    "it has a file of %ju MiB, for which the disk has no room; free some, or set "
                    "ULTARI_HOME to a larger one",
                    (uintmax_t)(size >> 20));
    return true;
}

static bool cannot_make(struct reading *r, struct archive_entry *entry)
{
    return fail_errno(r->err, "cannot unpack '%.200s'", archive_entry_pathname(entry));
}

static struct timespec time_of(struct archive_entry *entry)
{
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

/* A sparse file comes in pieces with gaps between. */
static bool add_file(struct reading *r, struct archive_entry *entry, const char *name)
{
    AUTO_CLOSE int fd = changes_add_file(&r->changes, name);
    if (fd < 0)
        return cannot_make(r, entry);
    la_int64_t size = archive_entry_size(entry), end = 0, offset;
    const void *bytes;
    size_t len;
    int status;
    while ((status = archive_read_data_block(r->tar, &bytes, &len, &offset)) == ARCHIVE_OK) {
        if (offset < end || offset > size || len > (uint64_t)(size - offset))
            return unreadable(r);
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) ||
            !fd_write_all(fd, (struct str){bytes, len}))
            return cannot_make(r, entry);
        end = len ? offset + (la_int64_t)len : offset;
    }
    if (status != ARCHIVE_EOF)
        return unreadable(r);
    struct timespec when = time_of(entry);
    bool finished = (!archive_entry_sparse_count(entry) || ftruncate(fd, size) == 0) &&
                    fchmod(fd, (archive_entry_perm(entry) & 0777) | S_IRUSR) == 0 &&
                    futimens(fd, (struct timespec[]){when, when}) == 0;
    return finished || cannot_make(r, entry);
}

static bool add_hard_link(struct reading *r, struct archive_entry *entry, const char *name)
{
    struct entry_path target;
    const char *text = archive_entry_hardlink(entry);
    return split_path(text, &target, r->err) &&
           (changes_add_hard_link(&r->changes, name, target.folder, target.name) ||
            fail_errno(r->err, "cannot link '%.200s' to '%.200s' within the image",
                       archive_entry_pathname(entry), text));
}

static bool add_whiteout(struct reading *r, struct archive_entry *entry, const char *name)
{
    const char *victim = name + strlen(WHITEOUT);
    if (!*victim || strcmp(victim, ".") == 0 || strcmp(victim, "..") == 0)
        return fail(r->err, "the whiteout '%.200s' names no file; do not use this image",
                    archive_entry_pathname(entry));
    return changes_white_out(&r->changes, strcmp(name, OPAQUE) == 0 ? NULL : victim) ||
           cannot_make(r, entry);
}

static bool add_entry(struct reading *r, struct archive_entry *entry)
{
    struct entry_path path;
    if (!count_entry(r, entry) || !split_path(archive_entry_pathname(entry), &path, r->err))
        return false;
    if (!path.name[0])
        return true;
    bool whiteout = r->layer->stacked && str_starts(str_from(path.name), STR(WHITEOUT));
    /* Where a file has replaced a folder, some builders still white out what that held. */
    if (!changes_enter(&r->changes, path.folder))
        return (whiteout && errno == ENOTDIR) || cannot_make(r, entry);
    if (whiteout)
        return add_whiteout(r, entry, path.name);
    if (archive_entry_hardlink(entry))
        return add_hard_link(r, entry, path.name);

    const char *target = archive_entry_symlink(entry);
    mode_t mode = (archive_entry_perm(entry) & 01777) | S_IRWXU;
    bool made;
    switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
        return add_file(r, entry, path.name);
    case AE_IFDIR:
        made = changes_add_folder(&r->changes, path.name, mode);
        break;
    case AE_IFLNK:
        made = changes_add_link(&r->changes, path.name, target ? target : "");
        break;
    default:
        return changes_add_nothing(&r->changes, path.name) || cannot_make(r, entry);
    }
    return (made && changes_set_time(&r->changes, path.name, time_of(entry))) ||
           cannot_make(r, entry);
}

static bool add_entries(struct reading *r)
{
    archive_read_support_format_tar(r->tar);
    /* A layer that changes nothing may have no bytes at all. */
    if (archive_read_open(r->tar, r, NULL, supply, NULL) != ARCHIVE_OK)
        return (r->layer->stacked && !r->streamed && !r->source_failed) || unreadable(r);
    struct archive_entry *entry;
    int status;
    /* The warning is of a name that is not ASCII, which is then kept byte for byte. */
    while ((status = archive_read_next_header(r->tar, &entry)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN)
        if (!add_entry(r, entry))
            return false;
    bool marked =
        archive_filter_bytes(r->tar, 0) - archive_read_header_position(r->tar) >= TAR_BLOCK;
    return (status == ARCHIVE_EOF && (r->layer->stacked || (marked && r->entries))) ||
           unreadable(r);
}

/* Digests and checksums cover what follows the last entry too. */
static bool read_padding(struct reading *r)
{
    struct str piece;
    for (size_t padding = 0; padding <= LONGEST_PADDING; padding += piece.len) {
        if (!unpacker_next(r->unpacker, &piece, r->err))
            return false;
        if (!piece.len)
            return true;
    }
    return fail(r->err, "much follows the end of its tar archive; get a new copy");
}

bool layer_apply(struct layers *onto, struct layer *layer, struct err *err)
{
    AUTO_UNPACKER struct unpacker *unpacker = unpacker_new(layer->fd);
    struct reading r = {.onto = onto,
                        .layer = layer,
                        .unpacker = unpacker,
                        .tar = archive_read_new(),
                        .changes = {.root = onto->root, .folder = -1},
                        .err = err};
    if (!r.tar)
        abort();
    mode_t mask = umask(0);
    bool applied = add_entries(&r) && read_padding(&r);
    umask(mask);
    onto->entries += r.changes.implied;
    changes_free(&r.changes);
    archive_read_free(r.tar);
    unpacker_digests(unpacker, &layer->packed, &layer->plain);
    return applied;
}
