#include "net/http_client.h"

#include "base/mem.h"
#include "net/http1.h"
#include "net/passage.h"
#include "net/url.h"

enum { MOST_REDIRECTS = 5 };

struct http_client {
    struct loop *loop;
    struct resolver *resolver;
};

struct http_client_call {
    struct http_client *client;
    http_client_done *done;
    void *owner;
    bool (*may_dial)(const struct address *address, bool encrypted);
    bool (*take)(void *owner, struct str piece, struct err *err);
    struct arena arena;
    struct http_client_route route;
    struct company company; /* these two make the route, if the request has none */
    struct tls_client *tls;
    struct url url;
    struct str upgrade;
    bool to_head, refused, sent;
    unsigned redirects_left, pause_ms;
    struct timer deadline;
    struct err err; /* for the deadline to report */

    struct lookup *lookup;
    struct passage *passage;
    struct stream *stream;
    struct buf request, body;
    struct http_head head; /* of the request, then scratch space */
    struct http_client_response response;
    struct http1_body framing;
    size_t seen; /* input that was too little to decode */
};

static struct {
    settings_source *load;
    void *context;
} source;

void http_client_take_settings(settings_source *load, void *context)
{
    source.load = load;
    source.context = context;
}

struct http_client *http_client_new(struct loop *loop)
{
    struct http_client *client = NEW(struct http_client);
    *client = (struct http_client){loop, resolver_new(loop, RESOLVER_HOSTS, RESOLVER_CONF)};
    return client;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    resolver_free(client->resolver);
    free(client);
}

static void hang_up(struct http_client_call *call)
{
    lookup_cancel(call->lookup);
    passage_cancel(call->passage);
    stream_abort(call->stream);
    call->lookup = NULL, call->passage = NULL, call->stream = NULL;
    buf_free(&call->request);
}

void http_client_cancel(struct http_client_call *call)
{
    if (!call)
        return;
    hang_up(call);
    timer_stop(call->client->loop, &call->deadline);
    buf_free(&call->body);
    tls_client_free(call->tls);
    company_free(&call->company);
    arena_wipe(&call->arena);
    free(call);
}

/* A NULL error delivers the response. */
static void finish(struct http_client_call *call, const char *error)
{
    if (error && call->url.host.len)
        error = arena_printf(&call->arena, "%.*s: %s", STR_ARG(call->url.authority), error);
    call->refused = call->stream && tls_was_refused(call->stream);
    call->sent = call->stream && stream_established(call->stream) == STREAM_OK;
    hang_up(call);
    timer_stop(call->client->loop, &call->deadline);
    call->response.body = buf_str(&call->body);
    call->done(call->owner, error ? NULL : &call->response, error);
    http_client_cancel(call);
}

bool http_client_was_refused(const struct http_client_call *call)
{
    return call->refused;
}

bool http_client_was_sent(const struct http_client_call *call)
{
    return call->sent;
}

static void deadline_passed(struct timer *timer)
{
    struct http_client_call *call = CONTAINER_OF(timer, struct http_client_call, deadline);
    finish(call, call->err.text);
}

static bool begin(struct http_client_call *call, const struct http_client_request *request,
                  struct err *err);

static void follow(struct http_client_call *call, struct str location)
{
    struct url from = call->url;
    const char *url = url_join(&call->arena, &from, location);
    hang_up(call);
    call->redirects_left--;
    struct err err;
    if (!begin(call, &(struct http_client_request){.url = str_from(url)}, &err))
        finish(call, err.text);
    else if (from.encrypted && !call->url.encrypted)
        finish(call, "a redirect leads from https to http; use the final address");
}

static void keep_head(struct http_client_call *call)
{
    const struct http_fields *fields = &call->head.fields;
    struct http_field *kept = arena_alloc(&call->arena, fields->count, sizeof *kept);
    for (size_t i = 0; i < fields->count; i++)
        kept[i] = (struct http_field){arena_str(&call->arena, fields->items[i].name),
                                      arena_str(&call->arena, fields->items[i].value)};
    call->response = (struct http_client_response){
        .status = call->head.status, .fields = kept, .field_count = fields->count};
    call->framing = http1_body_of(&call->head);
}

static void allow_pause(struct http_client_call *call)
{
    /* The loop's clock stands still while one burst is being read. */
    uint64_t lag = clock_monotonic_ms() - call->client->loop->now;
    timer_start(call->client->loop, &call->deadline, lag + call->pause_ms);
}

