/* One connection from the workload, as a state machine. Whatever happens to it or to its upstream
 * runs client_wake, which takes steps until one has to wait. Private to this folder.
 *
 *   explicit -> REQUEST --CONNECT--> ADMITTING <- captured
 *                ^  | ^                  |  \
 *                |  | '---HTTP------ SNIFFING \ raw      (SNIFFING repeats once inside TLS)
 *                |  v                    |     |
 *                | CONNECTING          other   |
 *                |  v                    v     v
 *               FORWARDING -----101----> JOINING -> RELAYING
 *
 * A request whose body is judged, or goes to middleware, passes through INSPECTING first.
 * A request that is to be rewritten or signed passes through HOLDING before CONNECTING. One
 * for policy.local goes to LOCAL. A denied call waits for its verdict in ADMITTING or REQUEST.
 *
 * An HTTP/2 connection goes from SNIFFING to MULTIPLEXING. Each of its streams is a client of its
 * own, a lane, which starts at REQUEST and reads HTTP/1.1 like any other.
 */
#pragma once

#include "net/relay.h"
#include "proxy/flow.h"
#include "proxy/request.h"
#include "proxy/upstream.h"

enum client_state {
    CLIENT_ADMITTING,    /* opening a tunnel's route */
    CLIENT_SNIFFING,     /* finding out what the tunnel carries */
    CLIENT_JOINING,      /* waiting for the upstream to relay to */
    CLIENT_RELAYING,     /* bytes pass unread */
    CLIENT_REQUEST,      /* waiting for a request, or for its route */
    CLIENT_INSPECTING,   /* its head is held, and waits for its body, middleware or a verdict */
    CLIENT_DRAINING,     /* it is refused, and is answered once all of its body has come */
    CLIENT_HOLDING,      /* the request is allowed, and waits for its body or a script */
    CLIENT_CONNECTING,   /* the request is allowed, and needs an upstream */
    CLIENT_FORWARDING,   /* request and response are under way */
    CLIENT_LOCAL,        /* the request is for policy.local, and its answer is the last */
    CLIENT_MULTIPLEXING, /* its streams are served by lanes */
    CLIENT_PARKED,       /* a lane that waits for another stream */
    CLIENT_SOCKS,        /* negotiating, in place of CONNECT */
    CLIENT_WEBSOCKET,    /* after a 101, in place of JOINING if frames are read */
    CLIENT_GONE,
};

/* One HTTP/1 request and its response. */
struct exchange {
    struct flow upload, download;
    bool to_head, legacy, upgrading, personal;
    bool is_grpc;
    bool replayable; /* it may be sent twice, and has no body */
    bool retried;
    bool needs_http2;     /* the server has turned down HTTP/1.1 */
    uint8_t streams_lost; /* to HTTP/2 servers that did not answer */
    bool heard;           /* upstream has sent something */
    bool responding;      /* the client has the final head */
    bool switched;        /* or a 101 */
    bool half_closed;     /* the client will send no more, and upstream has been told */
    bool last_for_client, last_for_upstream;
    size_t awaited; /* the bytes of a small response, which is scrubbed whole */
};

struct client {
    struct proxy *proxy;
    struct list_link link;
    enum client_state state;
    struct origin *origin;
    struct route route;

    struct stream *stream;     /* NULL while relaying */
    struct upstream *upstream; /* kept between requests; may be NULL */
    struct relay *relay;
    struct websocket *websocket;
    size_t seen; /* of the head or greeting that is being read, from either side */
    struct timer timer, stall;
    bool overdue;     /* `timer` has fired */
    bool owes_answer; /* to CONNECT */
    enum { SOCKS_UNUSED, SOCKS_AT_GREETING, SOCKS_AT_PASSWORD, SOCKS_AT_REQUEST } socks;
    bool served; /* it has had a response */

    struct request request;
    struct buf upstream_head; /* kept in case the request has to be sent again */
    struct exchange exchange;
    struct local_call local;

    struct multiplex *multiplex; /* from MULTIPLEXING on */
    bool is_lane;
    struct {
        struct multiplex *of; /* NULL once the connection has ended */
        struct list_link link;
        bool parked;
    } lane;
};

/* Takes over the stream and the origin. Nothing happens until client_wake. */
struct client *client_new(struct proxy *proxy, struct stream *stream, struct origin *origin);

