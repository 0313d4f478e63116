/* Holds up each git command in the fence, as it starts, until the mirrors are up to date. The
 * fence's copy of a repository's config includes an empty file, on which the keeper has a lease:
 * opening it raises SIGIO, and waits for the keeper to let go. It decides nothing, and a workload
 * that avoids it only sees changes later. */
#pragma once

#include "drivers/git/mirror.h"

#define BARRIER_FOLDER SPEC_TOOLS "/" MIRROR_VIEW
#define BARRIER_PATH BARRIER_FOLDER "/sync"

struct barrier {
    const char *stored, *spare;
    int armed, holding; /* each may be -1 */
    uint64_t holding_since_ms;
};

/* Where leases are switched off, nobody is ever held. */
void barrier_start(struct barrier *barrier, struct tree *tree);

/* Is a command waiting that barrier_release would not let go? */
bool barrier_has_arrivals(const struct barrier *barrier);
/* Call it before a pass of the mirrors: takes hold of those, unless some are held already. */
void barrier_gather(struct barrier *barrier, uint64_t now_ms);
void barrier_release(struct barrier *barrier);
