/* The Kubernetes driver (roles.h). This is the supervisor's and the command line's side. */
#include "base/file.h"
#include "drivers/handover.h"
#include "drivers/image/reference.h"
#include "drivers/keeper/custody.h"
#include "drivers/kubernetes/kubeconfig.h"
#include "drivers/kubernetes/liaison.h"
#include "drivers/kubernetes/objects.h"
#include "drivers/kubernetes/order.h"
#include "drivers/kubernetes/remembered.h"

/* It asks no server, and so starts no login. The supervisor confines itself with Landlock. */
static bool probe(const struct settings *settings, struct err *err)
{
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct kubeconfig config;
    return kubeconfig_load(&arena, settings, &config, err) && landlock_check(err);
}

static bool stop(struct sandbox *box, struct err *err)
{
    custody_end(box);
    box->process = 0;
    return custody_stop(box, err);
}

static void on_scout_condition(void *context, const char *reason, const char *message, bool overdue)
{
    (void)context;
    (void)reason;
    if (overdue)
        report("%s", message);
}

/* The policy is needed before the sandbox exists, so a pod is started just to read it. */
static bool scout(const struct image *image, struct err *err)
{
    struct sandbox box = {.on_condition = on_scout_condition};
    const struct spec_request request = {.image = image, .settings = *image->settings};
    if (!liaison_start(&request, &box, err))
        return false;
    while (custody_collect(&box))
        handover_await(box.reports);
    fd_close(&box.channel);
    return stop(&box, err);
}

/* Only the policy is ever asked for: the pod reads the rest itself. */
static bool read_policy(const struct image_files *files, const char *path, struct buf *out,
                        bool *found, struct err *err)
{
    struct image *image = CONTAINER_OF(files, struct image, files);
    AUTO_BUF struct buf known = {0};
    /* An error is asked about again, as the image may have been mended. */
    if (!remembered_policy(image->id, &known) || known.ptr[0] == POLICY_UNREADABLE) {
        buf_clear(&known);
        if (!scout(image, err))
            return false;
        if (!remembered_policy(image->id, &known))
            return fail(err, "the pod did not tell the image's %s; try again", path);
    }
    struct str text = str_skip(buf_str(&known), 1);
    if (known.ptr[0] == POLICY_UNREADABLE)
        return fail(err, "%.*s", STR_ARG(text));
    image->assumed = digest_sha256(buf_str(&known));
    image->is_assumed = true;
    *found = known.ptr[0] == POLICY_PRESENT;
    buf_add(out, text);
    return true;
}

static bool find_image(struct arena *arena, const char *name, bool fetch, struct image *out,
                       struct err *err)
{
    (void)fetch;
    struct reference reference;
    if (image_origin(name) == IMAGE_FILE)
        return fail(err,
                    "a cluster takes an image by name, not as a file; push %s to a registry, or "
                    "load it on the nodes",
                    name);
    *out = (struct image){
        .id = arena_cstr(arena, str_from(name)), .files.read = read_policy, .hold = -1};
    return reference_parse(arena, name, &reference, err);
}

const struct driver driver_kubernetes = {
    .name = "kubernetes",
    .boot_ms = 2 * LIAISON_START_MS,
    .probe = probe,
    .find_image = find_image,
    .dispatch = liaison_start,
    .bare_image = objects_own_image,
    .default_image = SETTING_KUBERNETES_DEFAULT_IMAGE,
    .collect = custody_collect,
    .memory_kills = custody_memory_kills,
    .stop = stop,
    .end = custody_end,
};
