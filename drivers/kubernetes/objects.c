#include "drivers/kubernetes/objects.h"

#include "drivers/engine/entry.h"
#include "drivers/image/reference.h"
#include "drivers/kubernetes/labels.h"

#define INSTALLED_FOLDER SPEC_RESERVED "/bin" /* in the installer's container */

enum { TERMINATION_GRACE_SECONDS = 2, LONGEST_NAME = 253, LONGEST_LABEL_PART = 63 };

/* Settings */

const char *objects_own_image(const struct settings *settings)
{
    const char *image = settings_text(settings, SETTING_KUBERNETES_IMAGE);
    return image[0] ? image : "localhost/ultari:" ULTARI_VERSION;
}

static bool is_word(struct str word, const char *within, size_t longest)
{
    return word.len && word.len <= longest && str_consists_of(word, within) &&
           ascii_is_alnum(word.ptr[0]) && ascii_is_alnum(word.ptr[word.len - 1]);
}

/* A DNS subdomain (RFC 1123), as most objects are named. */
static bool is_object_name(struct str name)
{
    bool valid = is_word(name, "-.", LONGEST_NAME);
    for (size_t i = 0; i < name.len; i++)
        valid &= name.ptr[i] == ascii_lower(name.ptr[i]);
    for (struct str part; str_next(&name, '.', &part);)
        valid &= is_word(part, "-", LONGEST_NAME);
    return valid;
}

static bool is_label(struct str key, struct str value)
{
    struct str prefix, name;
    if (!str_cut(key, '/', &prefix, &name))
        name = key;
    else if (!is_object_name(prefix))
        return false;
    return is_word(name, "-_.", LONGEST_LABEL_PART) &&
           (!value.len || is_word(value, "-_.", LONGEST_LABEL_PART));
}

/* Adds the labels of "pool=agents, disk=ssd" to the object. */
static bool read_selector(struct arena *arena, struct str selector, struct json labels,
                          struct err *err)
{
    for (struct str term, key, value; str_next(&selector, ',', &term);) {
        if (!str_cut(term, '=', &key, &value) || !is_label(str_trim(key), str_trim(value)))
            return fail(err, "'%.*s' is not a node's label; write labels like pool=agents,disk=ssd",
                        STR_ARG(str_head(str_trim(term), 80)));
        const char *name = arena_cstr(arena, str_trim(key));
        if (yyjson_mut_obj_get(labels.value, name))
            return fail(err, "the label '%s' is given twice; keep one", name);
        json_add_str(labels, name, str_trim(value));
    }
    return true;
}

/* No unit would mean bytes, and "m" thousandths of one. */
static bool is_size(struct str text)
{
    struct str number = str_head(text, strspn(text.ptr, "0123456789.")), whole, fraction;
    uint64_t units, parts = 0;
    bool pointed = str_cut(number, '.', &whole, &fraction);
    return str_to_u64(whole, UINT32_MAX, &units) &&
           (!pointed || str_to_u64(fraction, UINT32_MAX, &parts)) && (units || parts) &&
           str_choice("Mi|Gi|Ti|M|G|T", str_skip(text, number.len)) >= 0;
}

static bool is_builtin_profile(const char *profile)
{
    return str_choice("RuntimeDefault|Unconfined", str_from(profile)) >= 0;
}

static bool check_profile(struct str profile, struct err *err)
{
    if (!is_builtin_profile(profile.ptr) && (str_eq_nocase(profile, STR("RuntimeDefault")) ||
                                             str_eq_nocase(profile, STR("Unconfined"))))
        return fail(err, "write RuntimeDefault or Unconfined with just these capitals");
    return (is_word(profile, "-_./", LONGEST_NAME) && !str_contains(profile, STR(".."))) ||
           fail(err, "give RuntimeDefault, Unconfined or the relative name of a profile that the "
                     "nodes have");
}

