/* Finds the cluster and the user as kubectl does (docs/kubernetes.md). It reads files, and neither
 * runs a program nor connects. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

enum { KUBECONFIG_MAX_FILES = 256 };

/* What another process needs to reach the same cluster later. It holds no secret. */
struct kube_where {
    const char *files;   /* absolute, with ':' between; "" for the pod's own service account */
    const char *context; /* "" with no files */
    const char *namespace;
    const char *server;
    const char *authority; /* a digest of the cluster's CA; "" if it names none */
};

struct kube_plugin {
    const char *command; /* NULL if there is none */
    const char *api_version, *install_hint;
    const char **argv; /* these two end with NULL */
    const char **env;  /* NAME=VALUE */
    bool wants_cluster;
    yyjson_val *cluster_extension; /* may be NULL */
};

/* What is absent is NULL or empty. It holds secrets, so wipe its arena. */
struct kubeconfig {
    struct kube_where where;
    struct str authority; /* PEM; if empty, the host's trust store counts */
    const char *server_name, *proxy_url;

    const char *token, *token_file;
    struct str certificate, key; /* PEM */
    const char *certificate_file, *key_file;
    struct kube_plugin plugin;
    const char *as_user, *as_uid;
    yyjson_val *as_groups, *as_extra;
};

/* From KUBECONFIG or ~/.kube/config, else the service account of the pod that we are in. The
 * settings kubernetes_context and kubernetes_namespace override what the files choose. */
MUST_USE bool kubeconfig_load(struct arena *arena, const struct settings *settings,
                              struct kubeconfig *out, struct err *err);

/* Is it the same cluster? Local ones move to another port when they restart, so under one context's
 * name the CA decides. */
bool kube_same_cluster(const struct kube_where *a, const struct kube_where *b);

/* Fails if the context has come to mean another cluster. */
MUST_USE bool kubeconfig_reload(struct arena *arena, const struct kube_where *where,
                                struct kubeconfig *out, struct err *err);

/* As members of a JSON object. What is read borrows from it; false if one is missing. */
void kube_where_write(struct json object, const struct kube_where *where);
MUST_USE bool kube_where_read(yyjson_val *object, struct kube_where *out);

/* Those by which kubeconfig_load finds the cluster. None is a secret. Ends with NULL. */
extern const char *const kubeconfig_variables[];
