/* Serves the warden's network messages (base/msg_network.h): questions and connections go to the
 * proxy, notices to the log. */
#pragma once

#include "base/channel.h"
#include "base/event.h"

struct proxy;

/* Everything is borrowed; there is nothing to free. */
struct network {
    struct loop *loop;
    struct channel *warden;
    struct proxy *proxy;
    struct event_sink *events;
};

/* Handles a message of MSG_FAMILY_NETWORK, as a channel_handler does. */
MUST_USE bool network_message(struct network *network, uint16_t type, struct wire *w);
