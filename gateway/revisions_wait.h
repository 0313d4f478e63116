/* Waits until a sandbox's revision is in force, or it is clear that it will not be. */
#pragma once

#include "gateway/revisions.h"

enum wait_outcome {
    WAIT_LOADED,      /* it is in force, on open connections too */
    WAIT_SUPERSEDED,  /* a later revision, or the global policy, took its place */
    WAIT_FAILED,      /* it, or the one that took its place, did not load */
    WAIT_NOT_RUNNING, /* the sandbox will load it before it next runs anything */
    WAIT_TIMED_OUT,
};

/* Its owner embeds it, zeroed but for the first four, and keeps it until `done` or the cancel. */
struct revision_wait {
    const char *sandbox_id;
    uint64_t version;
    /* `error` is empty but for WAIT_FAILED, and lasts for the call. It may free this wait only. */
    void (*done)(struct revision_wait *wait, enum wait_outcome outcome, const char *error);
    uint64_t serial; /* if not 0, that push must have been answered too; see link_next_serial */

    struct gateway *gateway;
    struct timer timer;
    struct list_link link;
};

/* If the outcome is known already, `done` is called before this returns. */
void revisions_await(struct gateway *gateway, struct revision_wait *wait, uint64_t timeout_ms);
/* Takes a struct revision_wait, and suits request_defer. */
void revisions_cancel_wait(void *wait);

/* For struct feature. */
void revisions_on_configured(struct gateway *gateway, const char *sandbox_id,
                             const struct msg_configured *answer);
void revisions_on_phase(struct gateway *gateway, const char *sandbox_id, const char *name,
                        const char *phase);
