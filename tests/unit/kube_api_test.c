#include "base/file.h"
#include "drivers/kubernetes/plugin.h"
#include "drivers/kubernetes/watch.h"
#include "proxy/ca.h"
#include "tests/unit/check.h"
#include "tests/unit/kube_support.h"

#define VERSION "client.authentication.k8s.io/v1"

enum { PATIENT_MS = 50000 };

static struct kube_mock mock;
static struct kube_answer answer;
static bool answered;

static void keep(void *owner, const struct kube_answer *given)
{
    (void)owner;
    answer = *given;
    answer.error = given->error ? arena_cstr(&mock.arena, str_from(given->error)) : NULL;
    answer.body = json_copy(&mock.arena, given->body);
    answered = true;
}

static void ask(enum kube_verb verb, unsigned patience_ms)
{
    struct kube_request request = {verb, KUBE_PODS, "p", .patience_ms = patience_ms};
    if (verb == KUBE_CREATE) {
        request.body = json_object(&mock.arena);
        json_add_text(request.body, "kind", "Pod");
    }
    if (!mock.api)
        mock_connect(&mock);
    answered = false;
    kube_start(mock.api, &request, keep, NULL);
}

static const char *outcome(void)
{
    RUN_UNTIL(answered);
    return answer.error ? answer.error : "";
}

static void get_with(const char *part_of_head)
{
    ask(KUBE_GET, PATIENT_MS);
    mock_expect(&mock, part_of_head);
    mock_answer(&mock, "200 OK", "{}");
    CHECK_STR(outcome(), "");
}

TEST(waits_as_long_as_a_429_says)
{
    mock_open(&mock);
    ask(KUBE_CREATE, PATIENT_MS);
    mock_expect(&mock, "POST /api/v1/namespaces/ns/pods HTTP/1.1");
    uint64_t refused = clock_monotonic_ms();
    mock_answer(&mock, "429 Too Many Requests\r\nRetry-After: 1", "Too many requests");
    mock_expect(&mock, "Content-Type: application/json");
    CHECK(clock_monotonic_ms() >= refused + 1000);
    CHECK_STR(mock.body, "{\"kind\":\"Pod\"}");
    /* A 429 was not carried out, so this object is somebody else's. */
    mock_answer(&mock, "409 Conflict", "{'reason':'AlreadyExists','message':'p exists'}");
    CHECK_STR(outcome(), "cannot create pods in the cluster: p exists");

    ask(KUBE_GET, PATIENT_MS);
    mock_expect(&mock, "GET");
    mock_answer(&mock, "429 Too Many Requests\r\nRetry-After: 90", "");
    CHECK_CONTAINS(outcome(), "status 429; try again later");
    CHECK(answer.passing && answer.retry_after_ms == 90000);
    mock_close(&mock);
}

TEST(repeats_through_a_restart_and_finds_its_own_object)
{
    mock_open(&mock);
    ask(KUBE_CREATE, PATIENT_MS);
    mock_expect(&mock, "POST");
    mock_expect(&mock, "POST");
    mock_answer(&mock, "403 Forbidden",
                "{'message':'User \\'u\\' cannot create resource \\'p\\''}");
    mock_expect(&mock, "POST");
    mock_answer(&mock, "409 Conflict", "{'reason':'AlreadyExists'}");
    CHECK_STR(outcome(), "");

    ask(KUBE_DELETE, PATIENT_MS);
    mock_expect(&mock, "DELETE /api/v1/namespaces/ns/pods/p HTTP");
    mock_answer(&mock, "503 Service Unavailable", "");
    mock_expect(&mock, "DELETE");
    mock_answer(&mock, "404 Not Found", "{'reason':'NotFound'}");
    CHECK_STR(outcome(), "");
    mock_close(&mock);
}

TEST(a_refusal_has_its_remedy_and_is_not_repeated)
{
    static const char *const cases[][3] = {
        {"403 No", "{'message':'User \\'u\\' cannot delete resource \\'pods\\''}", "role.yaml"},
        {"403 No", "{'message':'exceeded quota: q'}", "have the namespace's quota raised"},
        {"404 No", "{'message':'no','details':{'kind':'namespaces'}}", "kubernetes_namespace"},
        {"404 No", "<html>", "status 404; check that the kubeconfig's 'server'"},
        {"200 OK", "<html>", "check that the kubeconfig's 'server'"},
        {"302 Found\r\nLocation: https://sign-in.test/", "", "status 302"},
    };
    mock_open(&mock);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        ask(KUBE_DELETE, PATIENT_MS);
        mock_expect(&mock, "DELETE");
        mock_answer(&mock, cases[i][0], cases[i][1]);
        CHECK_CONTAINS(outcome(), cases[i][2]);
        CHECK(!answer.passing);
    }
    mock_close(&mock);
}

