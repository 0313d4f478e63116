#include "drivers/kubernetes/api_parts.h"

#include "base/encode.h"
#include "base/random.h"
#include "drivers/kubernetes/credentials.h"
#include "net/company.h"

enum {
    ANSWER_MS = 40000,       /* admission webhooks may take 30 seconds */
    FIRST_CONTACT_MS = 4000, /* a cluster that has never answered is most likely just not there */
    RECOVERY_MS = 20000,     /* a server that has just started knows nobody's rights yet */
    FIRST_PAUSE_MS = 200,
    LONGEST_PAUSE_MS = 8000,
    LONGEST_RETRY_AFTER = 600,
};

struct kube_api {
    struct loop *loop;
    struct kube_where where;
    struct arena arena;
    struct http_client *http;
    struct company company;
    struct http_client_route route;
    struct credentials credentials;
    bool ever_answered;
    uint64_t recovering_until;
};

struct kube_call {
    struct kube_api *api;
    struct arena arena;
    struct kube_exchange exchange;
    struct str body;
    struct credentials_waiter waiter;
    struct http_client_call *http;
    struct timer next;
    struct buf answer;
    uint64_t began;
    unsigned failures, generation;
    bool renewed;    /* the credentials, after a 401 */
    bool may_be_met; /* an earlier attempt may have been carried out */
    bool streamed;
};

static void choose_route(struct kube_api *api, const struct kubeconfig *config,
                         const struct settings *given)
{
    /* As for kubectl, a proxy is given the server's name, which may be one that only it knows. */
    struct settings settings = *given;
    settings.values[SETTING_UPSTREAM_PROXY_BY_NAME] = "true";
    company_read_environment(&api->company);
    company_configure(&api->company, &settings);
    struct trust trust = trust_find(&settings);
    api->route = (struct http_client_route){
        .tls = config->authority.len
                   ? tls_client_trusting(config->authority,
                                         "the kubeconfig's certificate-authority is not this "
                                         "cluster's, so get the kubeconfig anew")
                   : tls_client_new(&trust),
        .proxy_tls = tls_client_new(&trust),
        .server_name = str_from(config->server_name),
        .company = &api->company,
    };
    if (!config->proxy_url)
        return;
    struct company_proxy *proxy = ARENA_NEW(&api->arena, struct company_proxy);
    if (!company_parse_url(&api->arena, str_from(config->proxy_url), proxy, &(struct err){""}))
        proxy->problem = "the kubeconfig's proxy-url is unusable";
    proxy->by_name = true;
    api->route.proxy = proxy;
}

struct kube_api *kube_api_new(struct loop *loop, const struct kubeconfig *config,
                              const struct settings *settings)
{
    struct kube_api *api = NEW(struct kube_api);
    api->loop = loop;
    api->where = config->where;
    api->http = http_client_new(loop);
    choose_route(api, config, settings);
    api->credentials = (struct credentials){.loop = loop, .config = *config, .tls = api->route.tls};
    return api;
}

void kube_api_free(struct kube_api *api)
{
    if (!api)
        return;
    credentials_free(&api->credentials);
    http_client_free(api->http);
    tls_client_free(api->route.tls);
    tls_client_free(api->route.proxy_tls);
    company_free(&api->company);
    arena_wipe(&api->arena);
    free(api);
}

struct loop *kube_loop(const struct kube_api *api)
{
    return api->loop;
}

const struct kube_where *kube_where_of(const struct kube_api *api)
{
    return &api->where;
}

const char *kube_metadata(yyjson_val *object, const char *key)
{
    return json_get_text(yyjson_obj_get(object, "metadata"), key);
}

void kube_query_add(struct buf *query, const char *name, const char *value)
{
    buf_printf(query, "%s%s=", query->len ? "&" : "", name);
    percent_encode(query, str_from(value));
}

void kube_query_add_page(struct buf *query, const char *token)
{
    kube_query_add(query, "limit", "200");
    if (token[0])
        kube_query_add(query, "continue", token);
}

unsigned kube_pause_ms(unsigned failures)
{
    unsigned most = (unsigned)size_min(FIRST_PAUSE_MS << size_min(failures, 8), LONGEST_PAUSE_MS);
    unsigned chance;
    random_fill(&chance, sizeof chance);
    return most / 2 + chance % (most / 2);
}

/* ---- The outcome of an attempt ---- */

void kube_cancel(struct kube_call *call)
{
    if (!call)
        return;
    credentials_cancel(&call->api->credentials, &call->waiter);
    http_client_cancel(call->http);
    timer_stop(call->api->loop, &call->next);
    buf_free(&call->answer);
    arena_free(&call->arena);
    free(call);
}

