#include "drivers/kubernetes/kubeconfig.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/paths.h"
#include "drivers/kubernetes/kubeconfig_files.h"
#include "net/company.h"
#include "net/trust.h"
#include "net/url.h"

#include <errno.h>
#include <unistd.h>

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define EXEC_GROUP "client.authentication.k8s.io/"

/* ---- The user ---- */

static const char **read_plugin_env(const struct kube_entry *exec)
{
    const struct doc_node *list = kube_entry_member(exec, "env", DOC_LIST);
    size_t count = list ? list->count : 0;
    const char **env = arena_alloc(exec->arena, count + 1, sizeof *env);
    for (size_t i = 0; i < count; i++) {
        struct kube_entry item = kube_entry_at(exec, &list->items[i]);
        const char *name = kube_entry_text(&item, "name"), *value = kube_entry_text(&item, "value");
        if (!name || strchr(name, '='))
            kube_entry_refuse(&item, "name", "must give each item of 'env' a name without '='");
        env[i] = arena_printf(exec->arena, "%s=%s", name ? name : "", value ? value : "");
    }
    return env;
}

static void read_plugin(const struct kube_entry *exec, struct kube_plugin *out)
{
    out->command = kube_entry_text(exec, "command");
    if (!out->command)
        kube_entry_refuse(exec, "command", "is missing; name the credential plugin");
    else if (strchr(out->command, '/'))
        out->command = kube_entry_path(exec, "command");
    out->api_version = kube_entry_text(exec, "apiVersion");
    if (str_choice(EXEC_GROUP "v1|" EXEC_GROUP "v1beta1", str_from(out->api_version)) < 0)
        kube_entry_refuse(exec, "apiVersion",
                          "must be " EXEC_GROUP "v1 or v1beta1; have the cluster's tool write the "
                          "kubeconfig again");
    if (str_eq(str_from(kube_entry_text(exec, "interactiveMode")), STR("Always")))
        kube_entry_refuse(exec, "interactiveMode",
                          "is Always, but the plugin must also run when nobody is at a terminal; "
                          "make it IfAvailable, and sign in with kubectl first");
    const char **args = kube_entry_texts(exec, "args");
    size_t count = cstr_list_count(args);
    out->argv = arena_alloc(exec->arena, count + 2, sizeof *args);
    out->argv[0] = out->command;
    memcpy((void *)(out->argv + 1), (const void *)args, count * sizeof *args);
    out->env = read_plugin_env(exec);
    out->install_hint = kube_entry_text(exec, "installHint");
    out->wants_cluster = kube_entry_flag(exec, "provideClusterInfo");
}

static void add_texts(const struct kube_entry *entry, const char *key, struct json object)
{
    json_add_texts(object, key, kube_entry_texts(entry, key));
}

static void read_impersonation(const struct kube_entry *user, struct kubeconfig *out)
{
    out->as_user = kube_entry_text(user, "as");
    out->as_uid = kube_entry_text(user, "as-uid");
    struct json holder = json_object(user->arena), extra = json_object(user->arena);
    add_texts(user, "as-groups", holder);
    struct kube_entry keys = kube_entry_at(user, kube_entry_member(user, "as-user-extra", DOC_MAP));
    for (size_t i = 0; keys.node && i < keys.node->count; i++)
        add_texts(&keys, keys.node->items[i].key.ptr, extra);
    out->as_groups = yyjson_obj_get(json_freeze(holder), "as-groups");
    out->as_extra = json_freeze(extra);
    if (!out->as_user &&
        (out->as_uid || yyjson_arr_size(out->as_groups) || yyjson_obj_size(out->as_extra)))
        kube_entry_refuse(user, "as", "is missing; name the user to impersonate");
}

