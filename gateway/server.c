#include "gateway/server.h"

#include "base/unix_socket.h"
#include "gateway/connection.h"

#include <errno.h>
#include <sys/socket.h>

enum { RESUME_MS = 100, DRAIN_MS = 2000, DRAIN_STEP_MS = 20 };

static void accept_all(struct server *server)
{
    for (int fd; (fd = unix_accept(server->listener)) >= 0;)
        connection_open(server, fd);
    if (errno == EAGAIN || server->closed)
        return;
    /* Out of descriptors: clients wait in the queue. */
    loop_unwatch(&server->gateway->loop, &server->arrivals);
    timer_start(&server->gateway->loop, &server->resume, RESUME_MS);
}

static void arrived(struct watch *watch, uint32_t events)
{
    (void)events;
    accept_all(CONTAINER_OF(watch, struct server, arrivals));
}

static void resume(struct timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, resume);
    if (!loop_watch(&server->gateway->loop, &server->arrivals, server->listener, EPOLLIN))
        timer_start(&server->gateway->loop, timer, RESUME_MS);
}

bool server_start(struct server *server, struct gateway *gateway, int listener, struct err *err)
{
    *server = (struct server){
        .gateway = gateway, .listener = listener, .arrivals.ready = arrived, .resume.fire = resume};
    return loop_watch(&gateway->loop, &server->arrivals, listener, EPOLLIN) ||
           fail_errno(err, "cannot watch the gateway's socket");
}

void server_stop_listening(struct server *server)
{
    server->closed = true;
    loop_unwatch(&server->gateway->loop, &server->arrivals);
    timer_stop(&server->gateway->loop, &server->resume);
}

void server_drain(struct server *server)
{
    struct loop *loop = &server->gateway->loop;
    (void)shutdown(server->listener, SHUT_RD);
    accept_all(server);
    for (struct list_link *link = server->connections.first; link; link = link->next)
        connection_interrupt(link);

    /* A request that stays unread resets its connection, which tells the client to retry. */
    loop_step(loop, 0);
    for (uint64_t deadline = loop->now + DRAIN_MS; stream_any_unsent() && loop->now < deadline;)
        loop_step(loop, DRAIN_STEP_MS);
}
