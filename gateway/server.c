#include "gateway/server.h"

#include "base/unix_socket.h"
#include "gateway/connection.h"

#include <sys/socket.h>

enum { DRAIN_MS = 2000, DRAIN_STEP_MS = 20 };

static void on_arrival(struct acceptor *acceptor, int fd)
{
    connection_open(CONTAINER_OF(acceptor, struct server, acceptor), fd);
}

bool server_start(struct server *server, struct gateway *gateway, int listener, struct err *err)
{
    *server = (struct server){
        .gateway = gateway,
        .acceptor = {.arrived = on_arrival, .loop = &gateway->loop, .listener = listener}};
    return acceptor_start(&server->acceptor) ||
           fail_errno(err, "cannot watch the gateway's socket");
}

void server_stop_listening(struct server *server)
{
    server->closed = true;
    acceptor_stop(&server->acceptor);
}

void server_drain(struct server *server)
{
    struct loop *loop = &server->gateway->loop;
    (void)shutdown(server->acceptor.listener, SHUT_RD);
    for (int fd; (fd = unix_accept(server->acceptor.listener)) >= 0;)
        connection_open(server, fd);
    for (struct list_link *link = server->connections.first; link; link = link->next)
        connection_interrupt(link);

    /* A request that stays unread resets its connection, which tells the client to retry. */
    loop_step(loop, 0);
    for (uint64_t deadline = loop->now + DRAIN_MS; streams_unsent() > 0 && loop->now < deadline;)
        loop_step(loop, DRAIN_STEP_MS);
}
