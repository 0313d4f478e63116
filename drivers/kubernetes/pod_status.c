#include "drivers/kubernetes/pod_status.h"

#include "drivers/kubernetes/objects.h"

enum { LONGEST_QUOTE = 600 };

struct reading {
    struct arena *arena;
    yyjson_val *pod, *status;
    struct pod_status out;
};

/* Of one container. At most one of the three states is there. */
struct container_view {
    const char *name, *image;
    yyjson_val *status, *waiting, *running, *terminated;
};

const char *pod_phase_name(enum pod_phase phase)
{
    static const char *const names[] = {
        [POD_SCHEDULING] = "Scheduling",
        [POD_UNSCHEDULABLE] = "Unschedulable",
        [POD_STARTING] = "Starting",
        [POD_RUNNING] = "Running",
        [POD_PULL_FAILED] = "ImagePullFailed",
        [POD_NO_SECCOMP_PROFILE] = "SeccompProfileMissing",
        [POD_START_FAILED] = "StartFailed",
        [POD_EVICTED] = "Evicted",
        [POD_OUT_OF_MEMORY] = "OutOfMemory",
        [POD_DELETED] = "Deleted",
        [POD_ENDED] = "Ended",
    };
    return names[phase];
}

yyjson_val *pod_find_item(yyjson_val *list, const char *key, const char *value)
{
    yyjson_arr_iter items = yyjson_arr_iter_with(list);
    for (yyjson_val *item; (item = yyjson_arr_iter_next(&items));)
        if (strcmp(json_get_text(item, key), value) == 0)
            return item;
    return NULL;
}

static bool has_one_of(yyjson_val *object, const char *key, const char *choices)
{
    return str_choice(choices, str_from(json_get_text(object, key))) >= 0;
}

static bool mentions(const struct reading *reading, yyjson_val *object, const char *const *phrases)
{
    const char *text = arena_lower(reading->arena, str_from(json_get_text(object, "message")));
    while (*phrases && !strstr(text, *phrases))
        phrases++;
    return *phrases != NULL;
}

/* The object's message, or else its reason, as part of one line. */
static const char *quote(const struct reading *reading, yyjson_val *object)
{
    struct str text = str_trim(str_from(json_get_text(object, "message")));
    if (!text.len)
        text = str_from(json_get_text(object, "reason"));
    if (str_ends(text, STR(".")))
        text.len--;
    char *line = arena_cstr(reading->arena, str_head(text, LONGEST_QUOTE));
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    return line[0] ? line : "no reason is given";
}

#define CONCLUDE(reading, phase, final, ...) \
    conclude(reading, phase, final, arena_printf((reading)->arena, __VA_ARGS__))

static bool conclude(struct reading *reading, enum pod_phase phase, bool final, const char *text)
{
    reading->out.phase = phase;
    reading->out.final = final;
    reading->out.text = text;
    return true;
}

static yyjson_val *find_condition(const struct reading *reading, const char *type, const char *is)
{
    yyjson_val *found = pod_find_item(yyjson_obj_get(reading->status, "conditions"), "type", type);
    return has_one_of(found, "status", is) ? found : NULL;
}

static struct container_view view_of(const struct reading *reading, const char *name, bool init)
{
    yyjson_val *specs = yyjson_obj_get(yyjson_obj_get(reading->pod, "spec"),
                                       init ? "initContainers" : "containers");
    yyjson_val *status = pod_find_item(
        yyjson_obj_get(reading->status, init ? "initContainerStatuses" : "containerStatuses"),
        "name", name);
    yyjson_val *state = yyjson_obj_get(status, "state");
    return (struct container_view){name,
                                   json_get_text(pod_find_item(specs, "name", name), "image"),
                                   status,
                                   yyjson_obj_get(state, "waiting"),
                                   yyjson_obj_get(state, "running"),
                                   yyjson_obj_get(state, "terminated")};
}

/* Each of these returns whether it explains the pod. */

static bool read_eviction(struct reading *reading)
{
    yyjson_val *cause = find_condition(reading, "DisruptionTarget", "True");
    if (has_one_of(reading->status, "reason", "Evicted|Preempting|Terminated|NodeShutdown"))
        cause = reading->status;
    /* The mark comes before the deed, which may be called off. */
    bool done = has_one_of(reading->status, "phase", "Failed|Succeeded") ||
                yyjson_obj_get(yyjson_obj_get(reading->pod, "metadata"), "deletionTimestamp");
    return cause && done &&
           CONCLUDE(reading, POD_EVICTED, true,
                    "the cluster evicted the sandbox's pod: %s; start the sandbox again",
                    quote(reading, cause));
}

/* A runtime may also give this reason for a container that only lost a child. */
static bool read_memory(struct reading *reading, const struct container_view *view)
{
    if (!has_one_of(view->terminated, "reason", "OOMKilled") ||
        !json_get_int(view->terminated, "exitCode"))
        return false;
    if (strcmp(view->name, POD_CONTAINER) == 0)
        return conclude(reading, POD_OUT_OF_MEMORY, true,
                        "the sandbox ran out of memory and was killed; give it more with --memory");
    return CONCLUDE(reading, POD_OUT_OF_MEMORY, true,
                    "the pod's %s container ran out of memory and was killed; see whether its node "
                    "is short of memory",
                    view->name);
}

