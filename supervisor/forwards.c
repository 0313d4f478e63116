#include "supervisor/forwards.h"

#include "base/file.h"
#include "base/msg_access.h"

/* A forwarder that stops reading gets no more sockets, so they cannot pile up here. */
enum { MAX_UNREAD = 16 << 10 };

struct forwarder {
    struct list_link link;
    struct forwards *forwards;
    struct channel *channel;
    uint32_t id;
};

static void drop(void *owner)
{
    struct forwarder *forwarder = owner;
    list_remove(&forwarder->forwards->clients, &forwarder->link);
    channel_free(forwarder->channel);
    free(forwarder);
}

static bool on_message(void *owner, uint16_t type, struct wire *w)
{
    struct forwarder *forwarder = owner;
    struct channel *warden = forwarder->forwards->warden;
    struct msg_dial dial = {0};
    if (type != MSG_ACCESS_DIAL || !wire_decode(w, msg_dial_layout, &dial))
        return false;
    fd_close(&dial.socket);
    dial.client = forwarder->id;
    channel_send(warden ? warden : forwarder->channel, type, msg_dial_layout, &dial);
    return true;
}

void forwards_adopt(struct forwards *forwards, struct channel *client)
{
    static const struct channel_handler handler = {on_message, drop};
    struct forwarder *forwarder = NEW(struct forwarder);
    *forwarder =
        (struct forwarder){.forwards = forwards, .channel = client, .id = ++forwards->last_id};
    list_append(&forwards->clients, &forwarder->link);
    channel_hand_over(client, &handler, forwarder);
}

bool forwards_answer(struct forwards *forwards, struct wire *w)
{
    struct msg_dial dial = {0};
    if (!wire_decode(w, msg_dial_layout, &dial))
        return false;
    LIST_EACH(forwarder, &forwards->clients, struct forwarder, link) {
        if (forwarder->id != dial.client)
            continue;
        if (channel_queued(forwarder->channel) > MAX_UNREAD)
            fd_close(&dial.socket);
        channel_send(forwarder->channel, MSG_ACCESS_DIAL, msg_dial_layout, &dial);
    }
    fd_close(&dial.socket);
    return true;
}
