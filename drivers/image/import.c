/* An archive is first unpacked as if it were a root file system, which takes one pass and no
 * seeking. What it holds then shows whether it was a layout instead. */
#include "drivers/image/import.h"

#include "base/pathwalk.h"
#include "drivers/image/layer.h"
#include "drivers/image/manifest.h"
#include "drivers/image/reference.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define DOCKER_MANIFEST "manifest.json"

struct import {
    struct blobs blobs;
    struct arena *arena;
    int layout;
    const char *stem; /* the file's name, without folders and endings */
    struct imported *images;
    size_t count;
};

static int open_blob(struct blobs *blobs, const struct descriptor *blob, struct err *err)
{
    struct import *import = CONTAINER_OF(blobs, struct import, blobs);
    const char *file = blob->file ? blob->file
                                  : arena_printf(import->arena, "blobs/sha256/%s",
                                                 blob->digest + strlen(CONTENT_ID_PREFIX));
    struct stat st;
    AUTO_CLOSE int fd = path_open_rooted(import->layout, file, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && errno != ENOENT)
        err_set_errno(err, "cannot open %.200s", file);
    else if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        err_set(err, "it lacks the file %.200s; save the image again", file);
    else
        return fd_take(&fd);
    return -1;
}

static bool has_file(const struct import *import, const char *name)
{
    return faccessat(import->layout, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool read_file(struct import *import, const char *name, yyjson_val **out, struct err *err)
{
    return manifest_read(&import->blobs, &(struct descriptor){.file = name}, out, err);
}

/* Takes those of the candidates that are names; with none, the stem. */
static void add_image(struct import *import, const char *id, const char *const *candidates)
{
    const char **names = NULL;
    size_t count = 0;
    struct reference reference;
    struct err ignored;
    for (; *candidates; candidates++)
        if (reference_parse(import->arena, *candidates, &reference, &ignored))
            *ARENA_PUSH(import->arena, names, count) = reference.name;
    if (!count && !import->count &&
        reference_parse(import->arena, import->stem, &reference, &ignored))
        *ARENA_PUSH(import->arena, names, count) = reference.name;
    *ARENA_PUSH(import->arena, names, count) = NULL;
    *ARENA_PUSH(import->arena, import->images, import->count) = (struct imported){id, names};
}

/* docker save */

/* Tools differ in what they put around the digits. NULL if there are none. */
static const char *digest_in_name(struct arena *arena, const char *file)
{
    struct str name = str_from(file);
    if (str_ends(name, STR(".json")))
        name.len -= strlen(".json");
    size_t digits = sizeof(struct content_id) - sizeof CONTENT_ID_PREFIX;
    const char *id = arena_printf(arena, CONTENT_ID_PREFIX "%.*s",
                                  STR_ARG(str_skip(name, name.len - size_min(digits, name.len))));
    return content_id_valid(str_from(id)) ? id : NULL;
}

static const char *const *texts_of(struct arena *arena, yyjson_val *array)
{
    const char **texts = arena_alloc(arena, yyjson_arr_size(array) + 1, sizeof *texts);
    yyjson_val *item;
    size_t i, count;
    yyjson_arr_foreach(array, i, count, item)
        texts[i] = arena_cstr(arena, json_str(item));
    return texts;
}

static bool import_saved(struct import *import, yyjson_val *saved, struct err *err)
{
    struct descriptor config = {.file = json_get_text(saved, "Config")};
    config.digest = digest_in_name(import->arena, config.file);
    if (!config.digest)
        return fail(err, "its configuration '%.80s' is not named by a digest; save the image again",
                    config.file);
    const char *const *files = texts_of(import->arena, yyjson_obj_get(saved, "Layers"));
    size_t count = cstr_list_count(files);
    struct descriptor *layers = arena_alloc(import->arena, count + 1, sizeof *layers);
    for (size_t i = 0; i < count; i++)
        layers[i].file = files[i];
    const char *id;
    if (!manifest_install_layers(&import->blobs, &config, layers, count, &id, err))
        return false;
    add_image(import, id, texts_of(import->arena, yyjson_obj_get(saved, "RepoTags")));
    return true;
}

/* A root file system may have a manifest.json of its own, but would have more beside it. */
static bool is_saved(struct import *import)
{
    yyjson_val *all;
    struct err ignored;
    if (!has_file(import, DOCKER_MANIFEST))
        return false;
    if (read_file(import, DOCKER_MANIFEST, &all, &ignored))
        return yyjson_obj_get(yyjson_arr_get_first(all), "Config") != NULL;
    return !has_file(import, "etc") && !has_file(import, "usr") && !has_file(import, "bin");
}

static bool import_all_saved(struct import *import, struct err *err)
{
    yyjson_val *all, *saved;
    size_t i, count;
    if (!read_file(import, DOCKER_MANIFEST, &all, err))
        return false;
    yyjson_arr_foreach(all, i, count, saved)
        if (!import_saved(import, saved, err))
            return false;
    return true;
}

/* OCI layouts */

static const char *name_of_entry(const struct import *import, yyjson_val *entry)
{
    yyjson_val *notes = yyjson_obj_get(entry, "annotations");
    const char *full = json_get_text(notes, "io.containerd.image.name");
    const char *name = json_get_text(notes, "org.opencontainers.image.ref.name");
    if (*full)
        return full;
    /* Most tools write only a tag here. */
    return strpbrk(name, ":/") ? name : arena_printf(import->arena, "%s:%s", import->stem, name);
}

static bool import_index(struct import *import, struct err *err)
{
    yyjson_val *index, *entry;
    if (!read_file(import, "index.json", &index, err))
        return false;
    yyjson_val *entries = yyjson_obj_get(index, "manifests");
    size_t i, count;
    yyjson_arr_foreach(entries, i, count, entry) {
        const char *id;
        if (!manifest_suits(entry))
            continue;
        if (!manifest_install_entry(&import->blobs, entry, &id, err))
            return false;
        add_image(import, id, (const char *const[]){name_of_entry(import, entry), NULL});
    }
    return import->count || manifest_none_suits(entries, err);
}

/* Either kind. It leaves `count` at 0 if the folder is neither. */
static bool import_layout(struct import *import, struct err *err)
{
    if (is_saved(import))
        return import_all_saved(import, err);
    return !has_file(import, "oci-layout") || import_index(import, err);
}

static bool import_folder(struct import *import, int folder, struct err *err)
{
    import->layout = folder;
    if (!import_layout(import, err))
        return false;
    return import->count ||
           fail(err, "this folder is no OCI layout, and Ultari builds no images; give an archive, "
                     "as made by 'docker save' or by 'tar -cf' in a root file system");
}

static bool import_archive(struct import *import, int fd, struct err *err)
{
    struct store *store = import->blobs.store;
    struct store_addition image = {.source = import->blobs.source};
    AUTO_CLOSE int root = manifest_new_root(store, &image.folder, err);
    struct layers onto = {.root = root};
    struct layer layer = {.fd = fd};
    import->layout = root;
    if (root < 0 || !layer_apply(&onto, &layer, err) || !import_layout(import, err))
        return false;
    if (import->count)
        return true;
    image.id = arena_cstr(import->arena, str_from(layer.plain.text));
    image.size = onto.bytes;
    add_image(import, image.id, (const char *const[]){NULL});
    return store_add(store, &image, err);
}

static const char *stem_of(struct arena *arena, const char *path)
{
    static const char *const endings[] = {".gz", ".zst", ".zstd", ".tgz", ".tzst", ".tar"};
    const char *slash = strrchr(path, '/');
    struct str stem = str_from(arena_lower(arena, str_from(slash ? slash + 1 : "")));
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (str_ends(stem, str_from(endings[i])))
            stem.len -= strlen(endings[i]);
    return arena_cstr(arena, stem);
}

bool image_import(struct store *store, const char *path, struct imported **out, size_t *count,
                  struct err *err)
{
    bool piped = strcmp(path, "-") == 0;
    AUTO_FREE char *real = piped ? NULL : realpath(path, NULL);
    struct import import = {.blobs = {open_blob, store, piped ? "standard input" : path},
                            .arena = store->arena};
    if (real)
        import.blobs.source = real;
    import.stem = stem_of(store->arena, real ? real : "");
    struct stat st;
    AUTO_CLOSE int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0)
        return fail_errno(err, "cannot open %s", path);
    if (!(S_ISDIR(st.st_mode) ? import_folder : import_archive)(&import, fd, err))
        return fail_prefix(err, "cannot import %s", piped ? import.blobs.source : path);
    *out = import.images;
    *count = import.count;
    return true;
}
