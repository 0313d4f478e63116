/* Removes from clusters what this state folder no longer needs: pods and NetworkPolicies whose
 * leases nobody holds, and the claims of sandboxes that were deleted. Objects are found by label,
 * and a cluster is asked only when a lease or record says that something is due there. */
#pragma once

#include "drivers/kubernetes/api.h"

/* Sweeps the cluster and namespace of `api`, for a process that is about to start a pod: it has the
 * user's environment, and the sandbox's last pod may still have the claim. Blocks like kube_ask. */
MUST_USE bool sweep_cluster(struct kube_api *api, struct err *err);

/* Sweeps them all, and reports what fails. It changes the environment, and blocks. False if
 * something is left for another time. */
bool sweep_everywhere(const struct settings *settings);
