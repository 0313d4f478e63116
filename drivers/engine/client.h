/* The blocking client of the Engine API, which Docker and Podman both speak. Whatever an engine
 * says may come from an image or a registry, so it is escaped where it is shown. */
#pragma once

#include "base/json.h"
#include "net/http_reply.h"

/* How to reach one kind of engine. */
struct engine_kind {
    const char *name;     /* also of its program */
    const char *variable; /* that names its socket */
    const char *socket;   /* in $XDG_RUNTIME_DIR or /run */
    bool starts_on_demand;
    const char *remedy; /* for its absence */
};

struct engine {
    const struct engine_kind *kind;
    struct arena *arena; /* holds replies */
    struct str login;    /* for a registry, as the API encodes it; or empty */

    /* Known after a call. */
    bool rootless;
    bool is_podman;      /* which may answer at Docker's socket too */
    const char *version; /* of the API, if the engine has refused the usual one */

    /* Of the last call. */
    unsigned status;  /* 0 if no answer came */
    yyjson_val *json; /* NULL if the answer was none */
    struct http_reply reply;
};

#define ENGINE(of_kind, in_arena) \
    ((struct engine){.kind = (of_kind), .arena = (in_arena), .reply.fd = -1})
void engine_close(struct engine *engine);
#define AUTO_ENGINE CLEANUP(engine_close)

/* Fails, with the engine's message, unless the status is 2xx. A body is JSON unless it starts
 * with a NUL. The answer's bytes stay in reply.body. */
MUST_USE bool engine_call(struct engine *engine, const char *method, const char *path,
                          struct str body, struct err *err);
/* The same for a route that streams; a success leaves the body to engine_next(). */
MUST_USE bool engine_begin(struct engine *engine, const char *method, const char *path,
                           struct str body, struct err *err);
/* Reads a line into `json`, which lives in `scratch` and is NULL at the end. A line that reports an
 * error is a failure. */
MUST_USE bool engine_next(struct engine *engine, struct arena *scratch, struct err *err);

/* socket.c */

/* A connection, or -1. Starts a service of our own if that is how the engine works. */
int engine_connect(struct engine *engine, struct err *err);
/* Ends the service that was started for this state folder, if any, and waits for that. */
void engine_stop_service(struct engine *engine);
/* This engine's folder in Ultari's state, which is made if need be; or NULL. */
const char *engine_folder(struct engine *engine, struct err *err);
