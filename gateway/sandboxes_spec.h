/* What a sandbox is made with and started from each time. It has one JSON form, in the request
 * that creates it, in the store, and in the ticket that a launcher gets. */
#pragma once

#include "gateway/fields.h"

#define RESTART_POLICIES "never|on-failure|always"
/* The usual files and no network. */
#define SANDBOX_DEFAULT_POLICY "version: 1\n"

struct sandbox_spec {
    const char *driver;                /* NULL in a request, for the default */
    const char *image, *image_id;      /* as the user named it, and as it was found; may be NULL */
    const char *const *command;        /* empty for a shell */
    const char *const *env;            /* KEY=VALUE */
    const char *workdir;               /* a host folder; NULL for the private /sandbox */
    const char *policy_file;           /* a host file that is kept read-only inside; may be NULL */
    const char *const *preset_files;   /* the same */
    const char *const *home_files;     /* PATH=CONTENT, put in its home at each start */
    const char *const *host_env;       /* with `toolchains`, for siblings (cli/launch/sibling.h) */
    unsigned restart_policy;           /* its place in RESTART_POLICIES */
    uint64_t cpu_millis, memory_bytes; /* 0 for no limit */
    bool tty;
    bool no_keep;
    bool toolchains;
    /* Made by `ultari run`: tied to that command, with no files and no second start. */
    bool transient;
    bool reviewed; /* a run whose changes are held back */
};

/* Borrows from the fields, and records there what is wrong. */
struct sandbox_spec sandbox_spec_read(struct fields *fields);
/* Adds its members to the object. */
void sandbox_spec_write(const struct sandbox_spec *spec, struct json object);

/* Checks one KEY=VALUE. The error never quotes the value. */
MUST_USE bool sandbox_check_variable(const char *variable, struct err *err);
