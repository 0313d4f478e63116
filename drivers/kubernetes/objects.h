/* What the API server is asked to create for a sandbox. Pure: each result lives in the arena. The
 * pod passes the `restricted` level of Pod Security, unless the settings make it Unconfined. */
#pragma once

#include "base/json.h"
#include "drivers/engine/entry.h"
#include "drivers/kubernetes/budget.h"

/* The pod's containers. The first two run our image. */
#define POD_INSTALLER "install" /* init: `ultari pod-install FOLDER` */
#define POD_BRIDGE "bridge"     /* `ultari pod-bridge ARGS...`; pods/exec goes here */
#define POD_CONTAINER "sandbox" /* the user's image: drivers/engine/entry.h, then the warden */
#define POD_EMPTY_FILE "empty"  /* the installer makes it beside the executable */
#define POD_SHARED_VOLUMES "bin|link" /* all that POD_CONTAINER mounts */
#define POD_INSTALL_ROLE "pod-install"
#define POD_BRIDGE_ROLE "pod-bridge"

/* In the bridge's container, where only these folders and /tmp can be written. */
#define POD_OWN_EXECUTABLE "/ultari"
#define POD_VOLUME SPEC_RESERVED "/volume"
#define POD_LINK SPEC_RESERVED "/link" /* the sandbox's container has it too, elsewhere */
#define POD_ENTRY_SOCKET "entry"       /* in that folder */
/* What the bridge writes here before it ends is its pod_status's `text`. */
#define POD_TERMINATION_LOG "/dev/termination-log"

enum { POD_DEFAULT_ID = 1000 };

struct pod_request {
    const char *name;   /* with a random part, which no image may know */
    const char *claim;  /* the name of its volume claim; NULL for a volume that ends with the pod */
    yyjson_val *labels; /* an object of text */
    const char *image;  /* of the sandbox's container */
    const char *const *args; /* after POD_BRIDGE_ROLE, which get there unchanged; ends with NULL */
    uint32_t uid, gid;       /* 0 for POD_DEFAULT_ID */
    struct spec_limits limits;
    struct objections objections;
    const struct settings *settings; /* whose values have passed objects_check_setting */
};

struct json objects_pod(struct arena *arena, const struct pod_request *request);
struct json objects_claim(struct arena *arena, const char *name, yyjson_val *labels,
                          const struct settings *settings);
/* Lets nothing into or out of the pod whose LABEL_POD is `name`, which is the policy's name too. */
struct json objects_network_policy(struct arena *arena, const char *name, yyjson_val *labels);

/* The image that brings the executable. */
const char *objects_own_image(const struct settings *settings);
/* Is it a value that the cluster can take? True for a setting that none of these objects uses. */
MUST_USE bool objects_check_setting(enum setting setting, const char *value, struct err *err);
