/* One container in an engine. Each has a lease: a file in the engine's folder, named like it and
 * locked for as long as someone means to remove it. */
#pragma once

#include "drivers/engine/client.h"
#include "drivers/spec.h"

struct container {
    struct engine *engine;
    const char *folder, *name; /* `name` is NULL until there is a lease */
    int lease;
};

/* Starts it on the request's image, and gives the connection of its entry (entry.h), or -1.
 * Either way, remove it afterwards. */
int container_start(struct container *container, const struct spec_request *request,
                    struct err *err);
/* Makes one that never runs, to look at the image's files. */
MUST_USE bool container_create_idle(struct container *container, const char *image,
                                    struct err *err);
/* Leaves its description in the engine's `json`. */
MUST_USE bool container_inspect(struct container *container, struct err *err);
/* If this fails, the lease stays for container_reconcile(). */
MUST_USE bool container_remove(struct container *container, struct err *err);

/* Removes the containers whose leases nobody holds. */
void container_reconcile(struct engine *engine);

/* settings.c */

/* The id that a fence started by root has on the host. */
uint32_t container_stand_in(const struct spec_request *request);
/* The bodies that create them. `socket` is the host path of the entry's. */
struct json container_describe_idle(const struct container *container, const char *image);
MUST_USE bool container_describe(const struct container *container,
                                 const struct spec_request *request, const char *socket,
                                 struct buf *out, struct err *err);
/* Reads the container's own view of its control groups, since an engine may drop a limit without
 * a word. */
MUST_USE bool container_check_limits(const struct container *container, int cgroups,
                                     const struct spec_limits *limits, struct err *err);
