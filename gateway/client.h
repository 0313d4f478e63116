/* The blocking client of the API. It starts the gateway if there is none, and sends a request again
 * only when that cannot do anything twice.
 *
 *     AUTO_API struct api api = {.arena = &args->arena};
 *     if (!api_call(&api, "GET", api_path(&api, "/v1/pets/%s", name), API_NO_BODY, err))
 *         return EXIT_FAILURE;
 *     puts(json_get_text(api.reply, "name"));
 */
#pragma once

#include "base/json.h"

enum { API_TIMEOUT_MS = 60000, API_FOREVER = -1 };

struct api {
    struct arena *arena; /* holds paths and replies */
    bool never_start;    /* fail, with `absent`, rather than start a gateway */
    int timeout_ms;      /* for each reply or line; 0 means API_TIMEOUT_MS */

    /* Of the last call. */
    yyjson_val *reply; /* also after a refusal, when it is the error object */
    unsigned status;   /* 0 if no answer came */
    bool absent, timed_out;

    struct api_exchange *exchange; /* private */
};

/* Hangs up, if a call is under way. */
void api_close(struct api *api);
#define AUTO_API CLEANUP(api_close)
#define API_NO_BODY ((struct json){0})

/* The format may hold only %s. Each argument is percent-encoded, and NULL is empty; an empty query
 * parameter counts as absent. */
PRINTF(2, 3) const char *api_path(struct api *api, const char *format, ...);

/* Fails, with the gateway's message, unless the status is 2xx. */
MUST_USE bool api_call(struct api *api, const char *method, const char *path, struct json body,
                       struct err *err);

/* The two halves of api_call, to do other work while the gateway does its own. */
MUST_USE bool api_send(struct api *api, const char *method, const char *path, struct json body,
                       struct err *err);
MUST_USE bool api_receive(struct api *api, struct err *err);

/* Whether the gateway has hung up on a call that is under way. */
bool api_is_cut_off(const struct api *api);

/* After api_call on a route that streams: waits for a line and sets `reply`, which lasts until the
 * next one, and is NULL at the end. */
MUST_USE bool api_next(struct api *api, struct err *err);

/* For an event loop: readable when the call under way has something for api_receive, or for
 * api_skip_lines. */
int api_socket(const struct api *api);
/* Drops what a stream has sent so far, without waiting. False once it has ended. */
bool api_skip_lines(struct api *api);
