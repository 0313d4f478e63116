/* Work in a container's namespaces, done from outside it, where neither the engine's seccomp
 * filter nor its AppArmor profile forbids mounts. `entry` is what entry.h hands over. */
#pragma once

#include "base/err.h"

/* A detached copy of the container's root, or -1. */
int graft_take_root(const int *entry, struct err *err);

/* Waits for the keeper's tree, makes it the container's root, keeping only its /proc, raises
 * loopback and lets the entry go on. The keeper reports a failure. */
MUST_USE bool graft_start_warden(int keeper, int entry_socket, const int *entry, bool low_ports);

/* From ENTRY_CGROUPS, a descriptor for cgroup_memory_kills(), or -1. */
int graft_open_memory_events(int cgroups);