static void read_user(const struct kube_entry *user, struct kubeconfig *out)
{
    if (kube_entry_member(user, "auth-provider", DOC_MAP))
        kube_entry_refuse(user, "auth-provider",
                          "is not supported; sign in through an 'exec' plugin, such as kubelogin");
    if (kube_entry_text(user, "username") || kube_entry_text(user, "password"))
        kube_entry_refuse(user, "username",
                          "and 'password' are not supported; use a token, a client certificate or "
                          "an 'exec' plugin");
    out->token = kube_entry_text(user, "token");
    out->token_file = kube_entry_path(user, "tokenFile");
    out->certificate = kube_entry_base64(user, "client-certificate-data");
    out->key = kube_entry_base64(user, "client-key-data");
    if (!out->certificate.len)
        out->certificate_file = kube_entry_path(user, "client-certificate");
    if (!out->key.len)
        out->key_file = kube_entry_path(user, "client-key");
    bool has_certificate = out->certificate.len || out->certificate_file;
    if (has_certificate && !out->key.len && !out->key_file)
        kube_entry_refuse(user, "client-key", "is missing; give the client certificate's key");
    /* As in kubectl, credentials that are written down win. */
    struct kube_entry exec = kube_entry_at(user, kube_entry_member(user, "exec", DOC_MAP));
    if (exec.node && !out->token && !out->token_file && !has_certificate)
        read_plugin(&exec, &out->plugin);
    read_impersonation(user, out);
}

/* ---- The cluster ---- */

static bool read_whole(struct arena *arena, const char *path, struct str *out, struct err *err)
{
    AUTO_BUF struct buf text = {.secret = true};
    if (!file_read(path, DOC_BYTES_MAX, &text, err))
        return false;
    *out = arena_str(arena, buf_str(&text));
    return true;
}

/* False if there is no certificate in it. */
static bool set_authority(struct arena *arena, struct str pem, struct kubeconfig *out)
{
    AUTO_BUF struct buf der = {0};
    out->authority = pem;
    if (!trust_next_certificate(&pem, &der))
        return false;
    out->where.authority = arena_cstr(arena, str_from(digest_hex(buf_str(&der)).text));
    return true;
}

static void read_authority(const struct kube_entry *cluster, struct kubeconfig *out)
{
    const char *key = "certificate-authority-data";
    struct str pem = kube_entry_base64(cluster, key);
    struct err cause;
    out->where.authority = "";
    if (!pem.len) {
        key = "certificate-authority";
        const char *path = kube_entry_path(cluster, key);
        if (!path)
            return;
        if (!read_whole(cluster->arena, path, &pem, &cause))
            kube_entry_refuse(cluster, key,
                              arena_printf(cluster->arena, "is unusable: %s", cause.text));
    }
    if (!set_authority(cluster->arena, pem, out))
        kube_entry_refuse(cluster, key, "holds no PEM certificate; give the cluster's CA");
}

static const char *read_server(const struct kube_entry *cluster)
{
    struct str written = str_trim(str_from(kube_entry_text(cluster, "server")));
    while (str_ends(written, STR("/")))
        written.len--;
    const char *scheme = str_contains(written, STR("://")) ? "" : "https://";
    const char *server = arena_printf(cluster->arena, "%s%.*s", scheme, STR_ARG(written));
    struct url url;
    struct err cause;
    if (!url_parse(str_from(server), &url, &cause))
        kube_entry_refuse(cluster, "server",
                          arena_printf(cluster->arena, "is unusable: %s", cause.text));
    else if (!url.encrypted)
        kube_entry_refuse(cluster, "server",
                          "is plain http, which would show your credentials and the sandbox's "
                          "traffic to the network; give the API server's https address");
    else if (url.query.len || strchr(server, '#'))
        kube_entry_refuse(cluster, "server", "has a '?' or '#'; end it before that");
    return server;
}

