/* Serves one folder to a guest, in the FUSE protocol that virtiofs carries. It needs no privilege
 * and acts as itself, so the mounts and modes of its tree decide everything. Requests are hostile:
 * none leaves the folder, follows a link, opens anything but a file or folder, or sets a set-id
 * bit. The guest caches for a second what is mounted read-only, and nothing else.
 *
 * Locks stay in the guest, and there are no extended attributes. The umask must be 0. */
#pragma once

#include "drivers/vm/vhost.h"

struct share;

/* Takes `root`, an O_PATH descriptor. Holds at most `max_idle` descriptors besides two for each
 * file that the guest has open. NULL, with errno, on failure. */
struct share *share_new(int root, size_t max_idle);
void share_free(struct share *share);

vhost_handler share_answer;
