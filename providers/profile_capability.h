/* Serves what a profile's function asks of the world, if the profile declared it. */
#pragma once

#include "providers/profile_call.h"
#include "providers/redaction.h"

/* One for each run. */
struct capability_server {
    const struct profile *profile;
    struct http_client *client;
    struct buf *mock;
    /* The rest starts zeroed. */
    struct arena arena;
    struct script_run *run;
    struct http_client_call *request;
    struct redaction given; /* to the script */
};

/* The names, then NULL. */
const char *const *capabilities_of(enum profile_function function);
/* For script_call.serve. */
void capability_serve(void *server, struct script_run *run, const char *name, yyjson_val *value);
void capability_server_free(struct capability_server *server);
