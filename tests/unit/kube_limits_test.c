/* What the cluster and the user's files may hold, at most. */
#include "drivers/kubernetes/watch.h"
#include "tests/unit/check.h"
#include "tests/unit/kube_support.h"

static struct kube_mock mock;
static struct err failure;

static void on_answer(void *owner, const struct kube_answer *answer)
{
    (void)owner;
    err_set(&failure, "%s", answer->error ?: "no error");
}

static void on_changed(void *owner, yyjson_val *object, bool gone)
{
    (void)owner, (void)object, (void)gone;
    FAIL("there is no object");
}

static void on_failed(void *owner, const char *error, bool final)
{
    (void)owner, (void) final;
    err_set(&failure, "%s", error);
}

static void ask(void)
{
    mock_connect(&mock);
    kube_start(mock.api, &(struct kube_request){KUBE_GET, KUBE_PODS, .name = "p"}, on_answer, NULL);
}

static const char *repeated(const char *text, size_t count)
{
    AUTO_BUF struct buf all = {0};
    while (count--)
        buf_add(&all, str_from(text));
    return arena_cstr(&mock.arena, buf_str(&all));
}

/* One byte too many, of a body that never ends. */
static void flood(void)
{
    enum { PIECE = 1 << 20 };
    const char *piece = repeated("xxxxxxxxxxxxxxxx", PIECE / 16);
    stream_write(mock.peer, STR("HTTP/1.1 200 OK\r\n\r\n"));
    for (int i = 0; i < KUBE_ANSWER_MAX / PIECE; i++)
        stream_write(mock.peer, (struct str){piece, PIECE});
    stream_write(mock.peer, STR("x"));
    RUN_UNTIL(failure.text[0]);
}

TEST(an_answer)
{
    mock_open(&mock);
    ask();
    mock_expect(&mock, "GET");
    flood();
    CHECK_CONTAINS(failure.text, "its answer is larger than 32 MiB");
    mock_close(&mock);
}

TEST(an_event)
{
    static const struct kube_watch_handler handler = {on_changed, on_failed};
    mock_open(&mock);
    mock_connect(&mock);
    struct kube_watch *watch = kube_watch_start(mock.api, KUBE_PODS, NULL, "k=v", &handler, NULL);
    mock_expect(&mock, "labelSelector");
    mock_answer(&mock, "200 OK", "{'metadata':{'resourceVersion':'5'},'items':[]}");
    mock_expect(&mock, "watch=true");
    flood();
    CHECK_CONTAINS(failure.text, "an event is larger than 32 MiB");
    kube_watch_stop(watch);
    mock_close(&mock);
}

TEST(a_token_file)
{
    mock_open(&mock);
    mock.config.token_file = mock_file(&mock.arena, "token", repeated("t", (1 << 20) + 1));
    ask();
    RUN_UNTIL(failure.text[0]);
    CHECK_CONTAINS(failure.text, "limit of 1048576 bytes");
    mock_close(&mock);
}

static const char *load_error(const char *files)
{
    struct kubeconfig config;
    setenv("KUBECONFIG", files, true);
    return kubeconfig_load(&mock.arena, &(struct settings){0}, &config, &failure) ? ""
                                                                                  : failure.text;
}

static const char *error_of(const char *text)
{
    return load_error(mock_file(&mock.arena, "config", text));
}

TEST(kubeconfigs)
{
    const char *good = "current-context: x\ncontexts: [{name: x, context: {cluster: c}}]\n"
                       "clusters: [{name: c, cluster: {server: 'https://k.test'}}]";
    const char *listed = arena_printf(&mock.arena, "%s:", mock_file(&mock.arena, "a", good));
    CHECK_STR(load_error(repeated(listed, 256)), "");
    CHECK_CONTAINS(load_error(repeated(listed, 257)), "more than 256 files");
    CHECK_CONTAINS(error_of(repeated("################", (4 << 20) / 16 + 1)), "4194304 bytes");
    CHECK_CONTAINS(error_of(arena_printf(&mock.arena, "a: &a x\nb: [%s]", repeated("*a,", 101))),
                   "alias expansions");
    CHECK_CONTAINS(error_of(repeated("[", 100)), "64 levels");
}
