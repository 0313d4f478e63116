/* A sandbox's control socket. The gateway and the user's commands connect to it, and the type of
 * a client's first message decides which module gets that client. */
#pragma once

#include "base/acceptor.h"
#include "base/channel.h"

/* Embedded by the module that it stands for. */
struct control_taker {
    uint16_t type;
    /* Gets the first message. Either calls channel_hand_over, or channel_free, and returns true;
     * or does neither and returns false, which drops the client. */
    bool (*take)(struct control_taker *taker, struct channel *client, struct wire *w);
    struct list_link link;
};

/* Zeroed means closed. */
struct control {
    struct acceptor acceptor;
    struct list takers, strangers;
};

/* The taker must last until control_close. */
void control_offer(struct control *control, struct control_taker *taker);
/* Takes the listener, also on failure. */
MUST_USE bool control_open(struct control *control, struct loop *loop, int listener,
                           struct err *err);
/* Drops the clients that nobody has taken. Safe to repeat. */
void control_close(struct control *control);