static void read_cluster(const struct kube_entry *cluster, struct kubeconfig *out)
{
    out->where.server = read_server(cluster);
    if (kube_entry_flag(cluster, "insecure-skip-tls-verify"))
        kube_entry_refuse(cluster, "insecure-skip-tls-verify",
                          "would let anyone on the way pose as the sandbox and use its providers; "
                          "remove it and give 'certificate-authority', with 'tls-server-name' if "
                          "the certificate has another name");
    read_authority(cluster, out);
    out->server_name = kube_entry_text(cluster, "tls-server-name");
    out->proxy_url = kube_entry_text(cluster, "proxy-url");
    struct company_proxy proxy;
    struct err cause;
    if (out->proxy_url &&
        !company_parse_url(cluster->arena, str_from(out->proxy_url), &proxy, &cause))
        kube_entry_refuse(cluster, "proxy-url",
                          arena_printf(cluster->arena, "is unusable: %s", cause.text));
    const struct doc_node *list = kube_entry_member(cluster, "extensions", DOC_LIST);
    for (size_t i = 0; list && i < list->count; i++) {
        struct kube_entry item = kube_entry_at(cluster, &list->items[i]);
        if (str_eq(str_from(kube_entry_text(&item, "name")), STR(EXEC_GROUP "exec")))
            out->plugin.cluster_extension =
                kube_node_json(cluster->arena, doc_get(item.node, "extension"));
    }
}

/* ---- Choosing ---- */

static bool check_namespace(const char *namespace, struct err *err)
{
    struct str name = str_from(namespace);
    return (name.len && name.len <= 63 &&
            !namespace[strspn(namespace, "-0123456789"
                                         "abcdefghijklmnopqrstuvwxyz")]) ||
           fail(err,
                "'%.80s' is not the name of a namespace; use lower-case letters, digits and '-' in "
                "the setting kubernetes_namespace or the kubeconfig",
                namespace);
}

bool kubeconfig_choose(const struct kube_files *files, struct kubeconfig *out, struct err *err)
{
    struct kube_where *where = &out->where;
    bool failed = false;
    struct kube_entry context = {.arena = files->arena, .err = err, .failed = &failed};
    struct kube_entry cluster = context, user = context;
    if (!where->context[0] && !files->current)
        return fail(
            err,
            "%.400s sets no current-context; choose one with 'kubectl config use-context' or "
            "the setting kubernetes_context",
            where->files);
    if (!where->context[0])
        where->context = files->current;
    if (!kube_files_find(files, KUBE_CONTEXTS, where->context, &context))
        return fail(err,
                    "there is no context '%.200s' in %.400s; see 'kubectl config get-contexts'",
                    where->context, where->files);
    const char *cluster_name = kube_entry_text(&context, "cluster");
    const char *user_name = kube_entry_text(&context, "user");
    const char *namespace = kube_entry_text(&context, "namespace");
    if (!kube_files_find(files, KUBE_CLUSTERS, cluster_name, &cluster))
        kube_entry_refuse(&context, "cluster", "names no entry of 'clusters'; add or correct it");
    if (user_name && !kube_files_find(files, KUBE_USERS, user_name, &user))
        kube_entry_refuse(&context, "user", "names no entry of 'users'; add or correct it");
    if (failed)
        return false;
    read_cluster(&cluster, out);
    read_user(&user, out);
    if (!where->namespace[0])
        where->namespace = namespace ? namespace : "default";
    return !failed && check_namespace(where->namespace, err);
}

static bool from_files(struct arena *arena, struct kubeconfig *out, struct err *err)
{
    CLEANUP(kube_files_free) struct kube_files files = {.arena = arena};
    size_t count = 0;
    for (struct str rest = str_from(out->where.files), each; str_next(&rest, ':', &each);) {
        const char *path = arena_cstr(arena, each);
        struct str text;
        if (read_whole(arena, path, &text, err)) {
            if (!kube_files_add(&files, path, text, err))
                return false;
            count++;
        } else if (errno != ENOENT) {
            return false;
        }
    }
    if (!count)
        return fail(err, "there is no kubeconfig at %.400s; put it there, or set KUBECONFIG to it",
                    out->where.files);
    return kubeconfig_choose(&files, out, err);
}

static bool from_account(struct arena *arena, struct kubeconfig *out, struct err *err)
{
    struct kube_where *where = &out->where;
    struct str pem, namespace;
    if (!read_whole(arena, ACCOUNT "/ca.crt", &pem, err) ||
        !read_whole(arena, ACCOUNT "/namespace", &namespace, err))
        return fail_prefix(err, "there is no kubeconfig, so this pod needs a service account's "
                                "token (automountServiceAccountToken)");
    if (!set_authority(arena, pem, out))
        return fail(err, ACCOUNT "/ca.crt holds no PEM certificate; set KUBECONFIG instead");
    out->token_file = ACCOUNT "/token";
    if (!where->namespace[0])
        where->namespace = arena_cstr(arena, str_trim(namespace));
    return check_namespace(where->namespace, err);
}

