#include "drivers/image/manifest.h"

#include "base/file.h"
#include "drivers/image/config.h"
#include "drivers/image/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#if defined(__x86_64__)
#define ARCHITECTURE "amd64"
#define BASE_VARIANT "v1"
#elif defined(__aarch64__)
#define ARCHITECTURE "arm64"
#define BASE_VARIANT "v8"
#endif

#define MANIFEST_KINDS \
    "application/vnd.oci.image.manifest.v1+json|application/vnd.oci.image.index.v1+json|" \
    "application/vnd.docker.distribution.manifest.v2+json|" \
    "application/vnd.docker.distribution.manifest.list.v2+json"
#define CONFIG_KINDS \
    "application/vnd.oci.image.config.v1+json|application/vnd.docker.container.image.v1+json"

enum { MOST_LAYERS = 1024, DEEPEST_INDEX = 4 };

static bool mismatch(const char *wanted, struct err *err)
{
    return fail(err, "its content does not match the digest %s; get a new copy", wanted);
}

static bool read_descriptor(yyjson_val *given, struct descriptor *out, struct err *err)
{
    yyjson_val *size = yyjson_obj_get(given, "size");
    *out = (struct descriptor){.digest = json_get_text(given, "digest"),
                               .size = yyjson_get_uint(size)};
    if (!content_id_valid(str_from(out->digest)))
        return fail(err, "a manifest has the digest '%.80s'; Ultari reads only sha256 ones",
                    out->digest);
    return (yyjson_is_uint(size) && out->size <= IMAGE_MOST_BYTES) ||
           fail(err,
                "a manifest gives %s a size that is no whole number within the limit; use another "
                "image",
                out->digest);
}

static bool too_large(const char *name, struct err *err)
{
    return fail(err, "%s is larger than %d MiB; use another image", name, IMAGE_TEXT_MAX >> 20);
}

bool manifest_read(struct blobs *blobs, const struct descriptor *blob, yyjson_val **out,
                   struct err *err)
{
    const char *name = blob->file ? blob->file : blob->digest;
    AUTO_BUF struct buf text = {0};
    if (blob->size > IMAGE_TEXT_MAX)
        return too_large(name, err);
    AUTO_CLOSE int fd = blobs->open(blobs, blob, err);
    if (fd < 0)
        return false;
    if (!fd_read_all(fd, IMAGE_TEXT_MAX, &text))
        return errno == EFBIG ? too_large(name, err) : fail_errno(err, "cannot read %s", name);
    if (blob->digest && strcmp(content_id_of(buf_str(&text)).text, blob->digest) != 0)
        return mismatch(blob->digest, err);
    return json_parse(blobs->store->arena, buf_str(&text), out, err) ||
           fail_prefix(err, "%s", name);
}

static bool is_absent_or(yyjson_val *object, const char *key, const char *wanted)
{
    const char *text = json_get_text(object, key);
    return !*text || strcmp(text, wanted) == 0;
}

static bool runs_here(yyjson_val *platform)
{
    return is_absent_or(platform, "os", "linux") &&
           is_absent_or(platform, "architecture", ARCHITECTURE);
}

/* An index may also list signatures and the like, and kinds that are yet to be defined. */
static bool is_image(yyjson_val *entry)
{
    struct str type = json_str(yyjson_obj_get(entry, "mediaType"));
    struct str artifact = json_str(yyjson_obj_get(entry, "artifactType"));
    return (!type.len || str_choice(MANIFEST_KINDS, type) >= 0) &&
           (!artifact.len || str_choice(CONFIG_KINDS, artifact) >= 0);
}

bool manifest_suits(yyjson_val *entry)
{
    yyjson_val *platform = yyjson_obj_get(entry, "platform");
    return is_image(entry) && runs_here(platform) &&
           is_absent_or(platform, "variant", BASE_VARIANT);
}

bool manifest_none_suits(yyjson_val *entries, struct err *err)
{
    AUTO_BUF struct buf others = {0};
    yyjson_val *entry;
    size_t i, count;
    yyjson_arr_foreach(entries, i, count, entry) {
        yyjson_val *platform = yyjson_obj_get(entry, "platform");
        const char *variant = json_get_text(platform, "variant");
        if (!is_absent_or(platform, "os", "unknown"))
            buf_printf(&others, "%s%s/%s%s%s", others.len ? ", " : "",
                       json_get_text(platform, "os"), json_get_text(platform, "architecture"),
                       *variant ? "/" : "", variant);
    }
    return fail(err,
                "it has no image for linux/" ARCHITECTURE " (it has: %.300s); use one that has",
                others.len ? buf_cstr(&others) : "none");
}

int manifest_new_root(struct store *store, const char **folder, struct err *err)
{
    *folder = store_scratch(store, err);
    if (!*folder)
        return -1;
    const char *path = arena_printf(store->arena, "%s/root", *folder);
    int root = mkdir(path, 0755) == 0 ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (root < 0)
        err_set_errno(err, "cannot make %s", path);
    return root;
}

