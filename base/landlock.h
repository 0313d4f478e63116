/* Landlock, reduced to the few kinds of access that Ultari grants. A ruleset denies every file
 * access that the running kernel can deny, and from ABI 6 on signals to processes outside it.
 * It leaves sockets alone: those are the business of the network path. */
#pragma once

#include "base/err.h"

#include <stdint.h>

#define LANDLOCK_MIN_ABI 3
#define LANDLOCK_SCOPES_ABI 6

/* The kernel's landlock_ruleset_attr, which a host's headers may know only in part. */
struct landlock_handled {
    uint64_t files, network, scopes;
};

/* Each applies to a file, or to a folder and all beneath it. */
enum landlock_grant {
    LANDLOCK_LIST,      /* list folders */
    LANDLOCK_READ,      /* and read and execute files */
    LANDLOCK_WRITE,     /* and write, create, rename and remove, though never create devices */
    LANDLOCK_OVERWRITE, /* write to existing files, and nothing else */
};

/* The kernel's Landlock version; 0 if it has none. */
int landlock_abi(void);

/* Fails, with cause and remedy, below LANDLOCK_MIN_ABI. */
MUST_USE bool landlock_check(struct err *err);

/* A ruleset that grants nothing yet, as a close-on-exec descriptor; -1 on failure. Any version of
 * Landlock will do: a workload needs landlock_check() first. */
MUST_USE int landlock_create(struct err *err);

/* Grants access to what `fd` refers to; O_PATH will do. False with errno set. */
MUST_USE bool landlock_allow_fd(int ruleset, int fd, enum landlock_grant grant);

/* The same by name, following links. A path that cannot be reached is passed over. */
MUST_USE bool landlock_allow(int ruleset, const char *path, enum landlock_grant grant,
                             struct err *err);

/* Sets no_new_privs and confines the calling thread, and those it starts later, for good.
 * Allocates nothing, so it suits a vfork child. False with errno set. */
MUST_USE bool landlock_enforce(int ruleset);
