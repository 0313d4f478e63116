/* Applies tar archives to a folder, which stands for / to every name and link in them.
 *
 * All that is made belongs to the caller, who can read each file and change each folder. There are
 * no devices, pipes, set-id bits or extended attributes. */
#pragma once

#include "drivers/image/unpack.h"

/* For all the layers of an image together. */
#define IMAGE_MOST_BYTES ((uint64_t)128 << 30)
enum { IMAGE_MOST_ENTRIES = 2000000 };

struct layers {
    int root;
    uint64_t bytes, entries; /* so far; the caller zeroes them */
};

struct layer {
    int fd;
    /* If not, it stands alone: it has no whiteouts, and no digest to show that it is whole. */
    bool stacked;
    struct content_id packed, plain; /* results */
};

/* After a failure the folder is fit only to be removed. */
MUST_USE bool layer_apply(struct layers *onto, struct layer *layer, struct err *err);
