/* Images from files: a `docker save` archive, an OCI layout as a folder or an archive, or the tar
 * archive of a root file system. */
#pragma once

#include "drivers/image/store.h"

struct imported {
    const char *id;
    /* What the file calls it, or else a name made from the file's own. They are valid, but not
     * yet in the store. Ends with NULL. */
    const char *const *names;
};

/* "-" is standard input. Gives at least one image. */
MUST_USE bool image_import(struct store *store, const char *path, struct imported **out,
                           size_t *count, struct err *err);
