/* Trust on first use: a path is pinned to the SHA-256 of the first executable that is checked under
 * it. A file is hashed once for each identity, on the worker, a slice at a time so that a large
 * one delays no other. */
#pragma once

#include "base/caller.h"
#include "base/digest.h"
#include "base/worker.h"
#include "proxy/waker.h"

enum { PINS_MAX_PATHS = 16384 };

struct pins;
struct pin_file;
struct witness;

/* A caller that outlasts its call: the paths of its chain, and the files behind them. */
struct origin {
    uint32_t pid;
    size_t depth, holders;
    struct str *paths;
    struct pin_file **files;
    struct witness *witness; /* if set, it has no files: see proxy/decision.h */
};

/* Zeroed but for the waker. */
struct pin_wait {
    struct waker waker;
    struct pin_file *file;
    struct list_link link;
};

struct pins *pins_new(struct worker *worker);
/* Free every origin first. Drains the worker. */
void pins_free(struct pins *pins);

/* Keeps a descriptor only for a file that has not been hashed. */
struct origin *origin_new(struct pins *pins, const struct caller *caller);
/* Borrows the text of the paths. */
struct origin *origin_witnessed(struct witness *witness, const struct str *paths, size_t depth);
/* Each holder calls origin_free. */
struct origin *origin_retain(struct origin *origin);
/* Cancel any wait first. */
void origin_free(struct origin *origin);

/* Is each link whose bit is set in `links` the file that its path is pinned to? If refused, err
 * says why. With a NULL `wait`, only what is already known counts and no hashing starts. */
MUST_USE enum outcome pins_check(struct pins *pins, const struct origin *origin, uint64_t links,
                                 struct pin_wait *wait, struct err *err);

/* After a refusal: if its cause was a changed file, takes that link out of *links, and gives its
 * path and its SHA-256. */
MUST_USE bool pins_take_changed(const struct pins *pins, const struct origin *origin,
                                uint64_t *links, struct str *path, struct digest *digest);

/* Harmless if it is not waiting. */
void pin_wait_cancel(struct pin_wait *wait);
