/* The CPU and memory that a pod's containers ask for, and how those amounts give way to a
 * namespace's LimitRange, which our role cannot read: it is known only by its refusals. Pure. */
#pragma once

#include "drivers/spec.h"

/* An amount of 0 is left to the namespace's default. That is done with a limit only where the
 * LimitRange admits no container without one. */
struct budget {
    struct spec_limits request, limit;
};

/* What the refusals have told. Zeroed means nothing. */
struct objections {
    unsigned yielded;
    struct spec_limits container_least, pod_least;
};

/* True if the refusal told something new, so that another pod may be admitted. */
bool budget_hear(struct objections *objections, const char *refusal);

/* For the containers of our own image. */
struct budget budget_of_ours(const struct objections *objections);
/* The limits that the user has given are never changed. */
struct budget budget_of_workload(const struct objections *objections, struct spec_limits given);
