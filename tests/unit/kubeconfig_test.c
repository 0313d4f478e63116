#include "base/encode.h"
#include "base/file.h"
#include "drivers/kubernetes/lease.h"
#include "proxy/ca.h"
#include "tests/unit/check.h"
#include "tests/unit/kube_support.h"

#include <unistd.h>

#define CONTEXT "current-context: x\ncontexts: [{name: x, context: {cluster: c, user: u}}]\n"
#define CLUSTERS(cluster) "clusters: [{name: c, cluster: {" cluster "}}]\n"
#define WITH(cluster, user) CONTEXT CLUSTERS(cluster) "users: [{name: u, user: {" user "}}]\n"
#define SERVER "server: 'https://k.test'"
#define EXEC "exec: {apiVersion: client.authentication.k8s.io/v1beta1, "

static struct arena arena;
static struct settings settings;
static struct kubeconfig config;
static struct err err;

static const char *in_tmp(const char *name)
{
    return arena_printf(&arena, "%s/%s", check_tmpdir(), name);
}

static bool load(const char *text)
{
    setenv("KUBECONFIG", mock_file(&arena, "config", text), true);
    return kubeconfig_load(&arena, &settings, &config, &err);
}

TEST(the_first_file_to_say_something_wins)
{
    CHECK(dir_create(in_tmp("sub"), 0700, &err) && chdir(check_tmpdir()) == 0);
    mock_file(&arena, "empty", "");
    mock_file(&arena, "sub/a", "users: [{name: u, user: {tokenFile: t}}]\ncurrent-context: ''");
    mock_file(&arena, "b", WITH("server: k.test:6443/prefix/", "token: second"));
    mock_file(&arena, "c",
              "{\n\t\"current-context\": \"y\",\n\t\"contexts\": [{\"name\": \"y\", \"context\": "
              "{\"cluster\": \"c\", \"namespace\": \"of-y\"}}]\n}");
    setenv("KUBECONFIG", ":missing:empty:sub/a::b:c:b", true);
    CHECK(kubeconfig_load(&arena, &settings, &config, &err));
    CHECK_STR(config.where.server, "https://k.test:6443/prefix");
    CHECK_STR(config.where.namespace, "default");
    CHECK(!config.token);
    CHECK_STR(config.token_file, in_tmp("sub/t"));

    settings.values[SETTING_KUBERNETES_CONTEXT] = "y";
    CHECK(kubeconfig_load(&arena, &settings, &config, &err) && !config.token_file);
    CHECK_STR(config.where.namespace, "of-y");
    settings.values[SETTING_KUBERNETES_NAMESPACE] = "mine";
    CHECK(kubeconfig_load(&arena, &settings, &config, &err));

    struct json stored = json_object(&arena);
    struct kube_where where;
    kube_where_write(stored, &config.where);
    CHECK(chdir("/") == 0 && unsetenv("KUBECONFIG") == 0);
    CHECK(kube_where_read(json_freeze(stored), &where));
    CHECK(kubeconfig_reload(&arena, &where, &config, &err));
    CHECK_STR(config.where.context, "y");
    CHECK_STR(config.where.namespace, "mine");
}

TEST(the_usual_file_counts_only_without_the_variable)
{
    CHECK(dir_create(in_tmp(".kube"), 0700, &err));
    setenv("HOME", check_tmpdir(), true);
    unsetenv("KUBERNETES_SERVICE_HOST");
    setenv("KUBECONFIG", "", true);
    CHECK(!kubeconfig_load(&arena, &settings, &config, &err));
    CHECK_CONTAINS(err.text, "/.kube/config; put it there, or set KUBECONFIG");
    mock_file(&arena, ".kube/config", WITH(SERVER, ""));
    CHECK(kubeconfig_load(&arena, &settings, &config, &err));
    setenv("KUBECONFIG", in_tmp("typo"), true);
    CHECK(!kubeconfig_load(&arena, &settings, &config, &err));
}