static bool read_pull(struct reading *reading, const struct container_view *view)
{
    if (!has_one_of(view->waiting, "reason",
                    "ErrImagePull|ImagePullBackOff|ErrImageNeverPull|InvalidImageName|"
                    "RegistryUnavailable|SignatureValidationFailed|ImageInspectError"))
        return false;
    bool passing = mentions(reading, view->waiting,
                            TEXTS("qps exceeded", "too many requests", "toomanyrequests",
                                  "bad gateway", "service unavailable", "connection reset"));
    const char *remedy =
        strcmp(view->name, POD_CONTAINER) == 0
            ? "check the name, and for a private image set kubernetes_pull_secret"
            : "put Ultari's image where the nodes can pull it, and name it in the setting "
              "kubernetes_image";
    return CONCLUDE(reading, POD_PULL_FAILED, !passing, "the node cannot pull %s: %s; %s",
                    view->image, quote(reading, view->waiting),
                    passing ? "it will try again" : remedy);
}

static bool read_refusal(struct reading *reading, const struct container_view *view)
{
    yyjson_val *cause = view->waiting ? view->waiting : view->terminated;
    if (!has_one_of(cause, "reason",
                    "CreateContainerError|CreateContainerConfigError|RunContainerError|StartError|"
                    "ContainerCannotRun"))
        return false;
    if (mentions(reading, cause, TEXTS("seccomp")))
        return CONCLUDE(reading, POD_NO_SECCOMP_PROFILE, true,
                        "the node cannot load the pod's seccomp profile: %s; copy "
                        "Ultari's ultari.json into the kubelet's seccomp folder on each "
                        "node, or set kubernetes_seccomp_profile",
                        quote(reading, cause));
    /* A busy runtime times out, and is then asked again. */
    if (view->waiting && mentions(reading, cause, TEXTS("deadline exceeded", "is reserved")))
        return false;
    return CONCLUDE(reading, POD_START_FAILED, true,
                    "the node cannot start the pod's %s container: %s; check the image %s and the "
                    "node's runtime",
                    view->name, quote(reading, cause), view->image);
}

static bool read_installer_end(struct reading *reading, const struct container_view *installer)
{
    return json_get_int(installer->terminated, "exitCode") &&
           CONCLUDE(reading, POD_START_FAILED, true,
                    "Ultari's executable could not be put in the pod: %s; check that %s is this "
                    "version of Ultari, for the node's architecture",
                    quote(reading, installer->terminated), installer->image);
}

static bool read_end(struct reading *reading, const struct container_view *bridge)
{
    if (!bridge->terminated)
        return false;
    struct pod_status *out = &reading->out;
    struct str message = str_trim(str_from(json_get_text(bridge->terminated, "message")));
    out->exit_code = (int)json_get_int(bridge->terminated, "exitCode");
    if (message.len)
        return conclude(reading, POD_ENDED, true, quote(reading, bridge->terminated));
    if (!out->exit_code)
        return conclude(reading, POD_ENDED, true, "the sandbox's pod has ended");
    return CONCLUDE(reading, POD_ENDED, true,
                    "the sandbox's pod ended with code %d; start the sandbox again",
                    out->exit_code);
}

static bool read_containers(struct reading *reading)
{
    const struct container_view views[] = {view_of(reading, POD_INSTALLER, true),
                                           view_of(reading, POD_BRIDGE, false),
                                           view_of(reading, POD_CONTAINER, false)};
    const struct container_view *installer = views, *bridge = views + 1, *sandbox = views + 2;
    for (size_t i = 0; i < ARRAY_LEN(views); i++)
        if (read_memory(reading, &views[i]) || read_pull(reading, &views[i]) ||
            read_refusal(reading, &views[i]))
            return true;
    if (read_installer_end(reading, installer) || read_end(reading, bridge))
        return true;
    /* If the sandbox's container has ended already, the bridge tells why. */
    return bridge->running && (sandbox->running || sandbox->terminated) &&
           has_one_of(reading->status, "phase", "Pending|Running") &&
           conclude(reading, POD_RUNNING, false, "the pod is running");
}

static bool read_wait(struct reading *reading)
{
    if (has_one_of(reading->status, "phase", "Failed|Succeeded"))
        return CONCLUDE(reading, POD_START_FAILED, true,
                        "the node did not run the sandbox's pod: %s; %s",
                        quote(reading, reading->status),
                        mentions(reading, reading->status, TEXTS("apparmor"))
                            ? "check the setting kubernetes_apparmor_profile"
                            : "start the sandbox again");
    const char *node = json_get_text(yyjson_obj_get(reading->pod, "spec"), "nodeName");
    if (node[0])
        return CONCLUDE(reading, POD_STARTING, false, "the pod is starting on %s", node);
    yyjson_val *refusal = find_condition(reading, "PodScheduled", "False");
    if (!has_one_of(refusal, "reason", "Unschedulable"))
        return conclude(reading, POD_SCHEDULING, false, "the pod is waiting for a node");
    /* Good starts pass through this. */
    if (mentions(reading, refusal, TEXTS("unbound immediate", "persistentvolumeclaim \"")))
        return conclude(reading, POD_SCHEDULING, false,
                        "the pod is waiting for its volume; if that lasts, check the setting "
                        "kubernetes_storage_class");
    return CONCLUDE(reading, POD_UNSCHEDULABLE, false,
                    "no node can take the sandbox's pod: %s; add a node, ask for less --cpu or "
                    "--memory, or check the setting kubernetes_node_selector",
                    quote(reading, refusal));
}

struct pod_status pod_status_read(struct arena *arena, yyjson_val *pod, bool gone)
{
    struct reading reading = {arena, pod, yyjson_obj_get(pod, "status"), {0}};
    reading.out.image_id = json_get_text(view_of(&reading, POD_CONTAINER, false).status, "imageID");
    if (read_eviction(&reading))
        return reading.out;
    if (gone || !pod || yyjson_obj_get(yyjson_obj_get(pod, "metadata"), "deletionTimestamp"))
        conclude(&reading, POD_DELETED, true,
                 "the sandbox's pod was deleted from the cluster; start the sandbox again");
    else if (!read_containers(&reading))
        read_wait(&reading);
    return reading.out;
}