/* Takes what it can of *in. HTTP1_PARTIAL asks for more. */
static enum http1_status decode(struct http_client_call *call, struct str *in, struct err *err)
{
    enum http1_status status;
    for (size_t seen = call->seen; call->response.status < 200; seen = 0) {
        status = http1_read_response(in, seen, call->to_head, &call->head, err);
        if (status != HTTP1_DONE)
            return status;
        bool switches = call->upgrade.len && call->head.status == 101;
        if (switches && !str_eq_nocase(call->head.upgrade, call->upgrade)) {
            err_set(err, "it switched to a protocol that was not offered");
            return HTTP1_INVALID;
        }
        if (switches || call->head.status >= 200)
            keep_head(call);
        if (switches)
            return HTTP1_DONE;
        if (call->take && call->head.status == 200)
            allow_pause(call);
    }
    struct str data;
    while ((status = http1_read_body(&call->framing, in, &data, &call->head.fields, err)) ==
           HTTP1_DATA) {
        if (call->take && call->response.status == 200) {
            if (!call->take(call->owner, data, err))
                return HTTP1_TOO_LARGE;
            allow_pause(call);
            continue;
        }
        if (call->body.len + data.len > HTTP_CLIENT_BODY_MAX) {
            err_set(err, "the answer is larger than %d MiB", HTTP_CLIENT_BODY_MAX >> 20);
            return HTTP1_TOO_LARGE;
        }
        buf_add(&call->body, data);
    }
    return status;
}

struct str http_client_field(const struct http_client_response *response, struct str name)
{
    for (size_t i = 0; i < response->field_count; i++)
        if (str_eq_nocase(response->fields[i].name, name))
            return response->fields[i].value;
    return STR("");
}

static void answered(struct http_client_call *call)
{
    struct str location = http_client_field(&call->response, STR("location"));
    if (call->redirects_left && call->response.status / 100 == 3 && location.len) {
        follow(call, location);
        return;
    }
    if (call->response.status == 101) {
        stream_on_ready(call->stream, NULL, NULL);
        call->response.upgraded = call->stream;
        call->stream = NULL;
    }
    finish(call, NULL);
}

static void readable(void *owner)
{
    struct http_client_call *call = owner;
    struct str input;
    enum stream_status state;
    enum http1_status status = HTTP1_PARTIAL;
    struct err err;
    while (status == HTTP1_PARTIAL &&
           (state = stream_read_more(call->stream, call->seen, &input)) == STREAM_OK) {
        stream_wipe_input(call->stream);
        struct str rest = input;
        status = decode(call, &rest, &err);
        stream_consume(call->stream, input.len - rest.len);
        call->seen = rest.len;
    }
    bool ends_so = call->response.status && call->framing.at == HTTP1_AT_UNTIL_CLOSE;
    if (status != HTTP1_DONE && status != HTTP1_PARTIAL)
        finish(call, err.text);
    else if (state == STREAM_FAILED)
        finish(call, stream_error(call->stream));
    else if (status == HTTP1_DONE || (state == STREAM_END && ends_so))
        answered(call);
    else if (state != STREAM_AGAIN)
        finish(call, "the connection ended before the answer did; try again");
}

static void dialled(void *owner, struct stream *stream, const struct address *address,
                    const char *error)
{
    (void)address;
    struct http_client_call *call = owner;
    call->passage = NULL;
    if (!stream) {
        finish(call, error);
        return;
    }
    struct str name = call->route.server_name.len ? call->route.server_name : call->url.host;
    call->stream = call->url.encrypted
                       ? tls_connect(call->route.tls, stream, name, call->url.port, "http/1.1")
                       : stream;
    stream_on_ready(call->stream, readable, call);
    stream_write_secret(call->stream, buf_str(&call->request));
    readable(call);
}

static void resolved(void *owner, const struct address *addresses, size_t count, const char *error)
{
    struct http_client_call *call = owner;
    call->lookup = NULL;
    struct address chosen[RESOLVER_MAX_ADDRESSES];
    size_t kept = 0;
    bool encrypted = call->url.encrypted;
    for (size_t i = 0; i < count; i++)
        if (call->may_dial ? call->may_dial(&addresses[i], encrypted) : encrypted)
            chosen[kept++] = addresses[i];
    struct passage_request request = {
        .loop = call->client->loop,
        .resolver = call->client->resolver,
        .tls = call->route.proxy_tls,
        .to = {call->url.host, call->url.port, !encrypted, chosen, kept},
        .timeout_ms = HTTP_CLIENT_TIMEOUT_MS,
    };
    request.proxy =
        call->route.proxy ? call->route.proxy : company_choose(call->route.company, &request.to);
    bool proxy_could_look = !count && encrypted && request.proxy;
    if (kept || (proxy_could_look && request.proxy->by_name))
        call->passage = passage_start(&request, dialled, call);
    else if (proxy_could_look)
        finish(call, arena_printf(&call->arena, "%s; " PASSAGE_NAME_REMEDY, error));
    else if (!count)
        finish(call, error);
    else
        finish(call, encrypted ? "its address is one that Ultari never connects to"
                               : "plain http is not safe at its address; use https");
}

