/* Requests to a cluster's API server, about objects in the configured namespace.
 *
 * A request is sent again, after a growing pause, while the server says 429 or 5xx or the
 * connection is lost, and once with new credentials after a 401. That is safe because every object
 * that is created has a name of its own. A credential plugin is a child of this process, and runs
 * beside the loop. SIGPIPE must be ignored, and SIGCHLD not. */
#pragma once

#include "base/loop.h"
#include "drivers/kubernetes/kubeconfig.h"

/* The usual patience is shorter with a server that has never answered. */
enum { KUBE_PATIENCE_MS = 30000, KUBE_ANSWER_MAX = 32 << 20 };

enum kube_kind { KUBE_PODS, KUBE_POLICIES, KUBE_CLAIMS };
enum kube_verb { KUBE_GET, KUBE_LIST, KUBE_CREATE, KUBE_DELETE };

struct kube_api;
struct kube_call;

/* Does no work yet. Borrows what `config` and `settings` (for a company proxy) point to. Free it
 * after its calls, watches and execs have ended; NULL is ignored. */
struct kube_api *kube_api_new(struct loop *loop, const struct kubeconfig *config,
                              const struct settings *settings);
void kube_api_free(struct kube_api *api);

struct kube_request {
    enum kube_verb verb;
    enum kube_kind kind;
    const char *name;     /* to get or delete */
    const char *query;    /* optional, already encoded: "gracePeriodSeconds=0" */
    struct json body;     /* to create */
    unsigned patience_ms; /* no attempt begins later than this; 0 for the usual */
};

/* Deleting what is not there succeeds, with status 404. So does a creation whose first attempt
 * turns out to have worked, with 409. Neither has a body. */
struct kube_answer {
    const char *error;       /* cause and remedy; NULL on success */
    bool passing;            /* of an error: trying later may help */
    bool may_be_met;         /* of an error: the request may have been carried out, or may yet be */
    unsigned retry_after_ms; /* how much later, if the server said */
    unsigned status;         /* 0 if the server never answered */
    const char *reason;      /* the server's word for an error, such as "AlreadyExists"; else "" */
    yyjson_val *body;        /* on success */
};

/* The answer lasts only for the call, which is over by then and must not be cancelled. */
typedef void kube_done(void *owner, const struct kube_answer *answer);

/* Copies the request. `done` is called once, from the loop, never from inside this call. */
struct kube_call *kube_start(struct kube_api *api, const struct kube_request *request,
                             kube_done *done, void *owner);
/* `done` will not be called. NULL is ignored. */
void kube_cancel(struct kube_call *call);

/* Runs the loop until the answer is there, so it is not for use inside a callback. *out, which may
 * be NULL, is set either way and lives in the arena. */
MUST_USE bool kube_ask(struct kube_api *api, const struct kube_request *request,
                       struct arena *arena, struct kube_answer *out, struct err *err);
