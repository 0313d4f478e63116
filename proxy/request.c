#include "proxy/inquiry.h"

#include "policy/match.h"

/* The target with the word for a placeholder as it is written, not as rules match it. */
static struct target shown_target(const struct inquiry *inquiry, struct buf *space)
{
    struct target shown = inquiry->target;
    if (!inquiry->redacted)
        return shown;
    for (struct str rest = shown.path; rest.len;) {
        if (str_consume(&rest, STR("%5BCREDENTIAL%5D"))) {
            buf_add(space, STR(PLACEHOLDER_SHOWN));
        } else {
            buf_add_char(space, rest.ptr[0]);
            rest = str_skip(rest, 1);
        }
    }
    shown.path = buf_str(space);
    return shown;
}

bool inquiry_refuse(struct inquiry *inquiry, enum refusal_kind kind, const char *reason)
{
    if (!inquiry->aimed)
        route_aim(inquiry->route, &(struct host){0}, 0);
    AUTO_BUF struct buf space = {0};
    struct decision decision = {
        .refusal = kind,
        .reason = reason,
        .rule = route_rule(inquiry->route),
        .method = inquiry->method,
        .path = shown_target(inquiry, &space).path,
    };
    decision_refuse(inquiry->route, &decision, &inquiry->request->own_refusal);
    inquiry->request->refusal = &inquiry->request->own_refusal;
    return false;
}

static bool read_target(struct inquiry *inquiry, struct str text)
{
    struct proxy *proxy = inquiry->route->proxy;
    if (str_eq_nocase(inquiry->method, STR("CONNECT")))
        return inquiry_refuse(inquiry, REFUSAL_TARGET,
                              "CONNECT can only be sent to the proxy itself");
    inquiry->redacted = placeholder_is_in(text);
    if (inquiry->redacted) {
        proxy->redacted.len = 0;
        swap_redact(proxy->keyring, text, &proxy->redacted);
        text = buf_str(&proxy->redacted);
    }
    if (!target_parse(text, &proxy->target_space, &inquiry->target, &proxy->err)) {
        inquiry->target.path = STR("");
        return inquiry_refuse(inquiry, REFUSAL_TARGET, proxy->err.text);
    }
    struct str scheme = inquiry->target.scheme;
    if (scheme.len > 0 && !str_eq_nocase(scheme, STR("http")) &&
        !str_eq_nocase(scheme, STR("https")))
        return inquiry_refuse(
            inquiry, REFUSAL_SCHEME,
            "the proxy fetches only http and https URLs; use CONNECT for the rest");
    return true;
}

static bool aim_at_url(struct inquiry *inquiry)
{
    struct route *route = inquiry->route;
    if (inquiry->target.scheme.len == 0)
        return inquiry_refuse(
            inquiry, REFUSAL_TARGET,
            "this is a proxy; send CONNECT HOST:PORT, or a request for a whole URL");
    bool secure = str_eq_nocase(inquiry->target.scheme, STR("https"));
    struct host host;
    uint16_t port;
    if (!host_parse_authority(inquiry->target.authority, secure ? 443 : 80, &host, &port,
                              &route->proxy->err))
        return inquiry_refuse(inquiry, REFUSAL_TARGET, route->proxy->err.text);
    route_aim(route, &host, port);
    route->secure = secure;
    inquiry->aimed = true;
    return true;
}

/* A server that hosts many names serves the one in the request, whichever was allowed. */
static bool check_authority(struct inquiry *inquiry, struct str authority)
{
    struct route *route = inquiry->route;
    struct err *why = &route->proxy->err;
    struct host host;
    uint16_t port;
    if (authority.len == 0 || str_eq(authority, host_str(&route->host)))
        return true;
    if (!host_parse_authority(authority, route->port, &host, &port, why)) {
        err_prefix(why, "invalid Host");
        return inquiry_refuse(inquiry, REFUSAL_MALFORMED, why->text);
    }
    if (host_equal(&host, &route->host) && port == route->port)
        return true;
    err_set(why, "the request names %s:%u but was sent to %s:%u; make Host match the destination",
            host.name, port, route->host.name, route->port);
    return inquiry_refuse(inquiry, REFUSAL_AUTHORITY, why->text);
}

