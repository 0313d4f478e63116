/* The processes of a sandbox in a cluster (docs/kubernetes.md).
 *
 *     this host   supervisor - outer bridge - liaison
 *                                               ║ pods/exec
 *     the pod     workload - warden (PID 1) ─ pod bridge - keeper
 *                 └ container "sandbox" ──┘   └ container "bridge" ┘
 *
 * The liaison has the user's credentials for the cluster, and looks after the pod. The outer bridge
 * reads what the pod sends, and has no rights at all. The pod bridge is to the other container what
 * the attendant is to Docker's (drivers/engine/attendant.h), and then the inner bridge. */
#pragma once

#include "drivers/kubernetes/objects.h"
#include "drivers/kubernetes/pod_stream.h"

#define OUTER_BRIDGE_ROLE "outer-bridge"
enum { OUTER_CHANNEL_FD = 3, OUTER_TRANSPORT_FD, OUTER_MEMORY_EVENTS_FD };
int outer_bridge_main(void);

/* The arguments after the role are the token's digest and the grace time in milliseconds. */
int pod_bridge_main(int argc, char **argv);

int pod_install_main(const char *folder);

/* Why a container is about to end, for the pod's status and its log. */
void pod_say_last_words(const char *text);