static bool apply(struct blobs *blobs, struct layers *onto, const struct descriptor *blob,
                  const char *plain, struct err *err)
{
    AUTO_CLOSE int fd = blobs->open(blobs, blob, err);
    struct layer layer = {.fd = fd, .stacked = true};
    if (fd < 0 || !layer_apply(onto, &layer, err))
        return false;
    if (blob->digest && strcmp(layer.packed.text, blob->digest) != 0)
        return mismatch(blob->digest, err);
    return strcmp(layer.plain.text, plain) == 0 || mismatch(plain, err);
}

bool manifest_install_layers(struct blobs *blobs, const struct descriptor *config_blob,
                             struct descriptor *layers, size_t count, const char **id,
                             struct err *err)
{
    yyjson_val *config;
    *id = config_blob->digest;
    if (store_has(blobs->store, *id))
        return true;
    if (count > MOST_LAYERS)
        return fail(err, "it has more than %d layers; use another image", MOST_LAYERS);
    if (!manifest_read(blobs, config_blob, &config, err))
        return false;
    if (!runs_here(config))
        return fail(err, "it is for %.40s/%.40s; use an image for linux/" ARCHITECTURE,
                    json_get_text(config, "os"), json_get_text(config, "architecture"));
    yyjson_val *rootfs = yyjson_obj_get(config, "rootfs");
    yyjson_val *plain = yyjson_obj_get(rootfs, "diff_ids");
    if (!rootfs || yyjson_arr_size(plain) != count)
        return fail(err, "its configuration does not list its layers; it is damaged, or is an "
                         "artifact of another kind than an image");
    if (!is_absent_or(rootfs, "type", "layers"))
        return fail(err, "its files are kept as '%.40s', not as layers; use another image",
                    json_get_text(rootfs, "type"));

    struct store_addition image = {.id = *id, .source = blobs->source};
    AUTO_CLOSE int root = manifest_new_root(blobs->store, &image.folder, err);
    struct layers onto = {.root = root};
    for (size_t i = 0; root >= 0 && i < count; i++) {
        layers[i].number = i + 1, layers[i].of = count;
        const char *wanted = yyjson_get_str(yyjson_arr_get(plain, i));
        if (!apply(blobs, &onto, &layers[i], wanted ? wanted : "that is missing", err))
            return fail_prefix(err, "layer %zu of %zu", i + 1, count);
    }
    image.size = onto.bytes;
    image.config = yyjson_obj_get(config, "config");
    return root >= 0 && store_add(blobs->store, &image, err);
}

static bool read_entry(struct blobs *blobs, yyjson_val *entry, yyjson_val **out, struct err *err)
{
    struct descriptor blob;
    if (!read_descriptor(entry, &blob, err))
        return false;
    blob.is_manifest = true;
    return manifest_read(blobs, &blob, out, err);
}

static bool choose_platform(struct blobs *blobs, yyjson_val **manifest, struct err *err)
{
    yyjson_val *entries, *entry;
    for (unsigned depth = 0; (entries = yyjson_obj_get(*manifest, "manifests")); depth++) {
        if (depth == DEEPEST_INDEX)
            return fail(err, "its indexes nest more than %d deep; use another image",
                        DEEPEST_INDEX);
        yyjson_arr_iter each = yyjson_arr_iter_with(entries);
        while ((entry = yyjson_arr_iter_next(&each)) && !manifest_suits(entry))
            continue;
        if (!entry)
            return manifest_none_suits(entries, err);
        if (!read_entry(blobs, entry, manifest, err))
            return false;
    }
    return true;
}

bool manifest_install(struct blobs *blobs, yyjson_val *manifest, const char **id, struct err *err)
{
    struct descriptor config;
    if (!choose_platform(blobs, &manifest, err))
        return false;
    if (!yyjson_obj_get(manifest, "config"))
        return fail(err, "its manifest is neither OCI's nor Docker's version 2; build or push it "
                         "again with a current tool");
    if (!read_descriptor(yyjson_obj_get(manifest, "config"), &config, err))
        return false;
    yyjson_val *given = yyjson_obj_get(manifest, "layers"), *layer;
    struct descriptor *layers =
        arena_alloc(blobs->store->arena, yyjson_arr_size(given) + 1, sizeof *layers);
    size_t i, count;
    yyjson_arr_foreach(given, i, count, layer)
        if (!read_descriptor(layer, &layers[i], err))
            return false;
    return manifest_install_layers(blobs, &config, layers, count, id, err);
}

bool manifest_install_entry(struct blobs *blobs, yyjson_val *entry, const char **id,
                            struct err *err)
{
    yyjson_val *manifest;
    return read_entry(blobs, entry, &manifest, err) && manifest_install(blobs, manifest, id, err);
}
