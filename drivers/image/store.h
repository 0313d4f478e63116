/* The folder of images, which any number of commands may use at once.
 *
 *     names.json                  an object from names to ids
 *     DIGITS/root, about.json     one image; it appears and goes by a rename
 *     work/                       what is on its way in or out
 *
 * Changes take the folder's lock. An image's own folder is locked shared by those who use it. */
#pragma once

#include "base/json.h"

#include <sys/types.h>

/* Starts a name that stands for a file as it once was, and is not shown. */
#define STORE_FILE_NAME " file "

struct store {
    struct arena *arena; /* results live here */
    const char *path;

    /* The rest is private. */
    const char *work;
    int janitor_socket;
    pid_t janitor;
};

/* Creates nothing. */
MUST_USE bool store_open(struct arena *arena, struct store *out, struct err *err);
/* Removes the scratch space. That happens however the process ends. */
void store_close(struct store *store);
#define AUTO_STORE CLEANUP(store_close)

/* A new, empty folder in the scratch space; NULL on failure. */
const char *store_scratch(struct store *store, struct err *err);

/* Of an image, whether it exists or not. */
const char *store_folder(const struct store *store, const char *id);
bool store_has(const struct store *store, const char *id);

struct store_addition {
    const char *id;
    const char *folder; /* scratch, with the tree in "root" */
    const char *source; /* where it came from */
    uint64_t size;
    yyjson_val *config; /* for image_config_read; may be NULL */
};
/* That the image is there already is a success. */
MUST_USE bool store_add(struct store *store, const struct store_addition *image, struct err *err);
/* A name that another image has moves. */
MUST_USE bool store_name(struct store *store, const char *name, const char *id, struct err *err);

/* Looks up a name as it is stored, or else at least 12 leading digits of an id. *id is NULL if
 * there is no such image. */
MUST_USE bool store_find(const struct store *store, const char *name, const char **id,
                         struct err *err);
/* An object with source, size, created_at and config. */
MUST_USE bool store_about(const struct store *store, const char *id, yyjson_val **out,
                          struct err *err);
/* An array, newest first, of objects with id, names, source, size and created_at. */
MUST_USE bool store_list(const struct store *store, yyjson_val **out, struct err *err);

/* Fails, with the reason, if something still needs the image. */
typedef bool store_unused(void *context, const char *id, struct err *err);
/* Given one of an image's several names, removes only that. Otherwise removes the image. */
MUST_USE bool store_remove(struct store *store, const char *name, store_unused *unused,
                           void *context, bool *only_name, struct err *err);