TEST(a_server_that_is_not_the_clusters_gets_nothing)
{
    struct err err;
    struct ca *other = ca_new(time(NULL), &err);
    for (int wrong_name = 0; wrong_name <= 1; wrong_name++) {
        mock_open(&mock);
        if (wrong_name)
            mock.config.server_name = NULL;
        else
            mock.config.authority = ca_pem(other);
        ask(KUBE_GET, PATIENT_MS);
        CHECK(!mock_accept(&mock));
        CHECK_CONTAINS(outcome(), wrong_name ? "mismatch" : "is not this cluster's");
        CHECK(!answer.passing && !answer.may_be_met);
        mock_close(&mock);
    }
    ca_free(other);
}

/* ---- Credentials ---- */

TEST(a_token_file_is_read_for_each_request)
{
    mock_open(&mock);
    mock.config.token_file = mock_file(&mock.arena, "token", "one\r\n");
    get_with("Authorization: Bearer one\r\n");
    mock_file(&mock.arena, "token", "two");
    get_with("Authorization: Bearer two\r\n");
    mock_file(&mock.arena, "token", "two\r\nImpersonate-User: root");
    ask(KUBE_GET, PATIENT_MS);
    CHECK_CONTAINS(outcome(), "line break");
    mock_close(&mock);
}

TEST(after_a_401_the_kubeconfig_is_read_again)
{
    mock_open(&mock);
    mock.config.token = "old";
    mock.config.where.files = mock_file(
        &mock.arena, "config",
        arena_printf(&mock.arena,
                     "{clusters: [{name: c, cluster: {server: '%s'}}], users: [{name: u, user: "
                     "{token: new, as: bob, as-groups: [a, b], as-user-extra: {x/y: [z]}}}],"
                     "contexts: [{name: mock, context: {cluster: c, user: u}}]}",
                     mock.config.where.server));
    ask(KUBE_GET, PATIENT_MS);
    mock_expect(&mock, "Bearer old");
    mock_answer(&mock, "401 Unauthorized", "");
    mock_expect(&mock, "Bearer new\r\nImpersonate-User: bob\r\nImpersonate-Group: a\r\n"
                       "Impersonate-Group: b\r\nImpersonate-Extra-x%2Fy: z\r\n");
    mock_answer(&mock, "401 Unauthorized", "");
    CHECK_CONTAINS(outcome(), "does not accept the credentials of the context 'mock'");
    mock_close(&mock);
}

static void use_plugin(const char *script)
{
    static const char *argv[] = {"sh", "-c", NULL, NULL}, *env[] = {NULL, NULL};
    argv[2] = script;
    env[0] = arena_printf(&mock.arena, "HOME=%s", check_tmpdir());
    mock.config.plugin = (struct kube_plugin){"sh", VERSION, .argv = argv, .env = env};
}

TEST(a_plugin_runs_again_only_on_expiry_or_a_401)
{
    mock_open(&mock);
    mock_file(&mock.arena, "expiry", "2001-01-01T00:00:00Z");
    use_plugin("echo >>~/runs; printf '{\"kind\":\"ExecCredential\",\"apiVersion\":\"" VERSION
               "\",\"status\":{\"token\":\"t%s\",\"expirationTimestamp\":\"%s\"}}' "
               "$(wc -l <~/runs) $(cat ~/expiry)");
    get_with("Bearer t1\r");
    mock_file(&mock.arena, "expiry", "2999-01-01T00:00:00.5+09:00");
    get_with("Bearer t2\r");
    ask(KUBE_GET, PATIENT_MS);
    mock_expect(&mock, "Bearer t2\r");
    mock_answer(&mock, "401 Unauthorized", "");
    mock_expect(&mock, "Bearer t3\r");
    mock_answer(&mock, "200 OK", "{}");
    CHECK_STR(outcome(), "");
    mock_close(&mock);
}

static void keep_plugin_error(void *owner, const struct plugin_credential *given, const char *error)
{
    CHECK(!given);
    keep(owner, &(struct kube_answer){.error = error});
}

static const char *plugin_error(unsigned limit_ms)
{
    answered = false;
    plugin_start(test_loop(), &mock.config, limit_ms, keep_plugin_error, NULL);
    return outcome();
}

TEST(a_plugin_that_fails_is_named_and_its_output_is_not_shown)
{
    mock_open(&mock);
    use_plugin("echo secret; echo session over >/dev/stderr; exit 1");
    CHECK_CONTAINS(plugin_error(PATIENT_MS), "the credential plugin 'sh' failed: session over; ");
    CHECK(!strstr(outcome(), "secret"));
    use_plugin("echo secret");
    CHECK_CONTAINS(plugin_error(PATIENT_MS), "did not print an ExecCredential");
    CHECK(!strstr(outcome(), "secret"));
    use_plugin("yes");
    CHECK_CONTAINS(plugin_error(PATIENT_MS), "printed more than 1 MiB");
    use_plugin("sleep 600");
    CHECK_CONTAINS(plugin_error(10), "did not finish");
    mock.config.plugin.command = "no-such-plugin";
    mock.config.plugin.install_hint = "get it from us\n";
    CHECK_STR(plugin_error(PATIENT_MS), "the credential plugin 'no-such-plugin' cannot be started: "
                                        "No such file or directory; get it from us");
    mock_close(&mock);
}

