/* HTTP/1.1 on the gateway's socket: one request at a time on each connection. */
#pragma once

#include "base/acceptor.h"
#include "gateway/gateway.h"

enum { SERVER_LARGEST_BODY = 16 << 20 };

struct server {
    const char *failure; /* if set, the answer to every request; the rest is private */
    struct gateway *gateway;
    struct acceptor acceptor;
    struct list connections;
    bool closed;
};

/* The listener stays the caller's. */
MUST_USE bool server_start(struct server *server, struct gateway *gateway, int listener,
                           struct err *err);
/* From now on no request is carried out; those that still come are told to retry. */
void server_stop_listening(struct server *server);
/* Ends the requests that wait, and runs the loop briefly to deliver the last answers. */
void server_drain(struct server *server);
