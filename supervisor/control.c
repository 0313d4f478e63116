#include "supervisor/control.h"

#include "base/file.h"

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

static void on_arrival(struct acceptor *acceptor, int fd)
{
    static const struct channel_handler handler = {on_first_message, drop};
    struct control *control = CONTAINER_OF(acceptor, struct control, acceptor);
    struct err ignored; /* the client sees its socket close */
    struct stranger *stranger = NEW(struct stranger);
    stranger->control = control;
    list_append(&control->strangers, &stranger->link);
    stranger->channel = channel_open(acceptor->loop, fd, &handler, stranger, &ignored);
    if (!stranger->channel)
        forget(stranger);
}

void control_offer(struct control *control, struct control_taker *taker)
{
    list_append(&control->takers, &taker->link);
}

bool control_open(struct control *control, struct loop *loop, int listener, struct err *err)
{
    control->acceptor =
        (struct acceptor){.arrived = on_arrival, .loop = loop, .listener = listener};
    return acceptor_start(&control->acceptor) ||
           fail_errno(err, "cannot listen on the control socket");
}

void control_close(struct control *control)
{
    if (!control->acceptor.loop)
        return;
    acceptor_stop(&control->acceptor);
    fd_close(&control->acceptor.listener);
    LIST_EACH(stranger, &control->strangers, struct stranger, link)
        drop(stranger);
}
