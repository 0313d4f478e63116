/* What each process of the host's fence gives up before it hears from the guest. That fence has
 * the sandbox's tree, /usr read-only and loopback; these leave each only its own part. */
#pragma once

#include "base/err.h"

/* The tree alone, and no set-id bit. */
MUST_USE bool confine_file_server(struct err *err);
/* Its own files, read-only; no socket, and no change to the tree. It adds a filter of its own. */
MUST_USE bool confine_qemu(struct err *err);
