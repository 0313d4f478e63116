/* The SHA-256 of executables, for a supervisor that cannot read them itself. A file is hashed once
 * for each identity. Any thread may call. */
#pragma once

#include "base/caller.h"
#include "base/map.h"

#include <pthread.h>

/* Zeroed means empty. */
struct digests {
    pthread_mutex_t lock;
    struct map known;
};

/* Fills in those of the caller's digests that are known. False if any is left. */
bool digests_recall(struct digests *digests, struct caller *caller);
/* Blocks. A file that cannot be read, or that changes meanwhile, stays unhashed. */
void digests_compute(struct digests *digests, struct caller *caller);
void digests_free(struct digests *digests);
