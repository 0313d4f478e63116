/* Where each package client keeps the settings that name its registries. For mirrors.c alone. */
#pragma once

#include "cli/mirrors/client_config.h"

/* A file: `path` beneath the folder in `variable` or else `fallback`, where "~" is the home. With
 * an empty path, the variable names the file itself. */
struct client_file {
    const char *variable, *fallback, *path;
};

/* Lists are written "one|other". Settings are patterns over SECTION.KEY, in lower case and with '-'
 * for '_'. */
struct client {
    const char *preset;
    enum config_syntax syntax;
    struct client_file files[6]; /* a later one overrides; ends with a NULL path */
    const char *inside;          /* the file that it reads in the sandbox's home */
    const char *url_settings, *other_settings;
    const char *prefix; /* a variable without it is the key that it overrides */
    const char *url_variables, *other_variables; /* patterns too */
    bool needs_trusted_host; /* for plain HTTP, as pip does to any host but its loopback */
    bool git;                /* a registry may be a git repository */
};

extern const struct client clients[]; /* ends with a NULL preset */