static void conclude(struct kube_call *call, struct kube_answer answer)
{
    if (!answer.reason)
        answer.reason = "";
    answer.may_be_met = call->may_be_met;
    call->exchange.done(call->exchange.owner, &answer);
    kube_cancel(call);
}

static void repeat_or_conclude(struct kube_call *call, struct kube_answer answer)
{
    struct kube_api *api = call->api;
    unsigned asked = call->exchange.request.patience_ms;
    uint64_t patience = asked ? asked : KUBE_PATIENCE_MS;
    if (!api->ever_answered && !asked)
        patience = FIRST_CONTACT_MS;
    uint64_t pause = answer.retry_after_ms + kube_pause_ms(call->failures++);
    if (answer.passing && !call->streamed && api->loop->now + pause <= call->began + patience)
        timer_start(api->loop, &call->next, pause);
    else
        conclude(call, answer);
}

static void take_success(struct kube_call *call, const struct http_client_response *response)
{
    struct kube_answer answer = {.status = response->status};
    struct str text = response->status == 200 ? buf_str(&call->answer) : response->body;
    if (!call->exchange.take && !(json_parse(&call->arena, text, &answer.body, &(struct err){""}) &&
                                  yyjson_is_obj(answer.body)))
        answer.error =
            kube_explain(&call->arena, &call->api->where, &call->exchange, response->status, NULL);
    conclude(call, answer);
}

static void take_refusal(struct kube_call *call, const struct http_client_response *response)
{
    struct kube_api *api = call->api;
    unsigned code = response->status;
    yyjson_val *status = NULL;
    if (!json_parse(&call->arena, response->body, &status, &(struct err){""}))
        status = NULL;
    struct kube_answer answer = {.status = code, .reason = json_get_text(status, "reason")};
    enum kube_verb verb = call->exchange.request.verb;
    if ((verb == KUBE_DELETE && strcmp(answer.reason, "NotFound") == 0) ||
        (verb == KUBE_CREATE && call->may_be_met && strcmp(answer.reason, "AlreadyExists") == 0)) {
        conclude(call, answer);
        return;
    }
    if (code == 401 && !call->renewed) {
        call->renewed = true;
        credentials_rejected(&api->credentials, call->generation);
        timer_start(api->loop, &call->next, 0);
        return;
    }
    bool unknown = code == 401 || (code == 403 && kube_lacks_right(status));
    answer.error = kube_explain(&call->arena, &api->where, &call->exchange, code, status);
    answer.passing = code == 429 || (code >= 500 && code != 501) ||
                     (unknown && api->loop->now < api->recovering_until);
    call->may_be_met |= code >= 500;
    uint64_t seconds;
    if (!str_to_u64(http_client_field(response, STR("retry-after")), UINT32_MAX, &seconds))
        seconds = 0;
    answer.retry_after_ms = (unsigned)size_min(seconds, LONGEST_RETRY_AFTER) * 1000;
    repeat_or_conclude(call, answer);
}

static void on_response(void *owner, const struct http_client_response *response, const char *error)
{
    struct kube_call *call = owner;
    struct kube_api *api = call->api;
    bool hopeless = http_client_was_refused(call->http) || call->answer.len > KUBE_ANSWER_MAX;
    bool was_sent = http_client_was_sent(call->http);
    call->http = NULL;
    api->ever_answered |= response != NULL;
    if (!response) {
        struct err err;
        err_set(&err, "cannot reach the cluster at %s%s", error,
                strchr(error, ';') ? "" : "; check that it is up, as with 'kubectl get pods'");
        call->may_be_met |= was_sent;
        api->recovering_until = api->loop->now + RECOVERY_MS;
        repeat_or_conclude(call, (struct kube_answer){.error = err.text, .passing = !hopeless});
    } else if (response->upgraded) {
        call->exchange.upgraded(call->exchange.owner, response);
        kube_cancel(call);
    } else if (response->status / 100 == 2 && !call->exchange.of_exec) {
        take_success(call, response);
    } else {
        take_refusal(call, response);
    }
}

/* ---- An attempt ---- */

static bool take_piece(void *owner, struct str piece, struct err *err)
{
    struct kube_call *call = owner;
    call->api->ever_answered = true;
    call->streamed = call->exchange.take != NULL;
    if (call->streamed)
        return call->exchange.take(call->exchange.owner, piece, err);
    buf_add(&call->answer, piece);
    return call->answer.len <= KUBE_ANSWER_MAX ||
           fail(err, "its answer is larger than %d MiB; check the kubeconfig's 'server'",
                KUBE_ANSWER_MAX >> 20);
}

