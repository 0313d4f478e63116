#include "proxy/flow.h"

#include "proxy/strip.h"

struct flow flow_of(const struct http_head *head, bool chunked)
{
    return (struct flow){
        .body = http1_body_of(head),
        .chunked = chunked,
        .done = head->framing == HTTP_BODY_NONE,
    };
}

/* A flow, for as long as one call moves it. */
struct pump {
    struct scrub_sink sink;
    struct flow *flow;
    struct proxy *proxy;
    struct stream *from, *to;
    struct swap *into; /* in place of `to` */
    struct buf *copy;  /* likewise */
    size_t copy_max;
};

void flow_write(const struct flow *flow, struct stream *to, struct str payload)
{
    char space[HTTP1_CHUNK_PREFIX_SIZE];
    if (!payload.len)
        return;
    if (flow->chunked)
        stream_write(to, http1_chunk_prefix(payload.len, space));
    stream_write(to, payload);
    if (flow->chunked)
        stream_write(to, HTTP1_CHUNK_SUFFIX);
}

static void write_payload(struct scrub_sink *sink, struct str payload)
{
    const struct pump *pump = CONTAINER_OF(sink, struct pump, sink);
    flow_write(pump->flow, pump->to, payload);
}

/* Every byte of every body, in either direction, passes here. */
static void pass_payload(struct pump *pump, struct str payload)
{
    if (pump->into)
        swap_add_body(pump->into, payload);
    else if (pump->copy)
        buf_add(pump->copy, payload);
    else if (pump->flow->scrub)
        scrub_write(pump->flow->scrub, payload, &pump->sink);
    else
        write_payload(&pump->sink, payload);
}

static bool has_backlog(const struct flow *flow)
{
    return flow->scrub && scrub_has_more(flow->scrub);
}

/* The trailers are in proxy->head. */
static enum flow_status finish(struct pump *pump)
{
    struct flow *flow = pump->flow;
    struct proxy *proxy = pump->proxy;
    if (flow->scrub) {
        if (!scrub_finish(flow->scrub, &pump->sink, &proxy->err))
            return FLOW_INVALID;
        scrub_fields(flow->scrub, &proxy->head.fields);
        if (flow->scrub->found)
            stream_wipe_input(pump->from);
    }
    flow->done = true;
    if (flow->chunked && pump->to) {
        strip_fields(proxy->gates, &proxy->head.fields);
        proxy->text.len = 0;
        http1_write_last_chunk(&proxy->text, &proxy->head.fields);
        stream_write(pump->to, buf_str(&proxy->text));
    }
    return FLOW_DONE;
}

static enum flow_status finish_without_trailers(struct pump *pump)
{
    pump->proxy->head.fields.count = 0;
    return finish(pump);
}

static enum flow_status input_stopped(struct pump *pump, enum stream_status status)
{
    if (status == STREAM_AGAIN)
        return FLOW_WAIT;
    if (status == STREAM_FAILED)
        return FLOW_LOST;
    if (pump->flow->body.at != HTTP1_AT_UNTIL_CLOSE)
        return FLOW_ENDED;
    enum flow_status finished = finish_without_trailers(pump);
    /* With no close_notify this may be a careless server or a lost one. The client decides. */
    if (finished == FLOW_DONE && status == STREAM_CUT)
        stream_cut(pump->to);
    return finished;
}

/* HTTP1_DATA means that it stopped for the backlog. */
static enum http1_status take_input(struct pump *pump, struct str input)
{
    struct flow *flow = pump->flow;
    struct proxy *proxy = pump->proxy;
    struct str rest = input, payload;
    enum http1_status status = HTTP1_DATA;
    while (!has_backlog(flow) &&
           (status = http1_read_body(&flow->body, &rest, &payload, &proxy->head.fields,
                                     &proxy->err)) == HTTP1_DATA)
        pass_payload(pump, payload);
    if (flow->scrub && flow->scrub->found)
        stream_wipe_input(pump->from);
    stream_consume(pump->from, input.len - rest.len);
    flow->seen = status == HTTP1_DATA ? 0 : rest.len;
    return status;
}

static enum flow_status run(struct pump *pump)
{
    struct flow *flow = pump->flow;
    while (!flow->done) {
        if (pump->to && stream_congested(pump->to))
            return FLOW_WAIT;
        if (pump->copy && pump->copy->len > pump->copy_max)
            break;
        if (has_backlog(flow)) {
            if (!scrub_resume(flow->scrub, &pump->sink, &pump->proxy->err))
                return FLOW_INVALID;
            continue;
        }
        if (flow->body.at == HTTP1_AT_END)
            return finish_without_trailers(pump);
        struct str input;
        enum stream_status read = stream_read_more(pump->from, flow->seen, &input);
        if (read != STREAM_OK)
            return input_stopped(pump, read);
        enum http1_status status = take_input(pump, input);
        if (status == HTTP1_DONE)
            return finish(pump);
        if (status != HTTP1_PARTIAL && status != HTTP1_DATA)
            return FLOW_INVALID;
    }
    return FLOW_DONE;
}

enum flow_status flow_pump(struct flow *flow, struct proxy *proxy, struct stream *from,
                           struct stream *to)
{
    return run(&(struct pump){{write_payload}, flow, proxy, from, .to = to});
}

enum flow_status flow_collect(struct flow *flow, struct proxy *proxy, struct stream *from,
                              struct swap *into)
{
    return run(&(struct pump){.flow = flow, .proxy = proxy, .from = from, .into = into});
}

enum flow_status flow_copy(struct flow *flow, struct proxy *proxy, struct stream *from,
                           struct buf *into, size_t max)
{
    return run(
        &(struct pump){.flow = flow, .proxy = proxy, .from = from, .copy = into, .copy_max = max});
}
