#include "drivers/kubernetes/placement.h"

#include "drivers/image/image.h"
#include "drivers/kubernetes/admission.h"
#include "drivers/kubernetes/objects.h"
#include "drivers/kubernetes/remembered.h"
#include "drivers/kubernetes/sweep.h"
#include "policy/policy.h"

/* Of a pod to a LimitRange, which has fewer kinds of objection. */
enum { MOST_OFFERS = 12 };

static bool create(struct placement *p, enum kube_kind kind, struct json body, struct err *err)
{
    const struct kube_request request = {.verb = KUBE_CREATE, .kind = kind, .body = body};
    struct kube_answer answer;
    if (*p->give_up)
        return fail(err, "the sandbox was stopped");
    bool created = kube_ask(p->api, &request, &p->arena, &answer, err);
    p->asked |= created || answer.may_be_met;
    p->unsure = !created && answer.may_be_met;
    return created;
}

static bool create_pod(struct placement *p, struct pod_request pod, struct err *err)
{
    for (unsigned tries = 1; !create(p, KUBE_PODS, objects_pod(&p->arena, &pod), err); tries++)
        if (p->unsure || tries == MOST_OFFERS || !budget_hear(&pod.objections, err->text))
            return false;
    return true;
}

static yyjson_val *labels_of(struct placement *p, bool claim)
{
    struct json labels = json_object(&p->arena);
    lease_add_labels(&p->lease, labels, claim);
    return json_freeze(labels);
}

/* A new claim in place of a lost one would pass an empty /sandbox off as the old. */
static bool find_claim(struct placement *p, struct err *err)
{
    const struct kube_request request = {
        .verb = KUBE_GET, .kind = KUBE_CLAIMS, .name = p->lease.claim};
    struct kube_answer answer;
    if (kube_ask(p->api, &request, &p->arena, &answer, err))
        return true;
    return answer.status == 404 && fail(err,
                                        "the sandbox's volume claim %s is gone from namespace %s; "
                                        "restore it, or delete the sandbox",
                                        p->lease.claim, p->config.where.namespace);
}

static bool provide_claim(struct placement *p, struct err *err)
{
    if (!p->lease.claim)
        return true;
    if (p->lease.claim_was_made)
        return find_claim(p, err);
    const struct kube_request request = {
        .verb = KUBE_CREATE,
        .kind = KUBE_CLAIMS,
        .body =
            objects_claim(&p->arena, p->lease.claim, labels_of(p, true), &p->request->settings)};
    struct kube_answer answer;
    /* An earlier start may have been killed before it could note the claim. */
    if (kube_ask(p->api, &request, &p->arena, &answer, err) || answer.status == 409)
        return lease_note_claim(&p->lease, err);
    /* Now, for once the failure is known the gateway takes a record for a claim to delete. */
    lease_end(&p->lease, !answer.may_be_met);
    return false;
}

static void on_changed(void *owner, yyjson_val *object, bool gone)
{
    struct placement *p = owner;
    AUTO_ARENA struct arena arena = {0};
    const struct pod_status status = pod_status_read(&arena, object, gone);
    struct err err;
    if (p->added_variables || admission_check(&p->arena, object, &p->added_variables, &err))
        p->changed(p, &status);
    else
        p->lost(p, err.text, true);
}

static void on_failed(void *owner, const char *error, bool final)
{
    struct placement *p = owner;
    p->lost(p, error, final);
}

static bool reach_cluster(struct placement *p, struct err *err)
{
    const struct spec_request *request = p->request;
    if (!lease_find_cluster(&p->arena, request->storage, &request->settings, &p->config, err))
        return false;
    p->api = kube_api_new(p->loop, &p->config, &request->settings);
    /* Whatever keeps it from working either matters to no one now, or stops the next step too. */
    struct err left_for_later;
    (void)!sweep_cluster(p->api, &left_for_later);
    return lease_take(&p->arena, &p->config.where, request->storage, &p->lease, err);
}

bool placement_create(struct placement *p, const char *const *args, struct err *err)
{
    static const struct kube_watch_handler handler = {on_changed, on_failed};
    const struct spec_request *request = p->request;
    if (!reach_cluster(p, err))
        return false;
    p->image = remembered_image(&p->arena, request->storage, request->image->id);
    const struct policy_process process =
        request->policy ? request->policy->process : (struct policy_process){0};
    const struct pod_request pod = {.name = p->lease.name,
                                    .claim = p->lease.claim,
                                    .labels = labels_of(p, false),
                                    .image = p->image,
                                    .args = args,
                                    .uid = process.run_as_user.id,
                                    .gid = process.run_as_group.id,
                                    .limits = request->limits,
                                    .settings = &request->settings};
    if (!provide_claim(p, err))
        return false;
    if (!create(p, KUBE_POLICIES, objects_network_policy(&p->arena, pod.name, pod.labels), err) ||
        !create_pod(p, pod, err))
        return false;
    p->watch = kube_watch_start(p->api, KUBE_PODS, pod.name, NULL, &handler, p);
    return true;
}

static bool delete (struct placement *p, enum kube_kind kind)
{
    const struct kube_request request = {.verb = KUBE_DELETE, .kind = kind, .name = p->lease.name};
    struct err left_for_later;
    return kube_ask(p->api, &request, &p->arena, NULL, &left_for_later);
}

void placement_remove(struct placement *p)
{
    kube_watch_stop(p->watch);
    p->watch = NULL;
    if (p->lease.name)
        lease_end(&p->lease, !p->unsure && (!p->asked ||
                                            (delete (p, KUBE_PODS) && delete (p, KUBE_POLICIES))));
}
