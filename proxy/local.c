/* An HTTP/1 request to policy.local, which the advisor answers. Nothing of it goes upstream. */
#include "proxy/client.h"

enum { SMALL_ANSWER = 16 << 10 };

bool local_begin(struct client *client, const struct http_head *head)
{
    struct proxy *proxy = client->proxy;
    struct local_call *call = &client->local;
    struct target target;
    if (!target_parse(head->target, &proxy->target_space, &target, &proxy->err))
        return client_abort(client);
    call->waker = client->route.waker;
    call->secure = client->route.secure;
    buf_add(&call->method, head->method);
    buf_add(&call->path, target.path);
    buf_add(&call->parameters, target.parameters);
    call->too_large = head->framing == HTTP_BODY_SIZED && head->length > PROPOSAL_BYTES_MAX;
    if (!call->too_large && !head->legacy && http_find(&head->fields, STR("expect")))
        stream_write(client->stream, STR("HTTP/1.1 100 Continue\r\n\r\n"));
    client_enter(client, CLIENT_LOCAL);
    client_limit(client, PROXY_HANDSHAKE_MS);
    return true;
}

static enum flow_status read_body(struct client *client)
{
    struct local_call *call = &client->local;
    if (call->too_large)
        return FLOW_DONE;
    enum flow_status status = flow_copy(&client->exchange.upload, client->proxy, client->stream,
                                        &call->body, PROPOSAL_BYTES_MAX);
    call->too_large = call->body.len > PROPOSAL_BYTES_MAX;
    return status == FLOW_WAIT && client->overdue ? FLOW_LOST : status;
}

static bool send_answer(struct client *client)
{
    struct local_call *call = &client->local;
    if (call->answer.len > SMALL_ANSWER && streams_unsent() > ADVISOR_UNSENT_MAX) {
        call->status = 503;
        call->answer.len = 0;
        buf_add(&call->answer, STR("{\"error\":\"too_many_requests\",\"detail\":\"too many answers "
                                   "are unread; read or close those connections\"}\n"));
    }
    return client_refuse(client, &(struct refusal){.status = call->status, .body = call->answer});
}

bool local_serve(struct client *client)
{
    struct proxy_advisor *advisor = client->proxy->advisor;
    struct local_call *call = &client->local;
    if (!call->status && !call->errand) {
        enum flow_status status = read_body(client);
        if (status == FLOW_INVALID) {
            route_refuse(&client->route, REFUSAL_MALFORMED, client->proxy->err.text);
            return client_refuse(client, &client->route.refusal);
        }
        if (status != FLOW_DONE)
            return status != FLOW_WAIT && client_abort(client);
        advisor->serve(advisor, call);
    }
    if (call->status)
        return send_answer(client);
    return call->patient && client_has_left(client) && client_close(client);
}

void local_free(struct client *client)
{
    struct local_call *call = &client->local;
    if (call->errand)
        client->proxy->advisor->drop(client->proxy->advisor, call);
    struct buf *owned[] = {&call->method, &call->path, &call->parameters, &call->body,
                           &call->answer};
    for (size_t i = 0; i < ARRAY_LEN(owned); i++)
        buf_free(owned[i]);
}
