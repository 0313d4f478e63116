#include "base/acceptor.h"

#include "base/unix_socket.h"

#include <errno.h>

enum { PAUSE_MS = 100 };

static void on_arrival(struct watch *watch, uint32_t events)
{
    (void)events;
    struct acceptor *acceptor = CONTAINER_OF(watch, struct acceptor, arrivals);
    int fd = unix_accept(acceptor->listener);
    if (fd >= 0) {
        acceptor->arrived(acceptor, fd);
    } else if (errno != EAGAIN) {
        loop_unwatch(acceptor->loop, watch);
        timer_start(acceptor->loop, &acceptor->pause, PAUSE_MS);
    }
}

static void on_pause_over(struct timer *timer)
{
    struct acceptor *acceptor = CONTAINER_OF(timer, struct acceptor, pause);
    if (!acceptor_start(acceptor))
        timer_start(acceptor->loop, timer, PAUSE_MS);
}

bool acceptor_start(struct acceptor *acceptor)
{
    acceptor->arrivals.ready = on_arrival;
    acceptor->pause.fire = on_pause_over;
    return loop_watch(acceptor->loop, &acceptor->arrivals, acceptor->listener, EPOLLIN);
}

void acceptor_stop(struct acceptor *acceptor)
{
    loop_unwatch(acceptor->loop, &acceptor->arrivals);
    timer_stop(acceptor->loop, &acceptor->pause);
}
