/* One sandbox's objects in a cluster, from their creation to their removal. */
#pragma once

#include "drivers/kubernetes/lease.h"
#include "drivers/kubernetes/pod_status.h"
#include "drivers/kubernetes/watch.h"
#include "drivers/spec.h"

/* Zeroed but for the first part means ready. */
struct placement {
    struct loop *loop;
    const struct spec_request *request;
    const bool *give_up; /* looked at between one request to the cluster and the next */
    /* The pod as it is now, perhaps unchanged. */
    void (*changed)(struct placement *placement, const struct pod_status *status);
    /* It cannot be followed, or is unfit. Unless `final`, that is being tried again. */
    void (*lost)(struct placement *placement, const char *error, bool final);

    struct kube_api *api;
    struct lease lease;
    const char *image;            /* the name that the pod asks for */
    const char **added_variables; /* see admission.h; set before the pod is said to have changed */

    /* Private. */
    struct arena arena;
    struct kubeconfig config;
    struct kube_watch *watch;
    bool asked;  /* for the policy or the pod, so they may exist */
    bool unsure; /* a creation got no answer, and may yet be carried out */
};

/* Runs the loop until the pod exists, and then watches it. `args` are for its bridge. */
MUST_USE bool placement_create(struct placement *placement, const char *const *args,
                               struct err *err);
/* Also after a failure. It runs the loop. What it cannot remove is left to the gateway. */
void placement_remove(struct placement *placement);
