/* What `run`, `sandbox create` and `sandbox start` share: registering a sandbox with the gateway,
 * and launching its supervisor from this process. */
#pragma once

#include "base/settings.h"
#include "cli/command.h"
#include "cli/launch/policy.h"
#include "cli/launch/providers.h"
#include "gateway/client.h"
#include "gateway/sandboxes_spec.h"
#include "supervisor/supervisor.h"

#define LAUNCH_ENV_FLAG \
    { \
        .name = "env", .value = "K=V", .help = "Set a variable inside; repeatable", \
        .repeats = true \
    }
#define LAUNCH_APPROVAL_FLAG \
    { \
        .name = "approval-mode", .value = "MODE", .choices = APPROVAL_MODES, \
        .help = "Who approves drafted rules: manual (the default), auto or hook" \
    }
#define LAUNCH_LABEL_FLAG \
    { \
        .name = "label", .value = "K=V", .repeats = true, \
        .help = "A label, for 'sandbox list --selector'; repeatable" \
    }

struct launch {
    struct api api;
    struct json request; /* the body that creates it */
    struct sandbox_spec spec;
    const struct policy *policy;
    bool policy_given; /* by a file, an image or a flag; else the gateway's default stands */
    const struct project *project; /* set before the flags are read; NULL with no work directory */
    const char *home;              /* as in struct supervisor_config, like the next two */
    bool toolchains;
    bool needs_launcher;
    bool has_providers;
    struct image image; /* its id is NULL until it is open */
    struct settings settings;
    bool trace_files;
    struct supervisor_extras extras;
    const char *review; /* the folder of drivers/review.h, or NULL */
    const char *name;   /* once it is registered */
    struct launched supervisor;
};

void launch_free(struct launch *launch);
#define AUTO_LAUNCH CLEANUP(launch_free)

/* Reads the flags above, those of the driver, and --name. Returns an exit code, 0 to go on. */
MUST_USE int launch_read_flags(struct launch *launch, struct args *args, struct err *err);
/* Adds the spec to the request and sends it, without waiting for the ticket. */
MUST_USE bool launch_register(struct launch *launch, const struct sandbox_spec *spec,
                              struct err *err);
/* Begins to build the fence for `spec` and `policy`. Optional before launch_finish. */
MUST_USE bool launch_fork(struct launch *launch, bool watched, struct err *err);
/* Waits for the ticket. It is NULL if the sandbox is running already. */
MUST_USE bool launch_receive(struct launch *launch, yyjson_val **ticket, struct err *err);
/* Hands the sandbox to a supervisor, and lets the gateway know. With `watched`, the supervisor's
 * client is for connect_main(); that of a run is for attach(). */
MUST_USE bool launch_finish(struct launch *launch, yyjson_val *ticket, bool watched,
                            struct err *err);

/* The path as the host's root sees it, or NULL if there is no current directory. */
const char *launch_absolute(struct arena *arena, const char *path, struct err *err);