static bool check_value(enum setting setting, const char *value, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct str text = str_from(value);
    switch (setting) {
    case SETTING_KUBERNETES_IMAGE:
    case SETTING_KUBERNETES_DEFAULT_IMAGE:
        return reference_parse(&arena, value, &(struct reference){0}, err);
    case SETTING_KUBERNETES_NODE_SELECTOR:
        return read_selector(&arena, text, json_object(&arena), err);
    case SETTING_KUBERNETES_PULL_SECRET:
    case SETTING_KUBERNETES_RUNTIME_CLASS:
    case SETTING_KUBERNETES_STORAGE_CLASS:
        return is_object_name(text) ||
               fail(err, "give a name of lower-case letters, digits, '-' and '.'");
    case SETTING_KUBERNETES_APPARMOR_PROFILE:
    case SETTING_KUBERNETES_SECCOMP_PROFILE:
        return check_profile(text, err);
    case SETTING_KUBERNETES_STORAGE_SIZE:
        return is_size(text) || fail(err, "give a size such as 500Mi, 10Gi or 2G");
    default:
        return true;
    }
}

bool objects_check_setting(enum setting setting, const char *value, struct err *err)
{
    const struct setting_kind *kind = &setting_kinds[setting];
    return strcmp(value, kind->fallback) == 0 || check_value(setting, value, err) ||
           fail_prefix(err, "%s cannot be '%.80s'", kind->key, value);
}

static void add_if_set(struct json parent, const char *key, const struct settings *settings,
                       enum setting setting)
{
    if (*settings_text(settings, setting))
        json_add_text(parent, key, settings_text(settings, setting));
}

/* Objects */

/* Returns the object, and its spec in *spec. */
static struct json new_object(struct arena *arena, const char *version, const char *kind,
                              const char *name, yyjson_val *labels, struct json *spec)
{
    struct json object = json_object(arena);
    json_add_text(object, "apiVersion", version);
    json_add_text(object, "kind", kind);
    struct json metadata = json_add_object(object, "metadata");
    json_add_text(metadata, "name", name);
    json_add_copy(metadata, "labels", labels);
    *spec = json_add_object(object, "spec");
    return object;
}

static void add_profile(struct json security, const char *key, const char *profile)
{
    if (!profile[0])
        return;
    struct json object = json_add_object(security, key);
    json_add_text(object, "type", is_builtin_profile(profile) ? profile : "Localhost");
    if (!is_builtin_profile(profile))
        json_add_text(object, "localhostProfile", profile);
}

static void add_isolation(struct json spec, const struct pod_request *request)
{
    json_add_bool(spec, "automountServiceAccountToken", false);
    json_add_bool(spec, "enableServiceLinks", false);
    struct json security = json_add_object(spec, "securityContext");
    uint32_t gid = request->gid ? request->gid : POD_DEFAULT_ID;
    json_add_bool(security, "runAsNonRoot", true);
    json_add_int(security, "runAsUser", request->uid ? request->uid : POD_DEFAULT_ID);
    json_add_int(security, "runAsGroup", gid);
    json_add_int(security, "fsGroup", gid);
    json_add_text(security, "fsGroupChangePolicy", "OnRootMismatch");
    add_profile(security, "seccompProfile",
                settings_text(request->settings, SETTING_KUBERNETES_SECCOMP_PROFILE));
    add_profile(security, "appArmorProfile",
                settings_text(request->settings, SETTING_KUBERNETES_APPARMOR_PROFILE));
}

static void add_placement(struct arena *arena, struct json spec, const struct settings *settings)
{
    json_add_text(json_add_object(spec, "os"), "name", "linux");
    add_if_set(spec, "runtimeClassName", settings, SETTING_KUBERNETES_RUNTIME_CLASS);
    struct str selector = str_from(settings_text(settings, SETTING_KUBERNETES_NODE_SELECTOR));
    if (selector.len)
        read_selector(arena, selector, json_add_object(spec, "nodeSelector"), &(struct err){0});
    const char *secret = settings_text(settings, SETTING_KUBERNETES_PULL_SECRET);
    if (secret[0])
        json_add_text(json_add_object(json_add_array(spec, "imagePullSecrets"), NULL), "name",
                      secret);
}

