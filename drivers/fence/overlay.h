/* An image beneath a layer that takes the sandbox's changes, mounted in the tree's store. The fence
 * gets only those parts of it that the spec lists. */
#pragma once

#include "base/err.h"
#include "drivers/spec.h"

#define OVERLAY_IMAGE "image" /* its name in the store, which is the current directory */

/* Takes detached mounts. With a `layer` of -1 the changes are kept in memory. */
MUST_USE bool overlay_mount(int image, int layer, struct err *err);

/* The same for a container's root. An overlay on all of it could make no mount point, as its
 * folders are another user's, so only /sandbox and the writable parts get one. */
MUST_USE bool overlay_mount_parts(const struct spec *spec, int layer, struct err *err);

/* The same for the shares that are under review (drivers/review.h): in `shares`, which is by entry,
 * each mount is replaced with an overlay on it. */
MUST_USE bool overlay_mount_reviewed(const struct spec *spec, int review, int *shares,
                                     struct err *err);

/* Opens a path of the image with O_PATH, following no link. If it is missing, it is made in the
 * layer; so is a folder in place of a link. Sets errno. */
MUST_USE int overlay_make(const char *path, bool folder);
