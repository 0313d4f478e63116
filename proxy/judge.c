#include "proxy/judge.h"

#include "base/encode.h"
#include "proxy/client.h"

struct judge {
    struct proxy proxy; /* with no loop, TLS or pins */
    struct loop clock;
    struct event_sink nowhere;
    struct witness witness;
    struct arena *arena;
    struct answer *answer;
};

void judge_record(struct arena *arena, const struct route *route, const struct decision *decision,
                  struct answer *answer)
{
    const struct request_verdict *by = decision->verdict;
    answer->denial = by ? by->denial : route->verdict.denial;
    if (answer->denial) {
        answer->rule = NULL;
        answer->endpoint = NULL;
    } else if (route->verdict.reason == CONNECT_ALLOWED) {
        answer->rule = by ? by->rule : route->verdict.rule;
        answer->endpoint = by && by->selected ? by->selected : route->verdict.endpoint;
        answer->matcher = by ? by->matcher : NULL;
        answer->raw = route->verdict.mode == GATE_RAW;
        answer->has_middleware = middleware_covers(route);
    }
    answer->method = arena_str(arena, decision->method);
    answer->request = by ? by->reason : REQUEST_ALLOWED;
    if (decision->carried) {
        answer->rpc_method = arena_str(arena, decision->carried->rpc_method);
        answer->tool = arena_str(arena, decision->carried->tool);
        answer->revision = decision->carried->revision;
    }
    answer->layer = decision_layer(decision);
    answer->verdict = decision->reason ? VERDICT_AUDIT : VERDICT_ALLOW;
    if (decision->refusal)
        answer->verdict = VERDICT_DENY;
    if (decision->reason)
        answer->reason = arena_cstr(arena, str_from(decision->reason));
    else if (by)
        answer->reason = arena_printf(arena, "%.*s %.*s permitted by policy",
                                      STR_ARG(decision->method), STR_ARG(decision->path));
    else
        answer->reason = "the connection is allowed, and no rule limits what it carries";
}

static void saw(struct witness *witness, const struct route *route, const struct decision *decision)
{
    struct judge *judge = CONTAINER_OF(witness, struct judge, witness);
    judge_record(judge->arena, route, decision, judge->answer);
}

static void discard(struct event_sink *sink, const struct event *event)
{
    (void)sink;
    (void)event;
}

struct judge *judge_new(struct gates *gates, const struct keyring *keyring)
{
    static const struct keyring no_keys;
    struct judge *judge = NEW(struct judge);
    judge->nowhere.emit = discard;
    judge->witness.saw = saw;
    judge->proxy.loop = &judge->clock;
    judge->proxy.resolver = resolver_new(&judge->clock, RESOLVER_HOSTS, RESOLVER_CONF);
    judge->proxy.gates = gates_retain(gates);
    judge->proxy.events = &judge->nowhere;
    judge->proxy.keyring = keyring ? keyring : &no_keys;
    judge->proxy.script_host = -1;
    return judge;
}

void judge_free(struct judge *judge)
{
    if (!judge)
        return;
    resolver_free(judge->proxy.resolver);
    gates_release(judge->proxy.gates);
    buf_free(&judge->proxy.text);
    buf_free(&judge->proxy.redacted);
    free(judge);
}

/* ---- The request ---- */

static bool find_key(const struct keyring *keyring, struct str variable,
                     const struct keyring_key **out, struct err *err)
{
    FOR_EACH(key, keyring->keys) {
        *out = key;
        if (str_eq(key->variable, variable))
            return true;
    }
    return fail(err,
                "no attached provider gives the variable '%.*s'; name a running sandbox that "
                "has such a provider",
                STR_ARG(str_head(variable, 200)));
}

static void write_target(const struct aim *aim, const struct keyring_key *key, struct buf *out)
{
    struct str target = aim->target;
    if (key && key->auth_style == AUTH_PATH) {
        struct str before = str_head(key->place, str_find(key->place, '{'));
        str_consume(&target, before);
        buf_printf(out, "%.*s%.*s", STR_ARG(before), STR_ARG(key->placeholder));
    }
    buf_add(out, target);
    if (key && key->auth_style == AUTH_QUERY)
        buf_printf(out, "%c%.*s=%.*s", str_has(target, '?') ? '&' : '?', STR_ARG(key->place),
                   STR_ARG(key->placeholder));
}

static void write_key_field(const struct keyring_key *key, struct buf *out)
{
    if (key->auth_style == AUTH_PATH || key->auth_style == AUTH_QUERY)
        return;
    struct str name = str_head(key->place, str_find(key->place, '|'));
    if (key->auth_style == AUTH_BASIC) {
        AUTO_BUF struct buf pair = {0};
        buf_printf(&pair, "user:%.*s", STR_ARG(key->placeholder));
        buf_add(out, STR("Authorization: Basic "));
        base64_encode(out, buf_str(&pair));
    } else {
        name = name.len ? name : STR("Authorization");
        buf_printf(out, "%.*s: %s%.*s", STR_ARG(name),
                   key->auth_style == AUTH_HEADER ? "" : "Bearer ", STR_ARG(key->placeholder));
    }
    buf_add(out, STR("\r\n"));
}