static struct json add_named(struct json list, const char *name)
{
    struct json item = json_add_object(list, NULL);
    json_add_text(item, "name", name);
    return item;
}

static void add_volumes(struct json spec, const char *claim, const struct settings *settings)
{
    struct json volumes = json_add_array(spec, "volumes");
    for (const char *const *name = TEXTS("bin", "link", "tmp"); *name; name++)
        json_add_object(add_named(volumes, *name), "emptyDir");
    struct json source =
        json_add_object(add_named(volumes, "volume"), claim ? "persistentVolumeClaim" : "emptyDir");
    if (claim)
        json_add_text(source, "claimName", claim);
    else
        add_if_set(source, "sizeLimit", settings, SETTING_KUBERNETES_STORAGE_SIZE);
}

static void add_amounts(struct arena *arena, struct json amounts, struct spec_limits limits)
{
    if (limits.cpu_millis)
        json_add_text(amounts, "cpu", arena_printf(arena, "%jum", (uintmax_t)limits.cpu_millis));
    if (limits.memory_bytes)
        json_add_text(amounts, "memory",
                      arena_printf(arena, "%ju", (uintmax_t)limits.memory_bytes));
}

struct mount {
    const char *volume, *path;
    bool read_only;
    const char *part; /* of the volume; NULL for all */
};

static void add_mount(struct json list, struct mount mount)
{
    struct json item = add_named(list, mount.volume);
    json_add_text(item, "mountPath", mount.path);
    json_add_bool(item, "readOnly", mount.read_only);
    if (mount.part)
        json_add_text(item, "subPath", mount.part);
}

static void add_places(struct json mounts)
{
    for (const char *const *path = TEXTS(ENTRY_PLACED_FILES); *path; path++)
        add_mount(mounts, (struct mount){"bin", *path, true, POD_EMPTY_FILE});
    for (const char *const *path = TEXTS(ENTRY_PLACED_FOLDERS); *path; path++)
        add_mount(mounts, (struct mount){"bin", *path, true, NULL});
}

struct container_plan {
    const char *name, *image;
    const char *const *command;
    struct budget budget;
    bool is_fenced;
    struct mount mounts[3];
};

static struct json add_container(struct arena *arena, struct json list,
                                 const struct container_plan *plan)
{
    struct json container = add_named(list, plan->name);
    json_add_text(container, "image", plan->image);
    json_add_text(container, "imagePullPolicy", "IfNotPresent");
    json_add_texts(container, "command", plan->command);
    json_add_text(container, "terminationMessagePath", POD_TERMINATION_LOG);
    json_add_text(container, "terminationMessagePolicy", "File");

    struct json security = json_add_object(container, "securityContext");
    json_add_bool(security, "allowPrivilegeEscalation", false);
    json_add_bool(security, "readOnlyRootFilesystem", !plan->is_fenced);
    json_add_texts(json_add_object(security, "capabilities"), "drop", TEXTS("ALL"));

    struct json resources = json_add_object(container, "resources");
    add_amounts(arena, json_add_object(resources, "requests"), plan->budget.request);
    add_amounts(arena, json_add_object(resources, "limits"), plan->budget.limit);

    struct json mounts = json_add_array(container, "volumeMounts");
    for (size_t i = 0; i < ARRAY_LEN(plan->mounts) && plan->mounts[i].volume; i++)
        add_mount(mounts, plan->mounts[i]);
    if (plan->is_fenced)
        add_places(mounts);
    return container;
}

/* The kubelet expands $(NAME) in an argument, and makes $ of $$. */
static void add_literal_args(struct json container, const char *const *args)
{
    struct json list = json_add_array(container, "args");
    for (size_t i = 0; i < cstr_list_count(args); i++) {
        AUTO_BUF struct buf escaped = {0};
        for (const char *c = args[i]; *c; c++)
            buf_add(&escaped, *c == '$' ? STR("$$") : (struct str){c, 1});
        json_add_str(list, NULL, buf_str(&escaped));
    }
}

/* For the same reason as with an engine (drivers/engine/settings.c): at a path that an image could
 * know, its links and volumes could put a program of its own in place of the entry. */
