/* An HTTP/1 request whose head waits for its body, or for a script, before it can have its keys. */
#include "proxy/client.h"

void exchange_invite_body(struct client *client, struct http_head *head)
{
    if (!http_find(&head->fields, STR("expect")))
        return;
    http_remove(&head->fields, STR("expect"));
    if (!client->exchange.legacy)
        stream_write(client->stream, STR("HTTP/1.1 100 Continue\r\n\r\n"));
}

bool exchange_lose_body(struct client *client, enum flow_status status)
{
    if (status != FLOW_INVALID)
        return client_abort(client);
    route_refuse(&client->route, REFUSAL_MALFORMED, client->proxy->err.text);
    return client_refuse(client, &client->route.refusal);
}

bool exchange_begin_hold(struct client *client, struct http_head *head)
{
    struct swap *swap = &client->request.swap;
    if (swap->wants_body) {
        exchange_invite_body(client, head);
        swap_add_body(swap, buf_str(&client->request.inspection.raw));
        inspection_drop_body(&client->request.inspection);
    }
    swap_hold(swap, head);
    return client_enter(client, CLIENT_HOLDING);
}

static enum flow_status collect_body(struct client *client)
{
    struct swap *swap = &client->request.swap;
    if (!swap->wants_body)
        return FLOW_DONE;
    return flow_collect(&client->exchange.upload, client->proxy, client->stream, swap);
}

bool exchange_hold(struct client *client)
{
    struct swap *swap = &client->request.swap;
    enum outcome outcome = route_advance(&client->route);
    if (outcome != OUTCOME_READY)
        return outcome == OUTCOME_REFUSED && client_refuse(client, &client->route.refusal);
    enum flow_status status = collect_body(client);
    if (swap->refusal)
        return exchange_refuse_keys(client);
    if (status != FLOW_DONE)
        return status != FLOW_WAIT && exchange_lose_body(client, status);

    outcome = swap_finish(swap);
    if (outcome != OUTCOME_READY)
        return outcome == OUTCOME_REFUSED && exchange_refuse_keys(client);
    return exchange_send(client, swap->head);
}
