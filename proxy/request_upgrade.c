/* Judges a request for an upgrade, and settles how the WebSocket that follows is read. */
#include "proxy/inquiry.h"

#include "net/websocket.h"

bool verdict_needs_websocket(const struct request_verdict *verdict)
{
    return verdict->reason == REQUEST_UNSUPPORTED &&
           verdict->selected->protocol == PROTOCOL_WEBSOCKET;
}

/* REST rules say nothing of messages, so the caller must be free to write to that path anyway. */
static bool may_post(const struct inquiry *inquiry)
{
    struct inquiry post = *inquiry;
    post.method = STR("POST");
    struct request_verdict verdict = inquiry_ask_gate(&post);
    return verdict.pass && !verdict_needs_contents(&verdict) && !verdict.sidesteps &&
           !verdict.sidesteps_socket;
}

bool inquiry_pass_upgrade(struct inquiry *inquiry, const struct http_head *head,
                          struct request_verdict *verdict)
{
    static const struct request_content upgrade = {.carrier = CARRIER_UPGRADE};
    bool websocket = inquiry->request->socket.offered;
    if (websocket && verdict_needs_websocket(verdict)) {
        inquiry->content = &upgrade;
        *verdict = inquiry_judge_methods(inquiry);
        return verdict->pass || inquiry_pronounce(inquiry, verdict);
    }
    if (!verdict->pass && !verdict_needs_contents(verdict))
        return inquiry_pronounce(inquiry, verdict);
    if (websocket && !verdict_needs_contents(verdict) && may_post(inquiry))
        return true;
    struct err *why = &inquiry->route->proxy->err;
    if (websocket)
        err_set(why, "an upgrade to 'websocket' needs an endpoint with 'protocol: websocket', or "
                     "REST rules that allow POST on its path too");
    else
        err_set(why,
                "an upgrade to '%.*s' cannot be inspected; "
                "list this endpoint without protocol, access and rules",
                STR_ARG(str_head(head ? head->upgrade : STR(""), 64)));
    return inquiry_refuse(inquiry, REFUSAL_PROTOCOL, why->text);
}

void inquiry_settle_socket(const struct inquiry *inquiry, const struct request_verdict *verdict)
{
    const struct route *route = inquiry->route;
    const struct policy_endpoint *e =
        verdict->selected ? verdict->selected : route->verdict.endpoint;
    struct socket_terms *terms = &inquiry->request->socket;
    terms->graphql = verdict->limits_operations;
    terms->rewrites_keys = e->websocket_credential_rewrite;
    terms->uninspected_credentials = e->allow_uninspected_credentials;
    terms->read =
        route_inspects(route) || terms->rewrites_keys || middleware_covers(route) ||
        (scrub_is_needed(&inquiry->request->swap.scrub) && !terms->uninspected_credentials);
}

void inquiry_prepare_socket(const struct inquiry *inquiry, const struct request_verdict *verdict,
                            struct http_head *head)
{
    inquiry_settle_socket(inquiry, verdict);
    if (inquiry->request->socket.read && ws_extensions_of(&head->fields) == WS_UNKNOWN)
        http_remove(&head->fields, WS_EXTENSIONS_FIELD);
}
