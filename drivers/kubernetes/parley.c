#include "drivers/kubernetes/parley.h"

#include <fcntl.h>

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct parley *parley = owner;
    if (parley->has_heard)
        return false;
    buf_add(&parley->bytes, w->in);
    parley->heard.in = buf_str(&parley->bytes);
    parley->type = type;
    parley->has_heard = true;
    return true;
}

static void on_lost(void *owner)
{
    ((struct parley *)owner)->lost = true;
}

bool parley_open(struct parley *parley, int socket, struct err *err)
{
    static const struct channel_handler handler = {on_message, on_lost};
    parley->channel =
        channel_open(parley->loop, fcntl(socket, F_DUPFD_CLOEXEC, 0), &handler, parley, err);
    return parley->channel != NULL;
}

static bool goes_on(const struct parley *parley)
{
    return !parley->lost && !*parley->give_up;
}

void parley_say(struct parley *parley, uint16_t type, wire_layout *layout, const void *message)
{
    channel_send(parley->channel, type, layout, message);
    while (channel_queued(parley->channel) && goes_on(parley))
        loop_step(parley->loop, -1);
}

bool parley_hear(struct parley *parley)
{
    while (!parley->has_heard && goes_on(parley))
        loop_step(parley->loop, -1);
    return parley->has_heard;
}

void parley_close(struct parley *parley)
{
    channel_free(parley->channel);
    parley->channel = NULL;
}

void parley_free(struct parley *parley)
{
    parley_close(parley);
    buf_free(&parley->bytes);
    arena_free(&parley->heard.arena);
}
