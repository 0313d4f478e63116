/* The attendant is the process that owns one container. It keeps the user's rights, which the
 * supervisor and the keeper give up, and reads nothing that the workload sends.
 *
 *     supervisor - keeper          (builds and guards the tree, as with bwrap)
 *                \ attendant ~ engine ~ entry, then warden (PID 1) - workload
 *
 * It starts the container and hands the descriptors below to the supervisor. The keeper then hands
 * it the tree (fence/keeper.h). When the keeper lets go of `link`, or is killed, it
 * removes the container and exits. */
#pragma once

#include "drivers/engine/client.h"
#include "drivers/spec.h"

enum { ATTENDANT_PROCESS, ATTENDANT_ROOT, ATTENDANT_CGROUPS, ATTENDANT_FD_COUNT };

/* Call it in a new child. */
_Noreturn void attendant_run(const struct engine_kind *kind, const struct spec_request *request,
                             int link);
