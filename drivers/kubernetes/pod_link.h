/* The host's end of the stream to a pod: the outer tether, and a new exec after each break. */
#pragma once

#include "drivers/carrier/tether.h"
#include "drivers/kubernetes/exec.h"

/* Zeroed but for the first part means ready. */
struct pod_link {
    struct loop *loop;
    struct kube_api *api;
    const char *pod;
    struct tether_token token;
    uint64_t grace_ms;
    /* The stream is broken for that reason or, with NULL, whole. */
    void (*changed)(struct pod_link *link, const char *why);
    /* Once. NULL if both ends had finished. */
    void (*ended)(struct pod_link *link, const char *failure);

    /* Private. */
    struct tether *tether;
    struct kube_call *call;
    struct timer retry;
    unsigned failures;
    bool has_met;
    struct err last_error;
};

/* Takes `local`, one end of a socket pair. */
MUST_USE bool pod_link_open(struct pod_link *link, int local, struct err *err);
/* Safe to repeat. */
void pod_link_close(struct pod_link *link);
