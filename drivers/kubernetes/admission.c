#include "drivers/kubernetes/admission.h"

#include "drivers/kubernetes/labels.h"
#include "drivers/kubernetes/objects.h"
#include "drivers/kubernetes/pod_status.h"

static bool refuse(struct err *err, const char *what, const char *name)
{
    return fail(err,
                "the cluster adds %s '%.100s' to the pod's container '" POD_CONTAINER
                "', where the fence cannot keep it from the image; have its admission webhook skip "
                "pods with the label " LABEL_MANAGER "=" LABEL_MANAGER_VALUE,
                what, name);
}

static bool holds_no_secret(yyjson_val *volume)
{
    return str_choice(POD_SHARED_VOLUMES, json_str(yyjson_obj_get(volume, "name"))) >= 0 ||
           yyjson_obj_get(volume, "configMap") || yyjson_obj_get(volume, "downwardAPI");
}

static bool check_mounts(yyjson_val *container, yyjson_val *volumes, struct err *err)
{
    yyjson_arr_iter each = yyjson_arr_iter_with(yyjson_obj_get(container, "volumeMounts"));
    for (yyjson_val *mount; (mount = yyjson_arr_iter_next(&each));) {
        const char *name = json_get_text(mount, "name");
        if (!holds_no_secret(pod_find_item(volumes, "name", name)))
            return refuse(err, "the volume", name);
    }
    return true;
}

static bool check_fields(yyjson_val *container, struct err *err)
{
    static const char *const pointers[] = {
        "/envFrom/0", /* whose names only the node knows */
        "/lifecycle/postStart/exec",
        "/lifecycle/preStop/exec",
        "/livenessProbe/exec",
        "/readinessProbe/exec",
        "/startupProbe/exec",
    };
    for (size_t i = 0; i < ARRAY_LEN(pointers); i++)
        if (yyjson_ptr_get(container, pointers[i]))
            return refuse(err, "the field", pointers[i] + 1);
    return true;
}

bool admission_check(struct arena *arena, yyjson_val *pod, const char ***added_variables,
                     struct err *err)
{
    yyjson_val *spec = yyjson_obj_get(pod, "spec");
    yyjson_val *container =
        pod_find_item(yyjson_obj_get(spec, "containers"), "name", POD_CONTAINER);
    if (!check_mounts(container, yyjson_obj_get(spec, "volumes"), err) ||
        !check_fields(container, err))
        return false;
    yyjson_val *variables = yyjson_obj_get(container, "env");
    const char **name = arena_alloc(arena, yyjson_arr_size(variables) + 1, sizeof *name);
    *added_variables = name;
    yyjson_arr_iter each = yyjson_arr_iter_with(variables);
    for (yyjson_val *variable; (variable = yyjson_arr_iter_next(&each));)
        *name++ = arena_cstr(arena, str_from(json_get_text(variable, "name")));
    return true;
}
