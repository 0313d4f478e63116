/* Runs a command in a pod's container, by way of the API server, with its standard input and output
 * as one stream. */
#pragma once

#include "drivers/kubernetes/api.h"
#include "net/stream.h"

struct kube_exec_request {
    const char *pod, *container;
    const char *const *argv; /* ends with NULL */
    unsigned patience_ms;    /* as in a kube_request */
};

/* Gets the stream, now the owner's, or NULL and an answer with the error. The call is over by then.
 *
 * The stream ends in order (STREAM_END) only if the command exits with 0. Otherwise it fails, and
 * stream_error has the cluster's verdict and the last of the command's standard error, or says that
 * the connection was lost. A command that cannot be started shows that way too. Shutting it down
 * closes the command's input where the server can (Kubernetes 1.30). Nothing is sent on a quiet
 * stream, so whoever must notice a dead one, or keep a load balancer from closing it, sends a
 * heartbeat. */
typedef void kube_exec_done(void *owner, struct stream *stream, const struct kube_answer *answer);

/* As kube_start, and cancelled with kube_cancel. The stream may outlive the call, but not `api`. */
struct kube_call *kube_exec(struct kube_api *api, const struct kube_exec_request *request,
                            kube_exec_done *done, void *owner);

/* The stream itself, over a connection that has been upgraded. Only version 5 `can_close` input. */
struct stream *kube_exec_stream(struct stream *transport, bool can_close);
