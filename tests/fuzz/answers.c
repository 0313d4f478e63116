/* What is answered when Ultari itself calls: by a company proxy, a web server, a cluster's API
 * server or a container engine. */
#include "drivers/engine/images.h"
#include "drivers/kubernetes/pod_status.h"
#include "drivers/kubernetes/watch.h"
#include "net/http1.h"
#include "net/http_client.h"
#include "net/passage.h"
#include "tests/fuzz/servers.h"
#include "tests/unit/stream_support.h"

enum { NEVER_MS = 1 << 30 };

static struct err err;

struct outcome {
    bool done;
    struct buf text;
};

static void check_any_split(void (*call)(struct str script, size_t step, struct outcome *outcome),
                            struct str script)
{
    struct outcome whole = {0}, split = {0};
    call(script, SIZE_MAX, &whole);
    call(script, trickle_step(script), &split);
    CHECK_STR(buf_str(&split.text), buf_str(&whole.text));
    buf_free(&whole.text);
    buf_free(&split.text);
}

/* Nothing that was answered may add a request, or a field, to the next connection. */
static struct str only_target(const struct buf *heard, size_t most_fields)
{
    static struct http_head head;
    struct str rest = buf_str(heard);
    CHECK(http1_read_request(&rest, 0, &head, &err) == HTTP1_DONE);
    CHECK(rest.len == head.length && head.fields.count <= most_fields);
    return head.target;
}

/* ---- A company proxy. The input's first byte chooses its kind. ---- */

#define PASSWORD "pass~word"

static void on_passage(void *owner, struct stream *stream, const struct address *address,
                       const char *error)
{
    struct outcome *outcome = owner;
    outcome->done = true;
    if (!stream) {
        CHECK(!strstr(error, PASSWORD));
        buf_add(&outcome->text, str_from(error));
        return;
    }
    buf_add(&outcome->text, BYTES(*address));
    peer_read_all(stream, &outcome->text);
    stream_abort(stream);
}

static void ask_proxy(struct str script, size_t step, struct outcome *outcome)
{
    const struct address addresses[] = {test_address("2001:db8::1"), test_address("192.0.2.1")};
    unsigned kind = (uint8_t)script.ptr[0];
    const struct company_proxy proxy = {
        .kind = kind & 1 ? COMPANY_SOCKS : COMPANY_HTTP,
        .host = STR("proxy.test"),
        .port = 1,
        .user = str_from(kind & 2 ? "user" : ""),
        .password = str_from(kind & 2 ? PASSWORD : ""),
        .by_name = kind & 4,
    };
    const struct servers *servers = servers_play(str_skip(script, 1), step, false);
    passage_start(&(struct passage_request){test_loop(), .proxy = &proxy,
                                            .to = {STR("a.test"), 443, false, addresses, 2},
                                            .timeout_ms = NEVER_MS},
                  on_passage, outcome);
    servers_run_until(&outcome->done);
    servers_finish();
    CHECK(servers->count <= (proxy.by_name ? 1 : ARRAY_LEN(addresses)));
    for (size_t i = 0; i < servers->count; i++)
        CHECK(proxy.by_name || !str_contains(buf_str(&servers->heard[i]), STR("a.test")));
}

static void seed_proxy_answers(void)
{
    fuzz_seed(STR("2HTTP/1.1 403 " PASSWORD "\r\n\r\n" NEXT_CONNECTION
                  "HTTP/1.1 100 a\r\n\r\nHTTP/1.0 200 b\r\nContent-Length: 1\r\n\r\nfirst"));
    fuzz_seed(STR("4HTTP/1.1 407 a\r\n\r\n"));
    fuzz_seed(STR("3\5\2\1\0\5\5\0\1aaaabb" NEXT_CONNECTION "\5\0\5\0\0\3\1abbfirst"));
}

/* What follows the proxy's consent is the server's, and none of it is lost. */
FUZZ_PART(answers, 'p', passage, "", seed_proxy_answers)
{
    if (input.len)
        check_any_split(ask_proxy, input);
}

/* ---- A web server ---- */

static bool any_address(UNUSED const struct address *address, UNUSED bool encrypted)
{
    return true;
}

static void on_response(void *owner, const struct http_client_response *response,
                        UNUSED const char *error)
{
    struct outcome *outcome = owner;
    outcome->done = true;
    if (!response)
        return;
    buf_printf(&outcome->text, "%u %zu ", response->status, response->field_count);
    buf_add(&outcome->text, response->body);
}

static void ask_server(struct str script, size_t step, struct outcome *outcome)
{
    static const struct company no_proxy;
    const struct http_client_request request = {
        .url = STR("https://a.test/a/b?c"),
        .follow = true,
        .may_dial = any_address,
        .timeout_ms = NEVER_MS,
        .route = &(struct http_client_route){.company = &no_proxy},
    };
    const struct servers *servers = servers_play(script, step, true);
    struct http_client *client = http_client_new(test_loop());
    http_client_start(client, &request, on_response, outcome);
    servers_run_until(&outcome->done);
    http_client_free(client);
    servers_finish();
    CHECK_INT(servers->encrypted, servers->count);
    for (size_t i = 0; i < servers->count; i++)
        CHECK(!servers->heard[i].len || str_starts(only_target(&servers->heard[i], 1), STR("/")));
}

