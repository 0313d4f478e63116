/* Reads one repository of a registry (OCI distribution 1.1), logging in when it is asked to.
 * Calls block. A credential goes only to the registry and to the token service that it names. */
#pragma once

#include "drivers/image/reference.h"
#include "net/http_client.h"

struct registry {
    const struct reference *reference;

    /* The rest is private. */
    struct arena arena;
    struct loop loop;
    struct http_client *client;
    const char *origin;
    bool may_be_plain; /* it is on loopback, and has not answered yet */
    struct str authorization;
    bool has_login;
};

MUST_USE bool registry_open(struct registry *out, const struct reference *reference,
                            struct err *err);
void registry_close(struct registry *registry);

/* Takes a body piece by piece; embedded by its owner. */
struct registry_sink {
    bool (*take)(struct registry_sink *sink, struct str piece, struct err *err);
};

/* Fetches a manifest by tag or digest, or a blob by digest. */
MUST_USE bool registry_get(struct registry *registry, bool manifest, const char *version,
                           struct registry_sink *sink, struct err *err);

/* The value of one parameter in a WWW-Authenticate field, without quotes; empty if it is absent. */
struct str registry_challenge_parameter(struct arena *arena, struct str challenge, struct str name);
