/* Single messages, in turn, on a socket that a bridge is to have afterwards. The peer must say
 * nothing more until it is spoken to, or that would be lost to the bridge. */
#pragma once

#include "base/channel.h"

struct parley {
    struct loop *loop;
    const bool *give_up; /* looked at whenever the loop has run */
    uint16_t type;       /* of the message heard */
    struct wire heard;   /* to decode; it lasts until the parley is freed */

    /* Private. */
    struct channel *channel;
    struct buf bytes;
    bool has_heard, lost;
};

/* The socket stays the caller's. */
MUST_USE bool parley_open(struct parley *parley, int socket, struct err *err);
/* Both run the loop until they are done, the socket has ended or it is time to give up. */
void parley_say(struct parley *parley, uint16_t type, wire_layout *layout, const void *message);
MUST_USE bool parley_hear(struct parley *parley);
/* Stops listening. */
void parley_close(struct parley *parley);
void parley_free(struct parley *parley);