TEST(reads_a_plugin)
{
    CHECK(load(WITH(SERVER ", extensions: [{name: client.authentication.k8s.io/exec, extension: "
                           "{a: 1, b: '1', c: [true, null]}}]",
                    EXEC "command: bin/p, args: [get, 7], env: [{name: A, value: ''}], "
                         "provideClusterInfo: true}")));
    const struct kube_plugin *plugin = &config.plugin;
    CHECK_STR(plugin->argv[0], in_tmp("bin/p"));
    CHECK(strcmp(plugin->argv[2], "7") == 0 && !plugin->argv[3] && plugin->wants_cluster);
    CHECK_STR(plugin->env[0], "A=");
    CHECK_STR(json_object_text(&arena, plugin->cluster_extension),
              "{\"a\":1,\"b\":\"1\",\"c\":[true,null]}");
    CHECK(load(WITH(SERVER, EXEC "command: aws, args: null, env: null}")));
    CHECK_STR(plugin->command, "aws");
    CHECK(load(WITH(SERVER, "token: t, " EXEC "command: aws}")) && !plugin->command);
}

TEST(refuses_what_is_unsafe_unsupported_or_wrong)
{
    static const char *const cases[][2] = {
        {WITH(SERVER ", insecure-skip-tls-verify: true", ""), "config:3:84: 'insecure-skip"},
        {WITH(SERVER ", insecure-skip-tls-verify: Yes", ""), "pose as the sandbox"},
        {WITH(SERVER ", insecure-skip-tls-verify: maybe", ""), "must be true or false"},
        {WITH("server: 'http://127.0.0.1:8001'", ""), "is plain http"},
        {WITH("server: 'https://k.test/?a'", ""), "has a '?'"},
        {WITH("", ""), "'server' is unusable"},
        {WITH(SERVER ", certificate-authority: none.pem", ""), "none.pem"},
        {WITH(SERVER ", certificate-authority-data: DATA+OMITTED", ""), "no PEM certificate"},
        {WITH(SERVER ", certificate-authority-data: '*'", ""), "is not base64"},
        {WITH(SERVER ", proxy-url: 'ftp://p'", ""), "its scheme is unknown"},
        {WITH(SERVER, "auth-provider: {name: oidc}"), "such as kubelogin"},
        {WITH(SERVER, "username: a, password: b"), "are not supported"},
        {WITH(SERVER, "client-certificate: c.pem"), "'client-key' is missing"},
        {WITH(SERVER, "as-groups: [g]"), "name the user to impersonate"},
        {WITH(SERVER, "as: [bob]"), "'as' must be one value"},
        {WITH(SERVER, "token: \"a\\0b\""), "holds a NUL"},
        {WITH(SERVER, "exec: {command: p, apiVersion: v1alpha1}"), "v1 or v1beta1"},
        {WITH(SERVER, EXEC "}"), "'command' is missing"},
        {WITH(SERVER, EXEC "command: p, interactiveMode: Always}"), "make it IfAvailable"},
        {CONTEXT CLUSTERS(SERVER), "no entry of 'users'"},
        {CONTEXT "clusters: [{name: c}, {name: c}]", "that of an earlier entry"},
        {CONTEXT "clusters: {name: c}", "must be a list"},
        {"current-context: x", "there is no context 'x'"},
        {"kind: Config", "sets no current-context"},
        {"hello", "not a kubeconfig"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        CHECK(!load(cases[i][0]));
        CHECK_CONTAINS(err.text, cases[i][1]);
    }
    settings.values[SETTING_KUBERNETES_NAMESPACE] = "../kube-system";
    CHECK(!load(WITH(SERVER, "")));
    CHECK_CONTAINS(err.text, "is not the name of a namespace");
}

static const char *with_new_authority(void)
{
    struct ca *ca = ca_new(time(NULL), &err);
    AUTO_BUF struct buf data = {0};
    base64_encode(&data, ca_pem(ca));
    ca_free(ca);
    const char *text = buf_cstr(&data);
    return arena_printf(&arena, "certificate-authority-data: %.64s\n  %s", text, text + 64);
}

static bool load_at(unsigned port, const char *authority)
{
    return load(arena_printf(&arena, WITH("server: 'https://k.test:%u', %s", ""), port, authority));
}

TEST(a_cluster_may_move_but_not_be_replaced)
{
    const char *authority = with_new_authority();
    CHECK(load_at(1, authority));
    struct kube_where where = config.where;
    CHECK(load_at(2, authority) && kubeconfig_reload(&arena, &where, &config, &err));
    CHECK_STR(config.where.server, "https://k.test:2");
    CHECK(load_at(2, with_new_authority()) && !kubeconfig_reload(&arena, &where, &config, &err));
    CHECK_CONTAINS(err.text, "now means another at https://k.test:2");
}

/* ---- Leases ---- */

static struct lease take(const char *storage)
{
    struct lease lease;
    setenv("ULTARI_HOME", in_tmp("state"), true);
    CHECK(lease_find_cluster(&arena, storage, &settings, &config, &err));
    CHECK(lease_take(&arena, &config.where, storage, &lease, &err));
    return lease;
}

TEST(a_sandbox_goes_back_to_its_claim)
{
    const char *storage = in_tmp("state/sandboxes/box/files");
    CHECK(dir_create(storage, 0700, &err) && load(WITH(SERVER, "")));
    struct lease first = take(storage), again = take(storage);
    CHECK(!again.claim_was_made && lease_note_claim(&again, &err));
    settings.values[SETTING_KUBERNETES_NAMESPACE] = "elsewhere";
    struct lease later = take(storage);
    CHECK_STR(config.where.namespace, "default");
    CHECK(later.claim_was_made && strcmp(later.name, first.name) != 0);
    CHECK_STR(later.claim, first.claim);
    CHECK_STR(later.sandbox, "box");
    CHECK(!take(NULL).claim);

    CHECK(rename(in_tmp("config"), in_tmp("moved")) == 0);
    setenv("KUBECONFIG", in_tmp("moved"), true);
    CHECK_STR(take(storage).claim, first.claim);
    CHECK_STR(config.where.namespace, "default");
    CHECK(unlink(in_tmp("moved")) == 0 && load(WITH("server: 'https://other.test'", "")));
    CHECK(!lease_find_cluster(&arena, storage, &settings, &config, &err));
    CHECK_CONTAINS(err.text, "the sandbox's files are in the cluster at https://k.test");

    mock_file(&arena, "state/sandboxes/box/kubernetes-claim", "{");
    CHECK(!lease_find_cluster(&arena, storage, &settings, &config, &err));
    CHECK_CONTAINS(err.text, "is damaged");
}

TEST(a_lease_holds_no_secret)
{
    setenv("AWS_PROFILE", "work", true);
    setenv("AWS_SECRET_ACCESS_KEY", "hush", true);
    CHECK(load(WITH(SERVER ", proxy-url: 'http://me:hush@p.test'", "token: hush")));
    AUTO_BUF struct buf text = {0};
    CHECK(file_read(take(NULL).path, LEASE_RECORD_MAX, &text, &err));
    CHECK(strstr(buf_cstr(&text), "\"AWS_PROFILE\":\"work\"") && !strstr(buf_cstr(&text), "hush"));
}

TEST(a_long_list_of_files_leaves_room_for_the_cause)
{
    AUTO_BUF struct buf list = {0};
    buf_printf(&list, "%s", mock_file(&arena, "config", "kind: Config"));
    for (int i = 0; i < 10; i++)
        buf_printf(&list, ":%s/%0100d", check_tmpdir(), i);
    setenv("KUBECONFIG", buf_cstr(&list), true);
    CHECK(!kubeconfig_load(&arena, &settings, &config, &err));
    CHECK_CONTAINS(err.text, "sets no current-context; choose one");
    settings.values[SETTING_KUBERNETES_CONTEXT] = "x";
    CHECK(!kubeconfig_load(&arena, &settings, &config, &err));
    CHECK_CONTAINS(err.text, "kubectl config get-contexts");
}
