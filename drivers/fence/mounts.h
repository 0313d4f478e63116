/* Mounts made and placed by descriptor, so that no name is looked up twice. Calls fail with errno
 * set. Descriptors may be O_PATH, and may name a symbolic link itself. */
#pragma once

#include "base/compiler.h"

enum mount_access { MOUNT_READ_ONLY, MOUNT_WRITABLE, MOUNT_DEVICE };

/* A detached copy of what `source` names, with all mounted beneath it. It honours no set-id bit,
 * and mounts neither reach it from the original nor leave it. -1 on failure. */
MUST_USE int mount_clone(int source, enum mount_access access);

/* The same, read-only, but without the mounts beneath it unless the kernel insists. What those
 * cover lies open in it, so it must be put out of reach. */
MUST_USE int mount_clone_least(int source);

/* A detached copy of a shared mount and all beneath it, which later mounts there reach too. */
MUST_USE int mount_follow(const char *path);

/* Shows the ids of a detached mount as the user namespace maps them. */
MUST_USE bool mount_map_ids(int mount, int user_namespace);

MUST_USE bool mount_attach(int mount, int target);

/* Clones and attaches. */
MUST_USE bool mount_bind(int source, int target, enum mount_access access);
