/* The pod's end of the stream to its supervisor: the inner tether, the socket on which its carriers
 * arrive, and the freezing of the fence while there is none.
 *
 * The socket is abstract, so it exists only in the pod's own network namespace, which the fence has
 * left. Every process in a PID namespace below the caller's is frozen (drivers/carrier/freezer.h),
 * the warden too. */
#pragma once

#include "base/loop.h"

/* `ultari pod-attach`, run by pods/exec with stdin and stdout and no terminal, hands these two to
 * the pod's entry and waits until that has done with them. */
#define POD_ATTACH_ROLE "pod-attach"
int pod_attach_main(void);

struct pod_stream;

struct pod_stream_config {
    struct loop *loop;
    int local;                /* one end of a socket pair; taken, also on failure */
    const char *token_digest; /* the text of tether_token_digest() */
    uint64_t grace_ms;
    /* Once. `failure` is NULL if both sides ended the stream and every byte was delivered; so close
     * the pair's other end and run the loop until this comes. Otherwise the grace time is over, the
     * peer broke the rules or the fence cannot be frozen: kill the fence, which may be frozen and
     * then heeds nothing but SIGKILL. */
    void (*ended)(void *owner, const char *failure);
    void *owner;
};

/* NULL on failure. The caller must stay in the pod's user, PID and network namespaces, keep the
 * pod's /proc, ignore SIGPIPE, and be able to fork and to use ptrace. */
MUST_USE struct pod_stream *pod_stream_open(const struct pod_stream_config *config,
                                            struct err *err);
/* Lets what is frozen go on. Allowed inside `ended`. Takes NULL. */
void pod_stream_free(struct pod_stream *stream);
