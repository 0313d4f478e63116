/* Has what sandboxes leave in Kubernetes clusters removed (drivers/kubernetes/sweep.h): at the
 * start, when a lease is dropped or a claim falls due, and again and again while that fails. A
 * child process does the work. Until a lease has been taken, this only looks for their folder. */
#pragma once

#include "gateway/gateway.h"

extern const struct feature feature_clusters;
