/* Ultari's own images, for the drivers that have no engine (docs/images.md). Each is one unpacked
 * tree in the state folder that never changes, named by a digest. These calls block; results live
 * in the arena. */
#pragma once

#include "base/digest.h"
#include "base/settings.h"
#include "drivers/image/config.h"
#include "drivers/image/store.h"

struct image {
    const char
        *id; /* "sha256:" and 64 digits; a sandbox stores this, never a name, if it can be had */
    const char *root;                 /* the host folder that holds its tree */
    const struct engine_kind *engine; /* NULL, or the engine that holds it instead */
    struct image_config config;
    struct image_files files;
    /* For an image that only a cluster has. Whoever reads `files` first sets the settings. */
    const struct settings *settings;
    bool is_assumed;       /* `files` gave a remembered answer, which the pod must confirm */
    struct digest assumed; /* of that answer */
    int hold;              /* while it is open, here or in a child, the image cannot be removed */
};

enum image_origin {
    IMAGE_FILE,     /* it starts with / or ., or ends like an archive */
    IMAGE_STORED,   /* a name or id in the store */
    IMAGE_ELSEWHERE /* for an engine or a registry */
};

/* What a --from means. */
enum image_origin image_origin(const char *from);

/* For driver.find_image. With `fetch` it imports a file, finds a stored image, or else pulls. */
MUST_USE bool image_find(struct arena *arena, const char *name, bool fetch, struct image *out,
                         struct err *err);

/* For the `files` of an image that has a `root`. */
MUST_USE bool image_read_file(const struct image_files *files, const char *path, struct buf *out,
                              bool *found, struct err *err);

/* Gives the name in the form that the store has it, and the id; that is NULL if there is none. */
MUST_USE bool image_lookup(const struct store *store, const char *given, const char **name,
                           const char **id, struct err *err);
/* Says that there is no such image. Yields false. */
bool image_missing(const char *name, struct err *err);
