#include "supervisor/control.h"

#include "base/file.h"
#include "base/unix_socket.h"

#include <errno.h>

enum { OUT_OF_DESCRIPTORS_MS = 100 };

/* A client that has not spoken yet. */
struct stranger {
    struct list_link link;
    struct control *control;
    struct channel *channel;
};

static void forget(struct stranger *stranger)
{
    list_remove(&stranger->control->strangers, &stranger->link);
    free(stranger);
}

static void drop(void *owner)
{
    struct stranger *stranger = owner;
    channel_free(stranger->channel);
    forget(stranger);
}

static bool on_first_message(void *owner, uint16_t type, struct wire *w)
{
    struct stranger *stranger = owner;
    LIST_EACH(taker, &stranger->control->takers, struct control_taker, link) {
        if (taker->type == type && taker->take(taker, stranger->channel, w)) {
            forget(stranger);
            return true;
        }
    }
    return false;
}

static void on_arrival(struct watch *watch, uint32_t events)
{
    (void)events;
    static const struct channel_handler handler = {on_first_message, drop};
    struct control *control = CONTAINER_OF(watch, struct control, arrivals);
    int fd = unix_accept(control->listener);
    if (fd < 0) {
        if (errno != EAGAIN) {
            loop_unwatch(control->loop, watch);
            timer_start(control->loop, &control->resume, OUT_OF_DESCRIPTORS_MS);
        }
        return;
    }
    struct err ignored; /* the client sees its socket close */
    struct stranger *stranger = NEW(struct stranger);
    stranger->control = control;
    list_append(&control->strangers, &stranger->link);
    stranger->channel = channel_open(control->loop, fd, &handler, stranger, &ignored);
    if (!stranger->channel)
        forget(stranger);
}

static bool watch_arrivals(struct control *control)
{
    return loop_watch(control->loop, &control->arrivals, control->listener, EPOLLIN);
}

static void resume(struct timer *timer)
{
    struct control *control = CONTAINER_OF(timer, struct control, resume);
    if (!watch_arrivals(control))
        timer_start(control->loop, timer, OUT_OF_DESCRIPTORS_MS);
}

void control_offer(struct control *control, struct control_taker *taker)
{
    list_append(&control->takers, &taker->link);
}

bool control_open(struct control *control, struct loop *loop, int listener, struct err *err)
{
    control->loop = loop;
    control->listener = listener;
    control->arrivals.ready = on_arrival;
    control->resume.fire = resume;
    return watch_arrivals(control) || fail_errno(err, "cannot listen on the control socket");
}

void control_close(struct control *control)
{
    if (!control->loop)
        return;
    loop_unwatch(control->loop, &control->arrivals);
    timer_stop(control->loop, &control->resume);
    fd_close(&control->listener);
    LIST_EACH(stranger, &control->strangers, struct stranger, link)
        drop(stranger);
}
