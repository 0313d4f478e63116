/* Ultari's own images, for the drivers that have no engine (docs/images.md). Each is one unpacked
 * tree in the state folder that never changes, named by a digest. These calls block; results live
 * in the arena. */
#pragma once

#include "drivers/image/config.h"

struct image {
    const char *id;   /* "sha256:" and 64 digits; a sandbox stores this, never a name */
    const char *root; /* the host folder that holds its tree */
    struct image_config config;
    struct image_files files;
    int hold; /* while it is open, here or in a child, the image cannot be removed */
};

enum image_origin {
    IMAGE_FILE,     /* an archive or a layout, or spelled as only a path can be */
    IMAGE_STORED,   /* a name or id in the store */
    IMAGE_ELSEWHERE /* for an engine or a registry */
};

/* What a --from means. */
enum image_origin image_origin(const char *from);

/* Imports a file, finds a stored image, or else pulls, with progress on stderr. */
MUST_USE bool image_obtain(struct arena *arena, const char *from, struct image *out,
                           struct err *err);
/* Only finds, by name or id. */
MUST_USE bool image_open(struct arena *arena, const char *name, struct image *out, struct err *err);
