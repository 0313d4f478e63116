/* Judges what a cluster's admission webhooks have made of the container with the user's image.
 * Pure.
 *
 * Whatever is mounted there passes for a part of the image, whose links and policy decide where it
 * shows; and whatever the kubelet runs there is the image's, and under no policy. */
#pragma once

#include "base/json.h"

/* Fails if the workload could get at a secret of the cluster's, or run before the fence stands.
 * Otherwise gives the names of the variables that were added, which the workload is not to have.
 * The list ends with NULL, and lives in the arena. */
MUST_USE bool admission_check(struct arena *arena, yyjson_val *pod, const char ***added_variables,
                              struct err *err);
