/* An engine shows an image's files only through a container, which takes as long to make as the
 * sandbox's own. An image never changes, so each answer is kept. */
#include "drivers/engine/images.h"

#include "base/digest.h"
#include "base/encode.h"
#include "base/file.h"
#include "drivers/engine/container.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The first byte of a kept answer; the file's own follow. */
enum { PRESENT = '+', ABSENT = '-' };
enum { MOST_LINKS = 8 };

static void free_tar(struct archive **tar)
{
    archive_read_free(*tar);
}

static la_ssize_t supply(struct archive *tar, void *context, const void **bytes)
{
    (void)tar;
    struct str *rest = context, all = *rest;
    *bytes = all.ptr;
    *rest = STR("");
    return (la_ssize_t)all.len;
}

static bool take_content(struct archive *tar, struct archive_entry *entry, struct buf *answer)
{
    size_t size = (size_t)archive_entry_size(entry);
    if (archive_entry_filetype(entry) != AE_IFREG || size > IMAGE_TEXT_MAX)
        return false;
    buf_add_char(answer, PRESENT);
    if (archive_read_data(tar, buf_reserve(answer, size), size) != (ssize_t)size)
        return false;
    answer->len += size;
    return true;
}

static bool copy_out(struct container *container, const char *path, struct buf *answer,
                     struct err *err)
{
    struct engine *engine = container->engine;
    for (unsigned links = 0; links < MOST_LINKS; links++) {
        AUTO_BUF struct buf route = {0};
        buf_printf(&route, "/containers/%s/archive?path=", container->name);
        percent_encode(&route, str_from(path));
        if (!engine_call(engine, "GET", buf_cstr(&route), STR(""), err)) {
            buf_add_char(answer, ABSENT);
            /* The status is the same if the container is gone, as after a prune. */
            return engine->status == 404 && container_inspect(container, err);
        }
        struct str bytes = buf_str(&engine->reply.body);
        CLEANUP(free_tar) struct archive *tar = archive_read_new();
        struct archive_entry *entry;
        archive_read_support_format_tar(tar);
        if (archive_read_open(tar, &bytes, NULL, supply, NULL) ||
            archive_read_next_header(tar, &entry) < ARCHIVE_WARN)
            break;
        const char *target = archive_entry_symlink(entry);
        if (!target)
            return take_content(tar, entry, answer) ||
                   fail(err, "it is no regular file of at most %d bytes", IMAGE_TEXT_MAX);
        size_t kept = target[0] == '/' ? 0 : str_find_last(str_from(path), '/') + 1;
        path = arena_printf(engine->arena, "%.*s%s", (int)kept, path, target);
    }
    return fail(err, "it leads to no file");
}

static bool ask_engine(struct engine *engine, const char *id, const char *path, struct buf *answer,
                       struct err *err)
{
    struct container container = {.engine = engine, .lease = -1};
    struct err left_for_later;
    bool copied =
        container_create_idle(&container, id, err) && copy_out(&container, path, answer, err);
    (void)!container_remove(&container, &left_for_later);
    return copied || fail_prefix(err, "cannot read the image's %s", path);
}

/* Failing to costs only time. */
static void keep(const char *folder, const char *name, struct str answer)
{
    AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd >= 0 && fd_write_all(fd, answer) && fdatasync(fd) == 0)
        (void)!linkat(AT_FDCWD, fd_name(fd).text, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
}

bool engine_read_file(const struct image_files *files, const char *path, struct buf *out,
                      bool *found, struct err *err)
{
    const struct image *image = CONTAINER_OF(files, const struct image, files);
    AUTO_ARENA struct arena arena = {0};
    AUTO_ENGINE struct engine engine = ENGINE(image->engine, &arena);
    const char *folder = engine_folder(&engine, err);
    if (!folder)
        return false;
    AUTO_BUF struct buf name = {0};
    AUTO_BUF struct buf answer = {0};
    struct digest key = digest_sha256(str_from(arena_printf(&arena, "%s%s", image->id, path)));
    buf_printf(&name, "%s/file-", folder);
    buf_add_hex(&name, key.bytes, sizeof key.bytes);

    struct err why;
    if (!file_read(buf_cstr(&name), IMAGE_TEXT_MAX + 1, &answer, &why) || !answer.len) {
        buf_clear(&answer);
        if (!ask_engine(&engine, image->id, path, &answer, &why))
            return fail(err, "%s", why.text);
        keep(folder, buf_cstr(&name), buf_str(&answer));
    }
    *found = answer.ptr[0] == PRESENT;
    buf_add(out, str_skip(buf_str(&answer), 1));
    return true;
}