static bool check_authorities(struct inquiry *inquiry, const struct http_head *head)
{
    if (head->authority.len == 0 && inquiry->target.authority.len == 0 && !head->legacy)
        return inquiry_refuse(inquiry, REFUSAL_MALFORMED, "the request has no Host; add one");
    return check_authority(inquiry, head->authority) &&
           check_authority(inquiry, inquiry->target.authority);
}

struct request_verdict inquiry_ask_gate(const struct inquiry *inquiry)
{
    struct gate_call call = route_call(inquiry->route);
    const struct gates *gates = inquiry->route->proxy->gates;
    if (inquiry->content)
        return gate_content(gates, &call, inquiry->method, &inquiry->target, inquiry->content);
    return gate_request(gates, &call, inquiry->method, &inquiry->target);
}

bool inquiry_pronounce(struct inquiry *inquiry, const struct request_verdict *verdict)
{
    struct route *route = inquiry->route;
    AUTO_BUF struct buf space = {0}, content = {0};
    if (inquiry->content)
        content_describe(inquiry->content, &content);
    struct target shown = shown_target(inquiry, &space);
    struct decision decision = {
        .rule = verdict->rule ? verdict->rule->key : STR(""),
        .method = inquiry->method,
        .path = shown.path,
        .content = buf_str(&content),
        .verdict = verdict,
        .carried = inquiry->content,
        .protocol =
            policy_protocol_name(verdict->selected ? verdict->selected->protocol : PROTOCOL_REST),
    };
    if (verdict->reason != REQUEST_ALLOWED) {
        struct err *why = &route->proxy->err;
        gate_request_why(inquiry->method, &shown, verdict, why);
        if (content.len)
            err_set(why, "%s: %.*s", why->text, STR_ARG(decision.content));
        decision.reason = why->text;
    }
    if (verdict->pass) {
        decision_log(route, &decision);
        return true;
    }
    struct msg_denial denial = {
        .kind = DENIAL_REQUEST, .method = inquiry->method, .path = inquiry->target.path};
    bool curable = verdict->reason == REQUEST_NOT_ALLOWED || verdict->reason == REQUEST_NO_SELECTOR;
    if (inquiry->content) {
        /* A GraphQL endpoint overrules any other rule, and `git` is there to be a limit. */
        curable &=
            inquiry->content->kind == CONTENT_CALL ||
            (inquiry->content->kind == CONTENT_OTHER && inquiry->content->carrier != CARRIER_HTTP);
        denial.rpc_method = inquiry->content->rpc_method;
        denial.tool = inquiry->content->tool;
        denial.revision = inquiry->content->revision;
    }
    if (curable && route_appeal(route, denial))
        return false;
    decision.refusal = REFUSAL_POLICY;
    decision_refuse(route, &decision, &inquiry->request->own_refusal);
    inquiry->request->refusal = &inquiry->request->own_refusal;
    return false;
}

/* ---- Admission ---- */

/* Logs only a refusal, as the request may yet be refused its keys. */
static bool pass_gate_two(struct inquiry *inquiry, const struct http_head *head,
                          struct request_verdict *verdict)
{
    if (!inquiry_check_overrides(inquiry))
        return false;
    *verdict = inquiry_judge_methods(inquiry);
    if (!inquiry_check_spelling(inquiry, verdict))
        return false;
    if (head->upgrade.len > 0)
        return inquiry_pass_upgrade(inquiry, head, verdict);
    if (verdict_needs_contents(verdict))
        return inquiry_pass_contents(inquiry, head, verdict);
    return verdict->pass || inquiry_pronounce(inquiry, verdict);
}

static bool check_middleware(struct inquiry *inquiry)
{
    struct route *route = inquiry->route;
    return !middleware_was_missed(&inquiry->request->inspection.middleware, route) ||
           inquiry_refuse(inquiry, REFUSAL_MIDDLEWARE_REQUIRED, route->proxy->err.text);
}

