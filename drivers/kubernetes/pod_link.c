#include "drivers/kubernetes/pod_link.h"

#include "base/random.h"
#include "drivers/kubernetes/objects.h"
#include "drivers/kubernetes/pod_stream.h"

enum { FIRST_PAUSE_MS = 50, MOST_DOUBLINGS = 6 };

void pod_link_close(struct pod_link *link)
{
    kube_cancel(link->call);
    link->call = NULL;
    timer_stop(link->loop, &link->retry);
    tether_free(link->tether);
    link->tether = NULL;
}

/* At random within the pause, since a restarted server breaks every sandbox's stream at once. */
static void on_broken(void *owner, const char *why)
{
    struct pod_link *link = owner;
    uint32_t chance, pause = FIRST_PAUSE_MS << size_min(link->failures++, MOST_DOUBLINGS);
    random_fill(&chance, sizeof chance);
    timer_start(link->loop, &link->retry, pause / 2 + chance % pause);
    err_set(&link->last_error, "%s", why);
    link->changed(link, why);
}

static void on_attached(void *owner)
{
    struct pod_link *link = owner;
    link->failures = 0;
    link->has_met = true;
    link->changed(link, NULL);
}

static void on_ended(void *owner, enum tether_end how)
{
    struct pod_link *link = owner;
    struct err err;
    pod_link_close(link);
    if (how == TETHER_EXPIRED)
        err_set(&err,
                "the pod was out of reach for longer than the setting reattach_grace (%s); "
                "start the sandbox again once the cluster answers",
                link->last_error.text);
    else
        err_set(&err, "the pod's stream broke the rules; check that the setting kubernetes_image "
                      "names this release's image");
    link->ended(link, how == TETHER_FINISHED ? NULL : err.text);
}

/* A running sandbox outwaits any refusal: a server that has just started refuses everyone. */
static void on_exec(void *owner, struct stream *stream, const struct kube_answer *answer)
{
    struct pod_link *link = owner;
    link->call = NULL;
    if (stream) {
        tether_attach(link->tether, stream);
    } else if (link->has_met || answer->passing) {
        on_broken(link, answer->error);
    } else {
        pod_link_close(link);
        link->ended(link, answer->error);
    }
}

static void attach(struct timer *timer)
{
    static const char *const argv[] = {POD_OWN_EXECUTABLE, POD_ATTACH_ROLE, NULL};
    struct pod_link *link = CONTAINER_OF(timer, struct pod_link, retry);
    const struct kube_exec_request request = {
        .pod = link->pod, .container = POD_BRIDGE, .argv = argv};
    link->call = kube_exec(link->api, &request, on_exec, link);
}

bool pod_link_open(struct pod_link *link, int local, struct err *err)
{
    static const struct tether_handler handler = {on_attached, on_broken, on_ended};
    link->tether = tether_open(&(struct tether_config){.loop = link->loop,
                                                       .local = local,
                                                       .token = &link->token,
                                                       .grace_ms = link->grace_ms,
                                                       .handler = &handler,
                                                       .owner = link},
                               err);
    link->retry.fire = attach;
    if (link->tether)
        attach(&link->retry);
    return link->tether != NULL;
}
