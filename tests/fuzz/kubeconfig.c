/* Whatever a kubeconfig holds, requests go by TLS to a path within one namespace. */
#include "drivers/kubernetes/kubeconfig_files.h"
#include "drivers/kubernetes/plugin.h"
#include "net/url.h"
#include "tests/fuzz/fuzz.h"

#define VERSION "client.authentication.k8s.io/v1"

static void seed_files(void)
{
    fuzz_seed(STR("current-context: x\ncontexts: [{name: x, context: {cluster: c, user: u, "
                  "namespace: n}}]\nclusters: [{name: c, cluster: {server: 'https://k.test/p', "
                  "proxy-url: p.test, extensions: [{name: client.authentication.k8s.io/exec, "
                  "extension: {a: [1, on]}}]}}]\nusers: [{name: u, user: {as: a, as-groups: [g], "
                  "as-user-extra: {k: [v]}, exec: {apiVersion: " VERSION ", command: ./p, "
                  "args: [a], env: [{name: A, value: b}]}}}]"));
    fuzz_seed(STR("{\"kind\":\"ExecCredential\",\"apiVersion\":\"" VERSION "\",\"status\":{"
                  "\"token\":\"t\",\"expirationTimestamp\":\"2030-01-01T00:00:00.5+09:00\"}}"));
}

/* Such a member would have the host's files read. */
static bool names_authority_file(const struct kube_files *files)
{
    MAP_EACH(entry, &files->sections[KUBE_CLUSTERS])
        if (doc_get(((const struct kube_entry *)entry->value)->node, "certificate-authority"))
            return true;
    return false;
}

FUZZ(kubeconfig, "tests/unit/kubeconfig_test.c", seed_files)
{
    AUTO_ARENA struct arena arena = {0};
    struct err err;
    struct plugin_credential credential;
    if (plugin_parse(&arena, VERSION, input, &credential, &err))
        CHECK(credential.token.len || (credential.certificate.len && credential.key.len));

    CLEANUP(kube_files_free) struct kube_files files = {.arena = &arena};
    struct kubeconfig config = {.where = {.files = "/k/config", .context = "", .namespace = ""}};
    if (!kube_files_add(&files, config.where.files, input, &err) || names_authority_file(&files) ||
        !kubeconfig_choose(&files, &config, &err))
        return;
    struct url url;
    const char *tail = arena_printf(&arena, "/namespaces/%s/pods", config.where.namespace);
    CHECK(url_parse(str_from(arena_printf(&arena, "%s%s", config.where.server, tail)), &url, &err));
    CHECK(url.encrypted && !url.query.len && str_ends(url.path, str_from(tail)));
    CHECK(str_consists_of(str_from(config.where.namespace), "-"));
    CHECK(config.as_user || !yyjson_arr_size(config.as_groups));

    struct json stored = json_object(&arena);
    struct kube_where where;
    kube_where_write(stored, &config.where);
    CHECK(kube_where_read(json_freeze(stored), &where) && kube_same_cluster(&where, &config.where));
}