static uint64_t expiry_of(const char *moment)
{
    AUTO_ARENA struct arena arena = {0};
    struct plugin_credential credential;
    const char *text = arena_printf(&arena,
                                    "{'kind':'ExecCredential','apiVersion':'" VERSION
                                    "','status':{'token':'t','expirationTimestamp':'%s'}}",
                                    moment);
    return plugin_parse(&arena, VERSION, str_from(mock_json(&arena, text)), &credential,
                        &(struct err){""})
               ? credential.expires_ms
               : UINT64_MAX;
}

TEST(an_expiry_is_read_in_any_zone)
{
    CHECK_INT(expiry_of("2001-09-09T01:46:40Z"), 1000000000000);
    CHECK_INT(expiry_of("2001-09-09T10:46:40.123456+09:00"), 1000000000000);
    CHECK_INT(expiry_of("2001-09-08T22:16:40-03:30"), 1000000000000);
    CHECK_INT(expiry_of("0001-01-01T00:00:00Z"), 1);
    CHECK(expiry_of("2001-09-09 01:46") == UINT64_MAX && expiry_of("soon") == UINT64_MAX);
}

/* ---- Watches ---- */

static struct kube_watch *watch;
static char story[256];

static void on_changed(void *owner, yyjson_val *object, bool gone)
{
    (void)owner;
    const char *name = json_get_text(yyjson_obj_get(object, "metadata"), "name");
    size_t len = strlen(story);
    CHECK(snprintf(story + len, sizeof story - len, "%c%s", gone ? '-' : '+', name) > 0);
    if (strcmp(name, "last") == 0)
        kube_watch_stop(watch);
}

static void on_failed(void *owner, const char *error, bool final)
{
    (void)owner, (void)error;
    story[strlen(story)] = final ? '!' : '?';
    if (final)
        kube_watch_stop(watch);
}

static void start_watch(const char *name, const char *selector)
{
    static const struct kube_watch_handler handler = {on_changed, on_failed};
    mock_open(&mock);
    mock_connect(&mock);
    watch = kube_watch_start(mock.api, KUBE_PODS, name, selector, &handler, NULL);
}

#define OBJECT(name, version) "{'metadata':{'name':'" name "','resourceVersion':'" version "'}}"
#define EVENT(type, name, version) "{'type':'" type "','object':" OBJECT(name, version) "}\n"

TEST(a_watch_resumes_at_its_bookmark_and_lists_again_after_a_410)
{
    start_watch(NULL, "k=v");
    mock_expect(&mock, "pods?labelSelector=k%3Dv&limit=200 ");
    mock_answer(
        &mock, "200 OK",
        "{'metadata':{'resourceVersion':'5','continue':'c/1'},'items':[" OBJECT("a", "1") "]}");
    mock_expect(&mock, "&continue=c%2F1 ");
    mock_answer(&mock, "200 OK",
                "{'metadata':{'resourceVersion':'5'},'items':[" OBJECT("b", "2") "]}");
    mock_expect(&mock, "watch=true&resourceVersion=5&allowWatchBookmarks=true");
    mock_begin_stream(&mock);
    mock_stream(&mock, EVENT("ADDED", "c", "6") "{'type':'DELETED',");
    RUN_UNTIL(strcmp(story, "+a+b+c") == 0);
    mock_stream(&mock, "'object':" OBJECT("c", "7") "}\n" EVENT("BOOKMARK", "", "9") "{'type'");

    mock_expect(&mock, "resourceVersion=9&");
    CHECK_STR(story, "+a+b+c-c?");
    mock_begin_stream(&mock);
    mock_stream(&mock, "{'type':'ERROR','object':{'code':410}}\n");
    mock_stream(&mock, "");
    mock_expect(&mock, "limit=200 ");
    mock_answer(&mock, "200 OK",
                "{'metadata':{'resourceVersion':'20'},'items':[" OBJECT("b", "2") "]}");
    mock_expect(&mock, "resourceVersion=20&");
    CHECK_STR(story, "+a+b+c-c?+b-a");

    mock_answer(&mock, "410 Gone", "{}");
    mock_expect(&mock, "limit=200 ");
    mock_answer(&mock, "200 OK",
                "{'metadata':{'resourceVersion':'30'},'items':[" OBJECT("b", "2") "]}");
    mock_expect(&mock, "resourceVersion=30&");
    mock_begin_stream(&mock);
    mock_stream(&mock, EVENT("MODIFIED", "last", "31") EVENT("ADDED", "unseen", "32"));
    RUN_UNTIL(strstr(story, "last"));
    mock_close(&mock);
    CHECK_STR(story, "+a+b+c-c?+b-a+b+last");
}

TEST(a_watch_tells_of_a_missing_object_and_of_a_missing_right)
{
    start_watch("p", NULL);
    mock_expect(&mock, "fieldSelector=metadata.name%3Dp");
    mock_answer(&mock, "200 OK", "{'metadata':{'resourceVersion':'5'},'items':null}");
    mock_expect(&mock, "watch=true");
    mock_answer(&mock, "403 Forbidden", "{}");
    RUN_UNTIL(strcmp(story, "-p!") == 0);
    mock_close(&mock);
}
