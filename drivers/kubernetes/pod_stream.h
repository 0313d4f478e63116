/* The pod's end of the stream to its supervisor: the inner tether, and the socket on which its
 * carriers arrive. That is abstract, so it exists only in the pod's own network namespace, which
 * the fence has left. */
#pragma once

#include "base/loop.h"

/* `ultari pod-attach`, run by pods/exec with stdin and stdout and no terminal, hands these two to
 * the pod's bridge and waits until that has done with them. */
#define POD_ATTACH_ROLE "pod-attach"
int pod_attach_main(void);

struct pod_stream;

struct pod_stream_config {
    struct loop *loop;
    int local;                         /* one end of a socket pair; taken, also on failure */
    const char *token_digest;          /* the text of tether_token_digest() */
    uint64_t grace_ms, first_extra_ms; /* as for the tether */
    /* With true at each break and with false at each meeting, the first too: for bridge_freeze. */
    void (*freeze)(void *owner, bool frozen);
    /* Once. `failure` is NULL if both sides ended the stream and every byte was delivered; so close
     * the pair's other end and run the loop until this comes. Otherwise the grace time is over, or
     * the peer broke the rules: end the fence, without thawing it. */
    void (*ended)(void *owner, const char *failure);
    void *owner;
};

/* NULL on failure. SIGPIPE must be ignored. */
MUST_USE struct pod_stream *pod_stream_open(const struct pod_stream_config *config,
                                            struct err *err);
/* Allowed inside `ended`. Takes NULL. */
void pod_stream_free(struct pod_stream *stream);