/* The rules judge a request before middleware sees it, and again as middleware leaves it. */
static bool pass_middleware(struct inquiry *inquiry, struct http_head *head,
                            struct request_verdict *verdict)
{
    struct route *route = inquiry->route;
    struct inspection *inspection = &inquiry->request->inspection;
    if (inspection->filtered)
        return check_middleware(inquiry);
    if (!inspection->middleware.route && !middleware_covers(route))
        return true;
    AUTO_BUF struct buf space = {0};
    struct target shown = shown_target(inquiry, &space);
    inspection_hold(inspection, route->proxy, head);
    if (!inquiry_follow(inquiry, inspection_filter(inspection, route, &shown)) ||
        !check_middleware(inquiry))
        return false;
    *head = *inspection->head;
    inquiry->method = head->method;
    inquiry->content = NULL;
    inquiry_note_overrides(inquiry, head);
    return !route_inspects(route) || pass_gate_two(inquiry, head, verdict);
}

/* An upgrade is only an offer. Java and curl make one to h2c on every plain request. */
static void decline_needless_upgrade(struct http_head *head)
{
    if (head->upgrade.len > 0 &&
        (head->framing != HTTP_BODY_NONE || http_list_has(head->upgrade, STR("h2c"))))
        head->upgrade = STR("");
}

/* Apart from its keys, an admitted request's head is changed only here. */
static bool edit_head(struct inquiry *inquiry, struct http_head *head)
{
    struct route *route = inquiry->route;
    struct proxy *proxy = route->proxy;
    struct target target = inquiry->target;
    if (inquiry->redacted && !target_parse(head->target, &proxy->sent_space, &target, &proxy->err))
        return inquiry_refuse(inquiry, REFUSAL_TARGET, proxy->err.text);
    struct request *request = inquiry->request;
    struct buf *text = &request->text;
    text->len = 0;
    buf_add(text, head->method);
    /* To some servers /a//b and /a;b name things of their own, so only a judged path is reduced. */
    bool judged =
        route_inspects(route) || keyring_covers(proxy->keyring, &route->host, route->port);
    buf_add(text, judged ? target.forward : target.sent);
    buf_add(text, target.query);
    request->method_length = head->method.len;
    request->target_length = text->len - head->method.len;
    if (head->authority.len == 0) {
        size_t start = text->len;
        route_authority(route, text);
        head->authority = str_skip(buf_str(text), start);
    }
    head->target = str_head(str_skip(buf_str(text), head->method.len), request->target_length);

    head->legacy = false;
    /* A server that ignores the body of a GET would read it as a request that nobody judged. */
    head->close = head->framing != HTTP_BODY_NONE && !http_expects_body(head->method);
    return true;
}

/* Whoever is only trying the policy out must not delete anything by it. */
static bool is_withheld(const struct inquiry *inquiry, const struct http_head *head)
{
    struct witness *witness = inquiry->route->origin->witness;
    if (!witness || !witness->withholds ||
        (str_choice("GET|HEAD|OPTIONS", head->method) >= 0 && !inquiry->request->overridden.count))
        return false;
    struct request *request = inquiry->request;
    refusal_free(&request->own_refusal);
    request->own_refusal.status = 202;
    witness->withheld = true;
    request->refusal = &request->own_refusal;
    return true;
}

enum outcome request_admit(struct request *request, struct route *route, struct http_head *head)
{
    struct inquiry inquiry = {
        .request = request,
        .route = route,
        .method = head->method,
        .aimed = route->tunnel,
    };
    request->refusal = &route->refusal;
    if (route->stage == ROUTE_REFUSED)
        return OUTCOME_REFUSED;
    if (!read_target(&inquiry, head->target) || (!route->tunnel && !aim_at_url(&inquiry)))
        return OUTCOME_REFUSED;
    enum outcome outcome = route_advance(route);
    if (outcome != OUTCOME_READY || route->local)
        return outcome;