static bool list_files(struct arena *arena, struct str list, const char **out, struct err *err)
{
    AUTO_BUF struct buf files = {0};
    AUTO_FREE char *here = getcwd(NULL, 0);
    size_t count = 0;
    for (struct str each; str_next(&list, ':', &each);) {
        if (!each.len)
            continue;
        if (++count > KUBECONFIG_MAX_FILES)
            return fail(err, "KUBECONFIG lists more than %d files; shorten it",
                        KUBECONFIG_MAX_FILES);
        if (files.len)
            buf_add_char(&files, ':');
        if (each.ptr[0] != '/')
            buf_printf(&files, "%s/", here ? here : "/nonexistent");
        buf_add(&files, each);
    }
    *out = arena_cstr(arena, buf_str(&files));
    return true;
}

const char *const kubeconfig_variables[] = {"KUBECONFIG", "KUBERNETES_SERVICE_HOST",
                                            "KUBERNETES_SERVICE_PORT", NULL};

static const char *server_of_this_pod(struct arena *arena)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !host[0] || !port || !port[0])
        return NULL;
    return strchr(host, ':') ? arena_printf(arena, "https://[%s]:%s", host, port)
                             : arena_printf(arena, "https://%s:%s", host, port);
}

bool kubeconfig_load(struct arena *arena, const struct settings *settings, struct kubeconfig *out,
                     struct err *err)
{
    struct kube_where *where = &out->where;
    *out = (struct kubeconfig){0};
    where->context = arena_cstr(arena, str_from(settings->values[SETTING_KUBERNETES_CONTEXT]));
    where->namespace = arena_cstr(arena, str_from(settings->values[SETTING_KUBERNETES_NAMESPACE]));
    if (!list_files(arena, str_from(getenv("KUBECONFIG")), &where->files, err))
        return false;
    if (where->files[0])
        return from_files(arena, out, err);
    const char *home = paths_user_home();
    const char *usual = arena_printf(arena, "%s/.kube/config", home ? home : "/nonexistent");
    where->server = server_of_this_pod(arena);
    if (where->server && !where->context[0] && access(usual, F_OK) < 0)
        return from_account(arena, out, err);
    where->files = usual;
    return from_files(arena, out, err);
}

bool kube_same_cluster(const struct kube_where *a, const struct kube_where *b)
{
    return strcmp(a->server, b->server) == 0 ||
           (a->authority[0] && strcmp(a->authority, b->authority) == 0 &&
            strcmp(a->context, b->context) == 0);
}

bool kubeconfig_reload(struct arena *arena, const struct kube_where *where, struct kubeconfig *out,
                       struct err *err)
{
    *out = (struct kubeconfig){.where = *where};
    if (!where->files[0])
        return from_account(arena, out, err);
    return from_files(arena, out, err) &&
           (kube_same_cluster(where, &out->where) ||
            fail(err,
                 "the context '%.200s' in %.400s meant the cluster at %s, and now means another at "
                 "%s; point it back",
                 where->context, where->files, where->server, out->where.server));
}

void kube_where_write(struct json object, const struct kube_where *where)
{
    json_add_text(object, "files", where->files);
    json_add_text(object, "context", where->context);
    json_add_text(object, "namespace", where->namespace);
    json_add_text(object, "server", where->server);
    json_add_text(object, "authority", where->authority);
}

bool kube_where_read(yyjson_val *object, struct kube_where *out)
{
    *out = (struct kube_where){
        .files = json_get_text(object, "files"),
        .context = json_get_text(object, "context"),
        .namespace = json_get_text(object, "namespace"),
        .server = json_get_text(object, "server"),
        .authority = json_get_text(object, "authority"),
    };
    return out->namespace[0] && out->server[0];
}
