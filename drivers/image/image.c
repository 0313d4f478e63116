#include "drivers/image/image.h"

#include "base/pathwalk.h"
#include "drivers/image/import.h"
#include "drivers/image/pull.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

bool image_read_file(const struct image_files *files, const char *path, struct buf *out,
                     bool *found, struct err *err)
{
    const struct image *image = CONTAINER_OF(files, const struct image, files);
    AUTO_CLOSE int root = open(image->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return fail_errno(err, "cannot open %s", image->root);
    AUTO_CLOSE int fd = path_open_rooted(root, path, O_RDONLY);
    *found = fd >= 0;
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    return (fd >= 0 && fd_read_all(fd, IMAGE_TEXT_MAX, out)) ||
           fail_errno(err, "cannot read the image's %s", path);
}

bool image_lookup(const struct store *store, const char *given, const char **name, const char **id,
                  struct err *err)
{
    struct reference reference;
    struct err ignored;
    *name = given;
    if (!store_find(store, given, id, err))
        return false;
    if (*id || !reference_parse(store->arena, given, &reference, &ignored))
        return true;
    *name = reference.name;
    return store_find(store, *name, id, err);
}

/* By its spelling alone: what a workload leaves in the project must not stand in for an image. */
static bool is_path(const char *from)
{
    static const char *const endings[] = {".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst"};
    if (from[0] == '/' || from[0] == '.' || str_ends(str_from(from), STR("/")))
        return true;
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (str_ends(str_from(from), str_from(endings[i])))
            return true;
    return false;
}

enum image_origin image_origin(const char *from)
{
    AUTO_ARENA struct arena arena = {0};
    struct store store;
    struct err ignored;
    const char *name, *id = NULL;
    if (is_path(from))
        return IMAGE_FILE;
    bool known =
        store_open(&arena, &store, &ignored) && image_lookup(&store, from, &name, &id, &ignored);
    return known && id ? IMAGE_STORED : IMAGE_ELSEWHERE;
}

static bool open_image(struct arena *arena, const char *given, struct image *out, struct err *err)
{
    struct store store;
    const char *name;
    yyjson_val *about;
    *out = (struct image){.files = {image_read_file}, .hold = -1};
    if (!store_open(arena, &store, err) || !image_lookup(&store, given, &name, &out->id, err))
        return false;
    if (!out->id)
        return image_missing(given, err);
    const char *folder = store_folder(&store, out->id);
    AUTO_FREE char *real = realpath(folder, NULL);
    AUTO_CLOSE int hold = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!real || hold < 0 || flock(hold, LOCK_SH) < 0)
        return fail_errno(err, "cannot open %s", folder);
    out->root = arena_printf(arena, "%s/root", real);
    if (!store_about(&store, out->id, &about, err) ||
        !image_config_read(arena, yyjson_obj_get(about, "config"), &out->files, &out->config, err))
        return false;
    out->hold = fd_take(&hold);
    return true;
}

bool image_missing(const char *name, struct err *err)
{
    return fail(err, "there is no image '%.200s'; 'ultari image list' shows those there are", name);
}

/* A name that changes whenever the file does; NULL for what is no regular file. */
static const char *name_for_file(struct arena *arena, const char *path)
{
    struct stat st;
    if (stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return NULL;
    return arena_printf(arena, STORE_FILE_NAME "%ju %ju %jd %jd.%09ld", (uintmax_t)st.st_dev,
                        (uintmax_t)st.st_ino, (intmax_t)st.st_size, (intmax_t)st.st_ctim.tv_sec,
                        st.st_ctim.tv_nsec);
}

/* The file's own names are not taken: running it must not change what another name means. */
static bool obtain_file(struct store *store, const char *path, const char **id, struct err *err)
{
    const char *name = name_for_file(store->arena, path);
    struct imported *images;
    size_t count;
    if (name && !store_find(store, name, id, err))
        return false;
    if (name && *id)
        return true;
    if (!image_import(store, path, &images, &count, err))
        return false;
    *id = images[0].id;
    for (size_t i = 1; i < count; i++)
        if (strcmp(images[i].id, *id) != 0)
            return fail(err,
                        "%s holds several images; run 'ultari image import' on it, then "
                        "give --from the name of one",
                        path);
    return !name || store_name(store, name, *id, err);
}

static bool obtain(struct arena *arena, const char *from, struct image *out, struct err *err)
{
    AUTO_STORE struct store store = {0};
    struct reference reference;
    const char *id = from;
    enum image_origin origin = image_origin(from);
    if (!store_open(arena, &store, err) ||
        (origin == IMAGE_FILE && !obtain_file(&store, from, &id, err)))
        return false;
    if (origin == IMAGE_ELSEWHERE && !(reference_parse(arena, from, &reference, err) &&
                                       image_pull(&store, &reference, &id, err)))
        return false;
    return open_image(arena, id, out, err);
}

bool image_find(struct arena *arena, const char *name, bool fetch, struct image *out,
                struct err *err)
{
    return fetch ? obtain(arena, name, out, err) : open_image(arena, name, out, err);
}
