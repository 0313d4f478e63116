/* The keeper is the process that owns one fence:
 *
 *     supervisor - keeper - bwrap - warden (PID 1) - workload
 *
 * It builds the file tree, runs bwrap on it, guards the tree, and cleans up when bwrap or the
 * supervisor is gone. It can mount in the fence, which neither of those can, and it reads nothing
 * that the workload sends. */
#pragma once

#include "drivers/bwrap/cgroup.h"

/* The first byte of each packet on the report socket; the rest is text. */
enum { KEEPER_NOTICE = 'N', KEEPER_FAILURE = 'F' };
enum { KEEPER_MAX_REPORT = 8192 };

/* Call it in a new child. `channel` goes to the warden. The end of input on `reports`, a
 * SOCK_SEQPACKET socket, ends the fence. */
_Noreturn void keeper_run(const struct spec *spec, const char *bwrap, const struct cgroup *cgroup,
                          int channel, int reports);
