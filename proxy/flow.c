#include "proxy/flow.h"

struct flow flow_of(const struct http_head *head, bool chunked)
{
    return (struct flow){
        .body = http1_body_of(head),
        .chunked = chunked,
        .done = head->framing == HTTP_BODY_NONE,
    };
}

/* Every byte of every body, in either direction, passes here. */
static void pass_payload(const struct flow *flow, struct stream *to, struct str payload)
{
    char space[HTTP1_CHUNK_PREFIX_SIZE];
    if (flow->chunked)
        stream_write(to, http1_chunk_prefix(payload.len, space));
    stream_write(to, payload);
    if (flow->chunked)
        stream_write(to, HTTP1_CHUNK_SUFFIX);
}

static enum flow_status finish(struct flow *flow, struct proxy *proxy, struct stream *to)
{
    flow->done = true;
    if (flow->chunked) {
        proxy->text.len = 0;
        http1_write_last_chunk(&proxy->text, &proxy->head.fields);
        stream_write(to, buf_str(&proxy->text));
    }
    return FLOW_DONE;
}

static enum flow_status input_stopped(struct flow *flow, struct stream *to,
                                      enum stream_status status)
{
    if (status == STREAM_AGAIN)
        return FLOW_WAIT;
    if (status == STREAM_FAILED)
        return FLOW_LOST;
    if (flow->body.at != HTTP1_AT_UNTIL_CLOSE)
        return FLOW_ENDED;
    /* With no close_notify this may be a careless server or a lost one. The client decides. */
    if (status == STREAM_CUT)
        stream_cut(to);
    flow->done = true;
    return FLOW_DONE;
}

enum flow_status flow_pump(struct flow *flow, struct proxy *proxy, struct stream *from,
                           struct stream *to)
{
    while (!flow->done) {
        if (stream_congested(to))
            return FLOW_WAIT;
        struct str input, payload;
        enum stream_status read = stream_read_more(from, flow->seen, &input);
        if (read != STREAM_OK)
            return input_stopped(flow, to, read);

        struct str rest = input;
        enum http1_status status;
        while ((status = http1_read_body(&flow->body, &rest, &payload, &proxy->head.fields,
                                         &proxy->err)) == HTTP1_DATA)
            pass_payload(flow, to, payload);
        stream_consume(from, input.len - rest.len);
        flow->seen = rest.len;
        if (status == HTTP1_DONE)
            return finish(flow, proxy, to);
        if (status != HTTP1_PARTIAL)
            return FLOW_INVALID;
    }
    return FLOW_DONE;
}
