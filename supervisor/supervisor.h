/* One sandbox's trusted process. It builds the fence, holds the policy and the CA, is the only
 * way out, and ends with the sandbox's main command.
 *
 * It is launched in two steps, so that the fence can be built while the gateway is being asked.
 * Until it is admitted it touches nothing of the sandbox's state, and runs nothing. */
#pragma once

#include "base/msg_process.h"
#include "drivers/driver.h"
#include "policy/policy.h"

enum restart_policy { RESTART_NEVER, RESTART_ON_FAILURE, RESTART_ALWAYS };

/* What a launcher gives its sandbox without the gateway's knowing. Zeroed means nothing. */
struct supervisor_extras {
    struct str keyring;            /* encoded; its keys join the providers' */
    const struct spec_file *files; /* stand-ins for the host's */
    size_t file_count;
    struct str roots; /* certificates that only the workload is to trust */
    bool as_caller;   /* as in struct spec_request */
};

struct supervisor_config {
    const struct driver *driver;
    const struct image *image; /* may be NULL */
    struct settings settings;  /* for the driver */
    const struct policy *policy;
    const char *policy_file; /* kept read-only inside; may be NULL */
    const char *image_file;  /* the same, since the next sandbox may take its policy from it */
    const char *workdir;     /* a host folder to share; may be NULL */
    const char *storage;     /* the host folder that keeps /sandbox; may be NULL */
    const char *home;        /* the host folder that keeps the home; may be NULL */
    bool toolchains;         /* as in struct spec_request */
    struct str git_config;   /* to stand for the system's; may be empty */
    const char *review;      /* the host folder that takes the changes to `workdir`; may be NULL */
    const char *const *env;  /* KEY=VALUE, for every command; may be NULL */
    const char *const *preset_files; /* kept read-only too; may be NULL */
    const char *const *home_files;   /* PATH=CONTENT, put in the home; may be NULL */
    struct spec_limits limits;
    bool trace_files; /* report the file accesses that are denied */
    struct supervisor_extras extras;

    enum {
        MAIN_OF_CLIENT, /* the client asks for it (cli/access/attach.h), and it ends with the client
                         */
        MAIN_WATCHED,   /* `command`, with the client attached from the start (cli/access/connect.h)
                         */
        MAIN_DETACHED,  /* `command`, with no client */
    } main;
    bool needs_launcher; /* the sandbox fails to start if its launcher ends first */
    const char *const *command;
    bool tty;
    struct winsize size; /* zeroed for the usual */
    enum restart_policy restart;
};

/* The launcher's hold on a supervisor. Zeroed means none. */
struct launched {
    pid_t pid;
    int client; /* the caller's to take; -1 for MAIN_DETACHED */

    /* The rest is private. */
    struct loop loop;
    struct channel *channel;
    int code;
    struct err *err;
};

MUST_USE bool supervisor_fork(const struct supervisor_config *config, struct launched *out,
                              struct err *err);

struct admission {
    const char *id, *name, *token;
    struct str policy_text; /* the gateway's, which the configuration's policy stands for */
    bool json_log;          /* until the first push, which the fence's start may precede */
    int folder;             /* the sandbox's, locked */
    int listener;           /* its control socket */
};

/* The caller keeps its descriptors, and should close them at once. */
void supervisor_admit(struct launched *launched, const struct admission *admission);
/* Reports its warnings until the main command has started, which gives 0. Otherwise gives the code
 * to exit with, once the supervisor has let go of the sandbox. Not for MAIN_OF_CLIENT, whose
 * client hears all that. */
MUST_USE int supervisor_await(struct launched *launched, struct err *err);
/* Closes what the launcher still holds. A supervisor that has not been admitted then ends. */
void supervisor_release(struct launched *launched);
