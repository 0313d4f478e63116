/* Lua calls on behalf of requests: a few run at once, and the others wait their turn. */
#pragma once

#include "plugins/script.h"
#include "proxy/shared.h"

enum { PROXY_SCRIPTS_MAX = 16 };

/* Zeroed means idle. Set `call` and `ended`, which gets what the function returned first (NULL for
 * nothing) or an error. A script's own words may be made from a secret, so the error has only a
 * line number. */
struct proxy_script {
    struct script_call call;
    void (*ended)(struct proxy_script *script, yyjson_val *result, const char *error);

    /* Private. */
    struct proxy *proxy;
    struct list_link link;
    struct script_run *run;
};

/* `ended` is called once, from the loop. */
void proxy_script_start(struct proxy *proxy, struct proxy_script *script);
/* Does nothing if it is idle. */
void proxy_script_cancel(struct proxy_script *script);

/* Adds the fields to a script's argument, by lower-case name. Those of one name are joined. */
void proxy_script_add_fields(struct arena *arena, const struct http_fields *fields,
                             struct json headers);
/* Is it a Lua table with named members, or an empty one? */
bool proxy_script_is_table(yyjson_val *value);
/* Sets the headers that a script returned, if any; `false` removes one. Gives an error or NULL. */
const char *proxy_script_set_fields(struct arena *arena, yyjson_val *headers,
                                    struct http_fields *fields);
