/* Work in a container's namespaces, done from outside it, where neither the engine's seccomp
 * filter nor its AppArmor profile forbids mounts. `entry` is what entry.h hands over. */
#pragma once

#include "base/err.h"

/* A detached copy of the container's root, or -1. */
int graft_take_root(const int *entry, struct err *err);

/* Makes a detached tree the container's root, keeping only its /proc, and raises loopback. */
MUST_USE bool graft_give_root(const int *entry, int tree, struct err *err);
