/* The control groups that hold a fence to its limits. They are made beneath those that this process
 * is in, or in a scope that systemd delegates to it; no existing group is changed. */
#pragma once

#include "base/err.h"
#include "drivers/spec.h"

enum { CGROUP_MAX = 2 }; /* version 1 has a hierarchy for each controller */

/* Zeroed means no limits. */
struct cgroup {
    size_t count;
    int parents[CGROUP_MAX];
    int members[CGROUP_MAX]; /* cgroup.procs, open for writing */
    char name[40];
};

/* Fails, leaving nothing behind, unless every limit is enforced. With a memory limit,
 * *memory_events becomes a descriptor for cgroup_memory_kills(), which the caller closes. */
MUST_USE bool cgroup_create(struct cgroup *cgroup, const struct spec_limits *limits,
                            int *memory_events, struct err *err);
/* Moves the calling process in, with the rights of the creator. Allocates nothing. Sets errno. */
MUST_USE bool cgroup_join(const struct cgroup *cgroup);
/* Once they are empty. */
void cgroup_remove(const struct cgroup *cgroup);
void cgroup_close(struct cgroup *cgroup);

uint64_t cgroup_memory_kills(int memory_events);