static void write_url(const struct kube_call *call, struct buf *url)
{
    const struct kube_request *request = &call->exchange.request;
    const struct kube_where *where = &call->api->where;
    buf_printf(url, "%s/%s/v1/namespaces/%s/%s", where->server,
               request->kind == KUBE_POLICIES ? "apis/networking.k8s.io" : "api", where->namespace,
               kube_resource_name(request->kind));
    if (request->name) {
        buf_add_char(url, '/');
        percent_encode(url, str_from(request->name));
    }
    if (call->exchange.of_exec)
        buf_add(url, STR("/exec"));
    if (request->query)
        buf_printf(url, "?%s", request->query);
}

static void on_credentials(struct credentials_waiter *waiter, const char *error)
{
    struct kube_call *call = CONTAINER_OF(waiter, struct kube_call, waiter);
    const struct kube_exchange *exchange = &call->exchange;
    struct kube_api *api = call->api;
    if (error) {
        /* What has worked may again, as when a plugin's own service is back. */
        conclude(call, (struct kube_answer){.error = error, .passing = api->ever_answered});
        return;
    }
    if (exchange->renew)
        exchange->renew(exchange->owner);
    AUTO_SECRET_ARENA struct arena arena = {0};
    struct http_field *fields = NULL;
    size_t count = 0;
    for (size_t i = 0; i < exchange->field_count; i++)
        *ARENA_PUSH(&arena, fields, count) = exchange->fields[i];
    credentials_add_fields(&api->credentials, &arena, &fields, &count);
    AUTO_BUF struct buf url = {0};
    write_url(call, &url);
    enum kube_verb verb = exchange->request.verb;
    const struct http_client_request request = {
        .method = str_from(verb == KUBE_CREATE ? "POST" : (verb == KUBE_DELETE ? "DELETE" : "GET")),
        .url = buf_str(&url),
        .fields = fields,
        .field_count = count,
        .body = call->body,
        .stream = take_piece,
        .timeout_ms = verb == KUBE_CREATE ? ANSWER_MS : 0,
        .pause_ms = exchange->pause_ms,
        .upgrade = str_from(exchange->of_exec ? "websocket" : ""),
        .route = &api->route,
    };
    call->answer.len = 0;
    call->generation = api->credentials.generation;
    call->http = http_client_start(api->http, &request, on_response, call);
}

static void attempt(struct timer *timer)
{
    struct kube_call *call = CONTAINER_OF(timer, struct kube_call, next);
    credentials_await(&call->api->credentials, &call->waiter);
}

struct kube_call *kube_call_new(struct kube_api *api, struct arena **arena,
                                struct kube_exchange **exchange)
{
    struct kube_call *call = NEW(struct kube_call);
    call->api = api;
    call->began = clock_monotonic_ms();
    call->waiter.ready = on_credentials;
    call->next.fire = attempt;
    timer_start(api->loop, &call->next, 0);
    *arena = &call->arena;
    *exchange = &call->exchange;
    return call;
}

static const char *keep(struct arena *arena, const char *text)
{
    return text ? arena_cstr(arena, str_from(text)) : NULL;
}

struct kube_call *kube_start(struct kube_api *api, const struct kube_request *request,
                             kube_done *done, void *owner)
{
    struct arena *arena;
    struct kube_exchange *exchange;
    struct kube_call *call = kube_call_new(api, &arena, &exchange);
    *exchange = (struct kube_exchange){.request = *request, .done = done, .owner = owner};
    /* Without a name, to delete would be to delete them all. */
    bool of_one = request->verb == KUBE_GET || request->verb == KUBE_DELETE;
    if (of_one && !str_from(request->name).len)
        abort();
    exchange->request.name = of_one ? keep(arena, request->name) : NULL;
    exchange->request.query = keep(arena, request->query);
    if (request->body.value) {
        AUTO_BUF struct buf text = {0};
        json_write(&text, request->body);
        call->body = arena_str(arena, buf_str(&text));
        *ARENA_PUSH(arena, exchange->fields, exchange->field_count) =
            (struct http_field){STR("Content-Type"), STR("application/json")};
    }
    return call;
}

/* ---- Blocking ---- */

struct question {
    struct arena *arena;
    struct kube_answer answer;
    bool answered;
};

static void keep_answer(void *owner, const struct kube_answer *answer)
{
    struct question *question = owner;
    question->answer = *answer;
    question->answer.error = keep(question->arena, answer->error);
    question->answer.reason = keep(question->arena, answer->reason);
    question->answer.body = json_copy(question->arena, answer->body);
    question->answered = true;
}

bool kube_ask(struct kube_api *api, const struct kube_request *request, struct arena *arena,
              struct kube_answer *out, struct err *err)
{
    struct question question = {.arena = arena};
    kube_start(api, request, keep_answer, &question);
    while (!question.answered)
        loop_step(api->loop, -1);
    if (out)
        *out = question.answer;
    return !question.answer.error || fail(err, "%s", question.answer.error);
}