static bool names_field(const struct question *question, struct str name)
{
    FOR_EACH(header, question->headers)
        if (str_eq_nocase(str_head(*header, str_find(*header, ':')), name))
            return true;
    return false;
}

static bool write_fields(const struct question *question, const struct aim *aim, struct buf *out,
                         struct err *err)
{
    FOR_EACH(header, question->headers) {
        struct str name, value;
        if (!str_cut(*header, ':', &name, &value) || !name.len ||
            http_token_length(name) != name.len || !http_is_text(value))
            return fail(err, "a header is not of the form 'Name: value'; write it so, on one line");
        if (http_list_has(STR("content-length,transfer-encoding"), name))
            return fail(err, "%.*s follows from the body; leave it out", STR_ARG(name));
        buf_printf(out, "%.*s\r\n", STR_ARG(*header));
    }
    if (aim->kind == AIM_WEBSOCKET)
        buf_add(out, STR("Connection: Upgrade\r\nUpgrade: websocket\r\n"
                         "Sec-WebSocket-Version: 13\r\n"
                         "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"));
    if (question->body.len && !names_field(question, STR("content-type")))
        buf_add(out, STR("Content-Type: application/json\r\n"));
    if (question->body.len || http_expects_body(aim->method))
        buf_printf(out, "Content-Length: %zu\r\n", question->body.len);
    return true;
}

bool judge_write_request(const struct judge *judge, const struct question *question,
                         const struct aim *aim, struct buf *out, struct err *err)
{
    const struct keyring_key *key = NULL;
    if (question->credential.len &&
        !find_key(judge->proxy.keyring, question->credential, &key, err))
        return false;
    AUTO_ARENA struct arena scratch = {0};
    const char *authority = aim_authority(&scratch, aim);
    buf_printf(out, "%.*s %s://%s", STR_ARG(aim->method), aim->secure ? "https" : "http",
               authority);
    write_target(aim, key, out);
    buf_add(out, STR(" HTTP/1.1\r\n"));
    if (!names_field(question, STR("host")))
        buf_printf(out, "Host: %s\r\n", authority);
    if (key)
        write_key_field(key, out);
    if (!write_fields(question, aim, out, err))
        return false;
    buf_add(out, STR("\r\n"));
    buf_add(out, question->body);
    return true;
}

/* ---- Its way through the proxy ---- */

static bool open_route(struct route *route, const struct aim *aim)
{
    route->tunnel = true;
    route->secure = aim->secure;
    route_aim(route, &aim->host, aim->port);
    route->addresses[0] = aim->address;
    route->address_count = aim->has_address;
    if (!route_is_possible(route))
        return false;
    route->stage = ROUTE_OPEN;
    decision_log(route, &(struct decision){0});
    return true;
}

static void admit(struct route *route, struct http_head *head, struct str body)
{
    struct request request = {.inspection.filtered = true};
    struct inspection *held = &request.inspection;
    if (request_admit(&request, route, head) == OUTCOME_WAIT) {
        buf_add(&held->raw, body);
        if (inspection_took(held, true)) {
            *head = *held->head;
            (void)!request_admit(&request, route, head);
        } else {
            route_refuse(route, held->refusal, route->proxy->err.text);
        }
    }
    request_free(&request);
}

static void carry(struct route *route, const struct aim *aim, struct str text)
{
    struct proxy *proxy = route->proxy;
    if (aim->kind == AIM_BYTES && route_inspects(route))
        tunnel_refuse_other_protocol(route);
    else if (aim->kind == AIM_BYTES || (aim->secure && route->verdict.mode == GATE_RAW))
        (void)!tunnel_may_relay(route);
    else if (http1_read_request(&text, 0, &proxy->head, &proxy->err) == HTTP1_DONE)
        admit(route, &proxy->head, text);
    else
        route_refuse(route, REFUSAL_MALFORMED, proxy->err.text);
}

bool judge_ask(struct judge *judge, struct arena *arena, const struct question *question,
               struct answer *out, struct err *err)
{
    *out = (struct answer){.reason = ""};
    AUTO_BUF struct buf text = {0};
    const struct aim *aim = &out->aim;
    if (!question_aim(arena, question, &out->aim, err) ||
        (aim->kind != AIM_BYTES && !judge_write_request(judge, question, aim, &text, err)))
        return false;
    if (str_eq(host_str(&aim->host), STR(ADVISOR_HOST)))
        return fail(err, "the sandbox answers " ADVISOR_HOST " itself, so no rule decides; ask "
                         "about another host");
    judge->arena = arena;
    judge->answer = out;
    struct origin *origin = origin_witnessed(&judge->witness, aim->chain.items, aim->chain.count);
    struct route route = {0};
    route_init(&route, &judge->proxy, origin, (struct waker){0});
    if (open_route(&route, aim))
        carry(&route, aim, buf_str(&text));
    route_free(&route);
    origin_free(origin);
    return true;
}
