/* What the API server is asked to create for a sandbox. Pure: each result lives in the arena. The
 * pod passes the `restricted` level of Pod Security, unless the settings make it Unconfined. */
#pragma once

#include "base/json.h"
#include "drivers/spec.h"

#define POD_CONTAINER "sandbox"
#define POD_INSTALLER "install" /* the init container */
/* `ultari pod-install FOLDER` copies the executable there; `ultari pod-entry ARGS...` is PID 1. */
#define POD_INSTALL_ROLE "pod-install"
#define POD_ENTRY_ROLE "pod-entry"
#define POD_EXECUTABLE SPEC_RESERVED "/ultari"
#define POD_VOLUME "/.openshell-volume"
/* What a container writes here before it ends is its pod_status's `message`. */
#define POD_TERMINATION_LOG "/dev/termination-log"

enum { POD_DEFAULT_ID = 1000 };

struct pod_request {
    const char *name;   /* of the pod */
    const char *claim;  /* the name of its volume claim; NULL for a volume that ends with the pod */
    yyjson_val *labels; /* an object of text, for the pod and the claim */
    const char *image;  /* NULL for ours */
    const char *const *args; /* after POD_ENTRY_ROLE, which get there unchanged; ends with NULL */
    uint32_t uid, gid;       /* 0 for POD_DEFAULT_ID */
    struct spec_limits limits;
    const struct settings *settings;
};

struct json objects_pod(struct arena *arena, const struct pod_request *request);
struct json objects_claim(struct arena *arena, const struct pod_request *request);
/* Lets nothing into or out of the pods that have all of `labels`, which it has too. */
struct json objects_network_policy(struct arena *arena, const char *name, yyjson_val *labels);

/* The image that brings the executable. */
const char *objects_own_image(const struct settings *settings);
/* Is it a value that the cluster can take? True for a setting that is not a kubernetes_ one. */
MUST_USE bool objects_check_setting(enum setting setting, const char *value, struct err *err);
