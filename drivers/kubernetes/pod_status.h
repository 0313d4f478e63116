/* Reads what has become of a sandbox's pod from the API server's JSON. Pure. */
#pragma once

#include "base/json.h"

enum pod_phase {
    POD_SCHEDULING,
    POD_UNSCHEDULABLE, /* not final: a node may be added, or fall free */
    POD_STARTING,      /* on a node: mounting the volume, pulling images */
    POD_RUNNING,       /* the bridge runs, and the sandbox's container has started */
    POD_PULL_FAILED,   /* final, unless the registry is only busy */
    POD_NO_SECCOMP_PROFILE,
    POD_START_FAILED, /* refused by the node or its runtime, or the init container failed */
    POD_EVICTED,
    POD_OUT_OF_MEMORY,
    POD_DELETED,
    POD_ENDED,
};

/* Text is never NULL, and lives in the arena or the JSON. It is the cluster's or the pod's: escape
 * it where it is shown. */
struct pod_status {
    enum pod_phase phase;
    bool final;           /* the pod will not run, or not again: stop waiting */
    const char *text;     /* one line: the cause and, if something is wrong, "; " and the remedy */
    int exit_code;        /* POD_ENDED: the bridge's */
    const char *image_id; /* of the sandbox's container, in the runtime's words; "" at first */
};

/* `gone`: it came with a DELETED event. `pod` is NULL if the server no longer has it. */
struct pod_status pod_status_read(struct arena *arena, yyjson_val *pod, bool gone);

/* One word, such as "Unschedulable" or "ImagePullFailed". */
const char *pod_phase_name(enum pod_phase phase);

/* The object in one of a pod's lists that has that text under `key`; or NULL. */
yyjson_val *pod_find_item(yyjson_val *list, const char *key, const char *value);
