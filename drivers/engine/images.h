/* The images that an engine holds. */
#pragma once

#include "drivers/engine/client.h"
#include "drivers/image/image.h"

/* What a container is made from when the fence has the host's system folders. */
#define ENGINE_EMPTY_IMAGE "localhost/ultari-empty:1"

MUST_USE bool engine_make_empty_image(struct engine *engine, struct err *err);

/* As a driver's find_image. The image has no `root`: only a running container has one. */
MUST_USE bool engine_find_image(struct engine *engine, const char *name, bool fetch,
                                struct image *out, struct err *err);

/* image_files.c: the `read` of such an image's files. */
MUST_USE bool engine_read_file(const struct image_files *files, const char *path, struct buf *out,
                               bool *found, struct err *err);