static void seed_redirects(void)
{
#define MOVED(to) "HTTP/1.1 302 a\r\nLocation: " to "\r\nContent-Length: 0\r\n\r\n" NEXT_CONNECTION
    fuzz_seed(STR(MOVED("../d?e")
                      MOVED("//[2001:db8::1]:8") "HTTP/1.0 200 a\r\n\r\nbody" NEXT_CONNECTION));
    fuzz_seed(STR(MOVED("http://b.test/") "HTTP/1.1 204 a\r\n\r\n"));
}

/* No redirect leads away from TLS. */
FUZZ_PART(answers, 'h', web, "tests/unit/http_client_test.c", seed_redirects)
{
    check_any_split(ask_server, input);
}

/* ---- An API server. In the seeds, ' stands for ". ---- */

static void seed_quoted(const char *script)
{
    AUTO_FREE char *copy = mem_cstr(str_from(script));
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    fuzz_seed(str_from(copy));
}

static void seed_watches(void)
{
#define ANSWER(status, body) "HTTP/1.0 " status " a\r\nRetry-After: 1\r\n\r\n" body NEXT_CONNECTION
#define POD "{'metadata':{'name':'a','resourceVersion':'2'},'status':{'phase':'Running'}}"
#define PAGE(more) ANSWER("200", "{'items':[" POD "],'metadata':{'resourceVersion':'1'" more "}}")
#define EVENT(type) "{'type':'" type "','object':" POD "}\n"
    seed_quoted(PAGE(",'continue':'b'") PAGE("") ANSWER("200", EVENT("BOOKMARK") EVENT("DELETED")));
    seed_quoted(PAGE("") ANSWER("200", EVENT("MODIFIED") EVENT("ERROR")) ANSWER("410", "")
                    ANSWER("200", "{'metadata':{'resourceVersion':'3'}}"));
    seed_quoted(ANSWER("401", "") ANSWER("503", "")
                    ANSWER("403", "{'reason':'a','message':'a cannot b resource \\'c'}"));
}

static void on_pod(UNUSED void *owner, yyjson_val *object, bool gone)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK(pod_status_read(&arena, object, gone).text[0]);
}

struct watcher {
    const struct servers *servers;
    bool done;
};

static void on_watch_failure(void *owner, const char *error, bool final)
{
    struct watcher *watcher = owner;
    CHECK(error[0]);
    watcher->done = final || watcher->servers->spent;
}

static void forget_company_proxy(void)
{
    for (const char *const *name = company_variables; *name; name++)
        unsetenv(*name);
}

/* Whatever it says, the token goes only to the namespace's pods. */
FUZZ_PREPARED(answers, 'k', cluster, "", seed_watches, forget_company_proxy)
{
    static const struct kube_watch_handler handler = {on_pod, on_watch_failure};
    const struct kubeconfig config = {{"/nonexistent", "c", "ns", "https://a.test", ""},
                                      .token = "t"};
    struct watcher watcher = {servers_play(input, trickle_step(input), true), false};
    struct kube_api *api = kube_api_new(test_loop(), &config, &(struct settings){0});
    struct kube_watch *watch = kube_watch_start(api, KUBE_PODS, NULL, "a=b", &handler, &watcher);
    servers_run_until(&watcher.done);
    kube_watch_stop(watch);
    kube_api_free(api);
    servers_finish();
    for (size_t i = 0; i < watcher.servers->count; i++) {
        const struct buf *heard = &watcher.servers->heard[i];
        CHECK(!heard->len || str_starts(only_target(heard, 4),
                                        STR("/api/v1/namespaces/ns/pods?labelSelector=a%3Db&")));
    }
}

/* ---- An engine ---- */

static void seed_engine_answers(void)
{
    seed_quoted("HTTP/1.1 400 a\r\nContent-Length: 51\r\n\r\n"
                "{'message':'Minimum supported API version is 1.44'}" NEXT_CONNECTION
                "HTTP/1.1 100 a\r\n\r\nHTTP/1.1 200 a\r\nLibpod-Api-Version: 1\r\n"
                "Content-Length: 2\r\n\r\n{}" NEXT_CONNECTION
                "HTTP/1.1 200 a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n{}\n{\r\n"
                "1f\r\n'errorDetail':{'message':'a'}}\n\r\n0\r\n\r\n");
}

/* It may choose the API's version, and nothing else of a request. */
FUZZ_PART(answers, 'e', engine, "", seed_engine_answers)
{
    static const struct engine_kind kind = {.name = "engine"};
    const struct servers *servers = servers_play(input, 0, false);
    AUTO_ARENA struct arena arena = {0};
    struct engine engine = ENGINE(&kind, &arena);
    err.text[0] = '\0';
    if (engine_call(&engine, "GET", "/images/a/json", STR(""), &err))
        CHECK_INT(engine.status / 100, 2);
    CHECK(engine_make_empty_image(&engine, &err) || err.text[0]);
    engine_close(&engine);
    servers_finish();
    for (size_t i = 0; i < servers->count; i++) {
        struct str target = only_target(&servers->heard[i], 2), version;
        CHECK(str_consume(&target, STR("/v")) && str_cut(target, '/', &version, &target));
        CHECK(str_consists_of(version, ".") && str_starts(target, STR("images/")));
    }
}
