/* Puts an API server's refusal into words. */
#include "drivers/kubernetes/api_parts.h"

#define ROLE "Ultari's kubernetes/role.yaml"

const char *kube_resource_name(enum kube_kind kind)
{
    static const char *const names[] = {
        [KUBE_PODS] = "pods",
        [KUBE_POLICIES] = "networkpolicies",
        [KUBE_CLAIMS] = "persistentvolumeclaims",
    };
    return names[kind];
}

static struct str message_of(yyjson_val *status)
{
    return json_str(yyjson_obj_get(status, "message"));
}

bool kube_lacks_right(yyjson_val *status)
{
    return str_contains(message_of(status), STR(" cannot ")) &&
           str_contains(message_of(status), STR(" resource \""));
}

static const char *action_of(struct arena *arena, const struct kube_exchange *exchange)
{
    static const char *const verbs[] = {[KUBE_GET] = "get",
                                        [KUBE_LIST] = "list",
                                        [KUBE_CREATE] = "create",
                                        [KUBE_DELETE] = "delete"};
    if (exchange->of_exec)
        return "open pods/exec";
    return arena_printf(arena, "%s %s", exchange->take ? "watch" : verbs[exchange->request.verb],
                        kube_resource_name(exchange->request.kind));
}

static const char *remedy_of(struct arena *arena, const struct kube_where *where, unsigned code,
                             yyjson_val *status)
{
    struct str message = message_of(status);
    const char *kind = json_get_text(yyjson_obj_get(status, "details"), "kind");
    if (code == 403 && str_contains(message, STR(" cannot impersonate ")))
        return "get that right, or remove 'as' from the kubeconfig's user";
    if (code == 403 && kube_lacks_right(status))
        return arena_printf(arena,
                            "ask the cluster's administrator to apply " ROLE
                            " in the namespace '%s' and bind you to its role",
                            where->namespace);
    if (code == 403 && str_contains(message, STR("exceeded quota")))
        return "delete sandboxes, ask for less, or have the namespace's quota raised";
    if (code == 403 && str_contains(message, STR(" usage per ")))
        return "choose --cpu and --memory within the namespace's LimitRange";
    if (code == 403 && str_contains(message, STR("RuntimeClass")))
        return "check the setting kubernetes_runtime_class";
    if (code == 404 && strcmp(kind, "namespaces") == 0)
        return "create it, or choose another with the setting kubernetes_namespace";
    if (code == 429 || code >= 500)
        return "try again later";
    if (!message.len)
        return "check that the kubeconfig's 'server' is the API server's address";
    return code == 403 ? "ask the cluster's administrator what it admits" : NULL;
}

const char *kube_explain(struct arena *arena, const struct kube_where *where,
                         const struct kube_exchange *exchange, unsigned code, yyjson_val *status)
{
    if (code == 401 && !where->files[0])
        return arena_printf(arena,
                            "the cluster at %s does not accept this pod's service account; check "
                            "that the account still exists",
                            where->server);
    if (code == 401)
        return arena_printf(arena,
                            "the cluster at %s does not accept the credentials of the context "
                            "'%s'; sign in again, until 'kubectl get pods' works",
                            where->server, where->context);
    struct str message = str_head(message_of(status), 600);
    if (!message.len)
        message = str_from(arena_printf(arena, "%s answered with status %u", where->server, code));
    const char *remedy = remedy_of(arena, where, code, status);
    return arena_printf(arena, "cannot %s in the cluster: %.*s%s%s", action_of(arena, exchange),
                        STR_ARG(message), remedy ? "; " : "", remedy ? remedy : "");
}
