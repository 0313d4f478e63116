/* A request that cannot be admitted until its body has been read, or middleware has seen it. */
#include "proxy/client.h"

enum { DISCARDED_AT_ONCE = 64 << 10 };

bool exchange_begin_inspection(struct client *client)
{
    client->exchange.upload = flow_of(client->request.inspection.head, false);
    return client_enter(client, CLIENT_INSPECTING);
}

/* git reads no answer until it has sent all of its pack. */
bool exchange_drain(struct client *client)
{
    struct flow *upload = &client->exchange.upload;
    AUTO_BUF struct buf discarded = {0};
    enum flow_status status = FLOW_DONE;
    for (; status == FLOW_DONE && !upload->done; discarded.len = 0)
        status = flow_copy(upload, client->proxy, client->stream, &discarded, DISCARDED_AT_ONCE);
    return status != FLOW_WAIT && client_refuse(client, client->request.refusal);
}

static bool take_body(struct client *client)
{
    struct inspection *inspection = &client->request.inspection;
    struct flow *upload = &client->exchange.upload;
    exchange_invite_body(client, inspection->head);
    enum flow_status status =
        flow_copy(upload, client->proxy, client->stream, &inspection->raw, inspection->wanted);
    if (status != FLOW_DONE && status != FLOW_WAIT)
        return exchange_lose_body(client, status);
    if (inspection_took(inspection, upload->done))
        return status == FLOW_DONE;
    route_refuse(&client->route, inspection->refusal, client->proxy->err.text);
    return client_refuse(client, &client->route.refusal);
}

bool exchange_inspect(struct client *client)
{
    struct inspection *inspection = &client->request.inspection;
    if (inspection->wanted)
        return take_body(client);
    struct http_head *head = &client->proxy->head;
    *head = *inspection->head;
    enum outcome outcome = exchange_admit(client, head);
    if (outcome == OUTCOME_READY)
        return exchange_proceed(client, head);
    if (outcome == OUTCOME_WAIT)
        return inspection->wanted > 0;
    if (!client->request.refusal->is_git_report)
        return client_refuse(client, client->request.refusal);
    inspection_end(inspection);
    return client_enter(client, CLIENT_DRAINING);
}