static const char *unforeseeable(struct arena *arena, const struct pod_request *request,
                                 const char *path)
{
    return arena_printf(arena, "/.%s/%s", request->name, path);
}

static void add_containers(struct arena *arena, struct json spec, const struct pod_request *request)
{
    const char *ours = objects_own_image(request->settings);
    const struct budget budget = budget_of_ours(&request->objections);
    const struct container_plan installer = {
        POD_INSTALLER, ours, TEXTS(POD_OWN_EXECUTABLE, POD_INSTALL_ROLE, INSTALLED_FOLDER), budget,
        .mounts = {{"bin", INSTALLED_FOLDER}}};
    const struct container_plan bridge = {
        POD_BRIDGE, ours, TEXTS(POD_OWN_EXECUTABLE, POD_BRIDGE_ROLE), budget,
        .mounts = {{"volume", POD_VOLUME}, {"link", POD_LINK}, {"tmp", "/tmp"}}};
    const struct container_plan sandbox = {
        POD_CONTAINER,
        request->image,
        TEXTS(unforeseeable(arena, request, "bin/ultari"), ENTRY_COMMAND,
              unforeseeable(arena, request, "link/" POD_ENTRY_SOCKET)),
        budget_of_workload(&request->objections, request->limits),
        .is_fenced = true,
        .mounts = {{"bin", unforeseeable(arena, request, "bin"), .read_only = true},
                   {"link", unforeseeable(arena, request, "link"), .read_only = true}}};

    add_container(arena, json_add_array(spec, "initContainers"), &installer);
    struct json containers = json_add_array(spec, "containers");
    add_literal_args(add_container(arena, containers, &bridge), request->args);
    json_add_text(add_container(arena, containers, &sandbox), "workingDir", SPEC_SANDBOX);
}

/* A mesh's sidecar could reach nothing, and the pod would wait for it. A pod that is moved to save
 * a node loses its processes. */
static void ask_to_be_left_alone(struct json pod)
{
    const struct json metadata = {pod.doc, yyjson_mut_obj_get(pod.value, "metadata")};
    struct json annotations = json_add_object(metadata, "annotations");
    json_add_text(annotations, "sidecar.istio.io/inject", "false");
    json_add_text(annotations, "linkerd.io/inject", "disabled");
    json_add_text(annotations, "karpenter.sh/do-not-disrupt", "true");
}

struct json objects_pod(struct arena *arena, const struct pod_request *request)
{
    struct json spec, pod = new_object(arena, "v1", "Pod", request->name, request->labels, &spec);
    ask_to_be_left_alone(pod);
    json_add_text(spec, "restartPolicy", "Never");
    json_add_int(spec, "terminationGracePeriodSeconds", TERMINATION_GRACE_SECONDS);
    add_isolation(spec, request);
    add_placement(arena, spec, request->settings);
    add_volumes(spec, request->claim, request->settings);
    add_containers(arena, spec, request);
    return pod;
}

struct json objects_claim(struct arena *arena, const char *name, yyjson_val *labels,
                          const struct settings *settings)
{
    struct json spec, claim = new_object(arena, "v1", "PersistentVolumeClaim", name, labels, &spec);
    json_add_texts(spec, "accessModes", TEXTS("ReadWriteOnce"));
    add_if_set(spec, "storageClassName", settings, SETTING_KUBERNETES_STORAGE_CLASS);
    add_if_set(json_add_object(json_add_object(spec, "resources"), "requests"), "storage", settings,
               SETTING_KUBERNETES_STORAGE_SIZE);
    return claim;
}

struct json objects_network_policy(struct arena *arena, const char *name, yyjson_val *labels)
{
    struct json spec;
    struct json policy =
        new_object(arena, "networking.k8s.io/v1", "NetworkPolicy", name, labels, &spec);
    json_add_text(json_add_object(json_add_object(spec, "podSelector"), "matchLabels"), LABEL_POD,
                  name);
    json_add_texts(spec, "policyTypes", TEXTS("Ingress", "Egress"));
    return policy;
}
