/* Who we are to an API server, kept current: files are read again for each request, a plugin is run
 * again when its credential expires, and after a 401 so is the kubeconfig. */
#pragma once

#include "drivers/kubernetes/plugin.h"
#include "net/http.h"
#include "net/tls.h"

/* Embedded by a request that needs them. `error` lasts only for the call; NULL means go ahead. */
struct credentials_waiter {
    void (*ready)(struct credentials_waiter *waiter, const char *error);
    struct list_link link;
};

/* Set the first group, with the rest zeroed. */
struct credentials {
    struct loop *loop;
    struct kubeconfig config;
    struct tls_client *tls; /* is given the client certificate */

    unsigned generation; /* changes when they are renewed */

    /* Private. */
    struct kube_where where;
    struct arena reloaded;
    struct buf token, identity;
    bool from_plugin;
    uint64_t expires_ms;
    struct plugin_run *run;
    struct list waiters;
};

void credentials_free(struct credentials *credentials);

/* May call `ready` before it returns. */
void credentials_await(struct credentials *credentials, struct credentials_waiter *waiter);
void credentials_cancel(struct credentials *credentials, struct credentials_waiter *waiter);

/* The server has turned down those of that generation. */
void credentials_rejected(struct credentials *credentials, unsigned generation);

/* Pushes Authorization and Impersonate-* to an array of the arena. */
void credentials_add_fields(const struct credentials *credentials, struct arena *arena,
                            struct http_field **fields, size_t *count);
