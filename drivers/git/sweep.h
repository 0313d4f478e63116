/* Finds the repositories that no mirror protects, and makes harmless what changed in them during
 * the run. Nothing is deleted: what is taken out is set aside, and reported. */
#pragma once

#include "drivers/git/mirror.h"

struct sweep {
    struct git_scope *scope;
    struct mirror **mirrors;
    size_t mirror_count;
    struct timespec until; /* when the run ended; zero while it lasts */
};

/* Looks at the .git in one folder. True if there is one. */
bool sweep_checkout(const struct sweep *sweep, int folder, const char *path);

/* Zeroed means all. */
struct sweep_reach {
    bool changed_only; /* enters only folders whose own entries have changed */
    size_t folders;    /* stops after so many */
};

/* Walks the writable shares. False if it stopped early. */
bool sweep_shares(const struct sweep *sweep, struct sweep_reach reach);
/* Once the run is over: walks the mirrored folders, whose data can hold a repository too. After a
 * run that wrote no byte, the objects are left to the patrol. */
void sweep_mirrors(const struct sweep *sweep, bool wrote_nothing);