static bool add_fields(struct http_fields *fields, const struct http_client_request *request,
                       struct err *err)
{
    static const struct str ours = STR_INIT("host,content-length,transfer-encoding,connection,"
                                            "upgrade,te,accept-encoding");
    for (size_t i = 0; i < request->field_count; i++) {
        const struct http_field *field = &request->fields[i];
        if (http_list_has(ours, field->name) || !http_add(fields, field->name, field->value))
            return fail(err, "the header '%.*s' cannot be sent; check its name and value",
                        STR_ARG(str_head(field->name, 80)));
    }
    return http_find(fields, STR("user-agent")) ||
           http_add(fields, STR("User-Agent"), STR("ultari")) ||
           fail(err, "there are too many headers; send fewer");
}

static bool begin(struct http_client_call *call, const struct http_client_request *request,
                  struct err *err)
{
    if (!url_parse(arena_str(&call->arena, request->url), &call->url, err))
        return false;
    struct http_head *head = &call->head;
    http_head_reset(head);
    head->method = request->method.len ? request->method : STR("GET");
    if (http_token_length(head->method) != head->method.len)
        return fail(err, "that is not an HTTP method; write GET, POST or the like");
    struct str path = call->url.path.len ? call->url.path : STR("/");
    head->target =
        str_from(arena_printf(&call->arena, "%.*s%.*s", STR_ARG(path), STR_ARG(call->url.query)));
    head->authority = call->url.authority;
    head->upgrade = request->upgrade;
    head->close = !request->upgrade.len;
    head->length = request->body.len;
    head->has_length = head->length || str_starts(head->method, STR("P"));
    head->framing = head->length ? HTTP_BODY_SIZED : HTTP_BODY_NONE;
    if (!add_fields(&head->fields, request, err))
        return false;
    http1_write_request(&call->request, head);
    buf_add(&call->request, request->body);

    call->to_head = str_eq(head->method, STR("HEAD"));
    call->response.status = 0;
    call->seen = call->body.len = 0;
    call->lookup = resolver_lookup(
        call->client->resolver, request->via.len ? request->via : call->url.host, resolved, call);
    return true;
}

static bool configure(struct http_client_call *call, struct err *err)
{
    struct settings settings = {0};
    if (source.load && !source.load(source.context, &call->arena, &settings, err))
        return false;
    struct trust trust = trust_find(&settings);
    call->tls = tls_client_new(&trust);
    company_read_environment(&call->company);
    company_configure(&call->company, &settings);
    call->route = (struct http_client_route){
        .tls = call->tls, .proxy_tls = call->tls, .company = &call->company};
    return true;
}

struct http_client_call *http_client_start(struct http_client *client,
                                           const struct http_client_request *request,
                                           http_client_done *done, void *owner)
{
    struct http_client_call *call = NEW(struct http_client_call);
    call->client = client;
    call->request.secret = call->body.secret = true;
    call->done = done;
    call->owner = owner;
    call->may_dial = request->may_dial;
    call->take = request->stream;
    call->deadline.fire = deadline_passed;
    if (request->follow && !request->method.len && !request->field_count && !request->body.len)
        call->redirects_left = MOST_REDIRECTS;
    call->upgrade = arena_str(&call->arena, request->upgrade);
    unsigned timeout_ms = request->timeout_ms ? request->timeout_ms : HTTP_CLIENT_TIMEOUT_MS;
    call->pause_ms = request->pause_ms ? request->pause_ms : timeout_ms;
    if (request->route)
        call->route = *request->route;
    bool begun =
        (request->route || configure(call, &call->err)) && begin(call, request, &call->err);
    if (begun)
        err_set(&call->err, "no whole answer came in %u seconds; check the network",
                timeout_ms / 1000);
    timer_start(client->loop, &call->deadline, begun ? timeout_ms : 0);
    return call;
}
