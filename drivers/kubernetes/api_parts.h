/* What requests, watches, exec and the sweep share; users need only their own headers. */
#pragma once

#include "drivers/kubernetes/api.h"
#include "net/http_client.h"

struct loop *kube_loop(const struct kube_api *api);
const struct kube_where *kube_where_of(const struct kube_api *api);

/* One request, with its repeats. Whatever it points to must be in the call's arena. */
struct kube_exchange {
    struct kube_request request;
    bool of_exec;              /* for the pod's subresource, over a WebSocket */
    struct http_field *fields; /* built with ARENA_PUSH */
    size_t field_count;
    /* Optional, for a watch: takes the body of a 200 as it comes. It may not cancel the call. */
    bool (*take)(void *owner, struct str piece, struct err *err);
    unsigned pause_ms;
    /* Optional: comes before each attempt, and may rewrite the fields' values. */
    void (*renew)(void *owner);
    /* Optional: comes in place of `done` for a 101. */
    void (*upgraded)(void *owner, const struct http_client_response *response);
    kube_done *done;
    void *owner;
};

/* Starts from the loop, so the exchange is to be filled in before that runs again. */
struct kube_call *kube_call_new(struct kube_api *api, struct arena **arena,
                                struct kube_exchange **exchange);

/* Appends NAME=VALUE to a query. */
void kube_query_add(struct buf *query, const char *name, const char *value);
/* Asks for one page of a list: the first for "", else the one after that metadata.continue. */
void kube_query_add_page(struct buf *query, const char *token);

/* How long to wait after that many failures in a row. It varies, so that clients spread out. */
unsigned kube_pause_ms(unsigned failures);

/* A member of an object's metadata; "" if it is absent. */
const char *kube_metadata(yyjson_val *object, const char *key);

/* refusal.c: cause and remedy, for an answer that is not a success. `status` is its body, or NULL
 * if that is not JSON. */
const char *kube_explain(struct arena *arena, const struct kube_where *where,
                         const struct kube_exchange *exchange, unsigned code, yyjson_val *status);
/* Is it a 403 for want of a right, and not one from admission or a quota? */
bool kube_lacks_right(yyjson_val *status);
const char *kube_resource_name(enum kube_kind kind);
