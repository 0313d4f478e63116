/* From an OCI or Docker manifest, and the blobs that it names, to an image in the store. */
#pragma once

#include "drivers/image/store.h"

/* Names a blob. */
struct descriptor {
    const char *digest; /* valid; NULL if only the image's configuration vouches for the blob */
    const char *file;   /* in a `docker save` archive, else NULL */
    uint64_t size;      /* with a digest */
    bool is_manifest;
    size_t number, of; /* of a layer, from 1 */
};

/* Where blobs come from; embedded by its owner. What it gives is verified here. */
struct blobs {
    /* A descriptor to read it from, or -1. */
    int (*open)(struct blobs *blobs, const struct descriptor *blob, struct err *err);
    struct store *store;
    const char *source; /* for `image list` */
};

/* Reads and verifies a blob of JSON. */
MUST_USE bool manifest_read(struct blobs *blobs, const struct descriptor *blob, yyjson_val **out,
                            struct err *err);

/* Is this entry of an index an image that suits this machine? One that names no platform does. */
bool manifest_suits(yyjson_val *entry);
/* Says which platforms an index has. Yields false. */
bool manifest_none_suits(yyjson_val *entries, struct err *err);

/* Each gives the id of the image, which is not unpacked again if the store has it. The first takes
 * a manifest or an index, the second an entry of an index. */
MUST_USE bool manifest_install(struct blobs *blobs, yyjson_val *manifest, const char **id,
                               struct err *err);
MUST_USE bool manifest_install_entry(struct blobs *blobs, yyjson_val *entry, const char **id,
                                     struct err *err);
MUST_USE bool manifest_install_layers(struct blobs *blobs, const struct descriptor *config,
                                      struct descriptor *layers, size_t count, const char **id,
                                      struct err *err);

/* Makes an empty "root" in a new scratch folder, and opens it; -1 on failure. */
MUST_USE int manifest_new_root(struct store *store, const char **folder, struct err *err);
