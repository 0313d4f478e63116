/* Passes one HTTP/1 body from stream to stream as it arrives, no faster than the receiver takes
 * it. The payload is decoded and framed afresh, and held only by flow_collect. */
#pragma once

#include "net/http1.h"
#include "proxy/swap.h"

struct flow {
    struct http1_body body;
    bool chunked; /* on the way out */
    bool done;
    size_t seen;
    struct scrub *scrub; /* what the payload goes through, if anything */
};

enum flow_status {
    FLOW_DONE,
    FLOW_WAIT,
    FLOW_ENDED,   /* the sender finished before the body did */
    FLOW_LOST,    /* the sender's stream broke */
    FLOW_INVALID, /* proxy->err says why */
};

/* For the body that follows `head`, as it was received. */
struct flow flow_of(const struct http_head *head, bool chunked);

/* Passes on a piece that was taken from the flow earlier. */
void flow_write(const struct flow *flow, struct stream *to, struct str payload);

/* Uses proxy->head and proxy->text. */
MUST_USE enum flow_status flow_pump(struct flow *flow, struct proxy *proxy, struct stream *from,
                                    struct stream *to);

/* The same, into the body that a swap holds. Trailers are dropped. */
MUST_USE enum flow_status flow_collect(struct flow *flow, struct proxy *proxy, struct stream *from,
                                       struct swap *into);

/* The same, into a buffer. It is also done, with the rest unread, once that holds over `max`. */
MUST_USE enum flow_status flow_copy(struct flow *flow, struct proxy *proxy, struct stream *from,
                                    struct buf *into, size_t max);
