/* The messages that prepare a fence, and that ask how paths resolve inside it. */
#pragma once

#include "base/channel.h"
#include "base/landlock.h"

enum {
    MSG_SETUP = MSG_FAMILY_SETUP, /* to the warden, first and once: struct msg_setup */
    MSG_SETUP_READY,              /* its answer, with no fields; or */
    MSG_SETUP_FAILED,             /* struct msg_setup_failed */
    MSG_SETUP_RESOLVE,            /* to the warden, at any time: struct msg_resolve */
    MSG_SETUP_RESOLVED,           /* its answer, in the order asked: struct msg_resolved */
    MSG_SETUP_FILES,              /* to the warden, at any time: struct msg_files */
    MSG_SETUP_TRACED,             /* from the warden, with trace_files: struct msg_traced */
    /* Only if the fence is planned on another machine, where it also gets its MSG_SETUP. */
    MSG_SETUP_PLANNED,    /* from there, first and once: struct msg_planned */
    MSG_SETUP_LATE_FILES, /* to the inner bridge, with no fields: as the driver's add_late_files */
    /* To the warden from the inner bridge, even before MSG_SETUP, with no fields. If it fails at
     * either, MSG_SETUP_FAILED is its last message. */
    MSG_SETUP_FREEZE,
    MSG_SETUP_THAW,
};

/* The warden can write here, and the workload read. */
#define SETUP_FILES_FOLDER "/run/openshell/providers"

struct setup_rule {
    const char *path; /* inside the fence, and free of links */
    enum landlock_grant grant;
};

struct msg_setup {
    struct setup_rule *rules;
    size_t rule_count;
    /* Unix sockets of the host that the policy lists by exact path. Ends with NULL. */
    const char *const *sockets;
    uint32_t first_stand_in, stand_in_count; /* the IPv4 addresses that names get */
    bool trace_files;
    bool own_kernel; /* so no socket of the host exists */
};

/* The parts of a spec that the supervisor needs. Lists end with NULL. */
struct msg_planned {
    const char *const *warnings, *const *missing; /* as in struct spec_warning */
    const char *const *image_env;
    const char *user, *home, *workdir;
};

/* A path that the workload is about to use. */
struct msg_traced {
    const char *program, *path; /* absolute, but as the workload spelled it */
    bool write;
};

struct msg_setup_failed {
    const char *reason;
};

struct msg_resolve {
    const char *const *paths; /* ends with NULL */
    uint64_t ticket;          /* comes back in the answer */
};

/* What a path leads to. A field that does not apply is "". */
struct resolved_path {
    const char *target;        /* the real path of the file; "" if there is none */
    const char *writable_link; /* the first link on the way that the workload could replace */
    const char *interpreter;   /* if it is a script, the program that runs it */
};

struct msg_resolved {
    struct resolved_path *paths;
    size_t count;
    uint64_t ticket;
};

struct setup_file {
    const char *path; /* under SETUP_FILES_FOLDER, with no empty or dot parts */
    struct str content;
};

/* All that the folder is to hold from now on. */
struct msg_files {
    struct setup_file *files;
    size_t count;
};

wire_layout msg_files_layout, msg_planned_layout, msg_traced_layout;
wire_layout msg_setup_layout, msg_setup_failed_layout, msg_resolve_layout, msg_resolved_layout;