/* The same, for a stream of `client`, with its caller and its route. */
struct client *client_branch(struct client *client, struct stream *stream);

/* Refuses the route if `connections` is more than a sandbox may have. Those that we have closed
 * count too while they hold output, or a workload that reads nothing could pile them up. */
bool client_has_room(struct route *route, size_t connections);

/* Frees the client if it is gone by the end. */
void client_wake(void *owner);

/* The policy has changed. Ends with client_wake. */
void client_reconsider(struct client *client);

/* Has it yet to finish sending? */
bool client_is_delivering(const struct client *client);

/* Has a client whose input nobody is reading closed its side? If not, it is woken when it does. */
bool client_has_left(struct client *client);

/* The rest are steps or serve them. A step returns true if another can follow at once. */

bool client_enter(struct client *client, enum client_state state);
/* Starts the timer; client_enter stops it. */
void client_limit(struct client *client, unsigned delay_ms);
/* Ends the connection in order, or so that the client sees an error. An upstream is pooled if it is
 * idle, and sees an error if the request is unfinished. */
bool client_close(struct client *client);
bool client_abort(struct client *client);
/* Gives the upstream, if there is one, to upstream_release, _close or _abort. */
void client_drop_upstream(struct client *client, void (*how)(struct upstream *upstream));
/* Answers in HTTP/1, drops the upstream and closes. */
bool client_refuse(struct client *client, const struct refusal *refusal);

/* local.c */
bool local_begin(struct client *client, const struct http_head *head);
bool local_serve(struct client *client);
void local_free(struct client *client);

/* multiplex.c */
bool multiplex_begin(struct client *client);
bool multiplex_watch(struct client *client);
/* For a client of any kind. */
void multiplex_free(struct client *client);
/* Is another lane dialling what may be a connection for both? If so, this one is woken later. */
bool lane_must_follow(struct client *lane);
/* Call it when a lane has taken its steps. */
void lane_settle(struct client *lane);
bool lane_park(struct client *lane);

/* websocket.c */
bool websocket_begin(struct client *client, bool deflate);
bool websocket_carry(struct client *client);
void websocket_reconsider(struct client *client);
bool websocket_is_delivering(const struct client *client);
void websocket_free(struct client *client);

/* socks.c */
bool socks_begin(struct client *client);
bool socks_negotiate(struct client *client);
/* NULL says that the tunnel is open. */
void socks_answer(struct client *client, const struct refusal *refusal);

/* tunnel.c */
/* For a client that has asked for a tunnel, and waits for the answer. */
bool tunnel_open(struct client *client, const struct host *host, uint16_t port);
bool tunnel_admit(struct client *client);
bool tunnel_sniff(struct client *client);
bool tunnel_join(struct client *client);
bool tunnel_watch_relay(struct client *client);
/* For bytes that are not HTTP, on a route that inspects and on one that does not. */
void tunnel_refuse_other_protocol(struct route *route);
MUST_USE enum outcome tunnel_may_relay(struct route *route);

/* exchange.c */
bool exchange_read_request(struct client *client);
bool exchange_connect(struct client *client);
/* Refuses the request, or aborts if its response has begun. */
bool exchange_refuse(struct client *client, const struct refusal *refusal);

/* The same, for the reason that the swap has given. */
bool exchange_refuse_keys(struct client *client);
/* request_admit, for this client. Once that is OUTCOME_READY, proceed. */
MUST_USE enum outcome exchange_admit(struct client *client, struct http_head *head);
bool exchange_proceed(struct client *client, struct http_head *head);
/* The head is final: has it sent upstream. */
bool exchange_send(struct client *client, const struct http_head *head);

/* inspect.c */
bool exchange_begin_inspection(struct client *client);
bool exchange_inspect(struct client *client);
bool exchange_drain(struct client *client);

/* hold.c */
/* The proxy is about to read the body itself, so it answers `Expect`. */
void exchange_invite_body(struct client *client, struct http_head *head);
/* Ends a request whose body broke off or is malformed. */
bool exchange_lose_body(struct client *client, enum flow_status status);
bool exchange_begin_hold(struct client *client, struct http_head *head);
bool exchange_hold(struct client *client);

/* forward.c */
bool exchange_forward(struct client *client);