    decline_needless_upgrade(head);
    inquiry_note_overrides(&inquiry, head);
    request->socket =
        (struct socket_terms){.offered = str_eq_nocase(head->upgrade, STR("websocket")) &&
                                         str_eq(head->method, STR("GET"))};
    struct request_verdict verdict = {0};
    bool admitted = check_authorities(&inquiry, head) &&
                    (!route_inspects(route) || pass_gate_two(&inquiry, head, &verdict)) &&
                    pass_middleware(&inquiry, head, &verdict) && edit_head(&inquiry, head) &&
                    (swap_head(&request->swap, route, &inquiry.target, verdict.selected, head) ||
                     inquiry_refuse(&inquiry, request->swap.refusal, route->proxy->err.text)) &&
                    (!route_inspects(route) || inquiry_pronounce(&inquiry, &verdict));
    if (admitted && request->socket.offered)
        inquiry_prepare_socket(&inquiry, &verdict, head);
    if (admitted)
        return is_withheld(&inquiry, head) ? OUTCOME_REFUSED : OUTCOME_READY;
    return route->waiting || inquiry.waits ? OUTCOME_WAIT : OUTCOME_REFUSED;
}

static bool recall(struct request *request, struct route *route, struct inquiry *inquiry)
{
    struct str text = buf_str(&request->text);
    *inquiry = (struct inquiry){
        .request = request,
        .route = route,
        .method = str_head(text, request->method_length),
        .aimed = true,
    };
    return read_target(inquiry,
                       str_head(str_skip(text, request->method_length), request->target_length));
}

void request_refuse_keys(struct request *request, struct route *route)
{
    request_refuse_admitted(request, route, request->swap.refusal, route->proxy->err.text);
}

static bool check_readings(struct inquiry *inquiry)
{
    if (!inquiry_check_overrides(inquiry))
        return false;
    struct inquiry plain = *inquiry;
    struct request_verdict verdict = inquiry_judge_methods(&plain);
    return inquiry_check_spelling(&plain, &verdict);
}

bool request_still_passes(struct request *request, struct route *route, bool sent)
{
    request->refusal = &route->refusal;
    if (route_advance(route) == OUTCOME_REFUSED)
        return false;
    if (!swap_follow_keyring(&request->swap)) {
        request_refuse_keys(request, route);
        return false;
    }
    struct inquiry inquiry;
    if (!recall(request, route, &inquiry) || (route_inspects(route) && !check_readings(&inquiry)) ||
        (!sent && !check_middleware(&inquiry)))
        return false;
    struct request_verdict verdict = request->inspection.read_as ? inquiry_judge_contents(&inquiry)
                                                                 : inquiry_judge_methods(&inquiry);
    if (request->socket.offered) {
        if (route_inspects(route) && !inquiry_pass_upgrade(&inquiry, NULL, &verdict))
            return false;
        inquiry_settle_socket(&inquiry, &verdict);
    }
    if (verdict.pass && verdict.limits_refs && request->inspection.read_as != PROTOCOL_REST)
        return inquiry_refuse(&inquiry, REFUSAL_PROTOCOL,
                              "the endpoint now limits refs, which this push is past; push again");
    return verdict.pass || inquiry_pronounce(&inquiry, &verdict);
}

bool request_pass_message(struct request *request, struct route *route,
                          const struct request_content *content, bool news)
{
    struct inquiry inquiry;
    if (!recall(request, route, &inquiry))
        return false;
    struct request_verdict verdict = inquiry_ask_gate(&inquiry);
    if (verdict_needs_websocket(&verdict)) {
        inquiry.content = content;
        verdict = inquiry_ask_gate(&inquiry);
    }
    inquiry.method = STR(WEBSOCKET_TEXT);
    return (verdict.pass && !(news && route_inspects(route))) ||
           inquiry_pronounce(&inquiry, &verdict);
}

void request_refuse_admitted(struct request *request, struct route *route, enum refusal_kind kind,
                             const char *reason)
{
    struct err why;
    err_set(&why, "%s", reason);
    struct inquiry inquiry;
    if (recall(request, route, &inquiry))
        inquiry_refuse(&inquiry, kind, why.text);
    route->proxy->err = why;
}

size_t request_show_target(struct request *request, struct route *route, struct buf *out)
{
    AUTO_BUF struct buf space = {0};
    struct inquiry inquiry;
    out->len = 0;
    if (!recall(request, route, &inquiry))
        return 0;
    struct target shown = shown_target(&inquiry, &space);
    buf_add(out, shown.path);
    buf_add(out, shown.query);
    return shown.path.len;
}

void request_free(struct request *request)
{
    buf_free(&request->text);
    swap_free(&request->swap);
    inspection_end(&request->inspection);
    refusal_free(&request->own_refusal);
}
