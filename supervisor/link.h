/* The supervisor's side of its link to the gateway (base/msg_link.h). Gateways come and go; the
 * latest to greet is the one that is listened to. */
#pragma once

#include "base/msg_link.h"
#include "supervisor/control.h"

/* Takes the messages of base/msg_queue.h. */
struct link_listener {
    bool (*message)(void *owner, uint16_t type, struct wire *w);
    /* The gateway has gone, or another has come. */
    void (*changed)(void *owner);
};

struct gateway_link {
    /* Set by the owner. */
    void (*configure)(struct gateway_link *link, const struct msg_configure *pushed);
    void (*block)(struct gateway_link *link);
    /* Also if the control socket is removed, as nobody could stop the sandbox after that. */
    void (*stop)(struct gateway_link *link);
    const struct link_listener *listener;
    void *listener_owner;

    struct channel *channel;    /* NULL while there is no gateway */
    bool cut_off;               /* it has been removed */
    struct msg_hello hello;     /* read its `state`; the rest is private */
    struct err reason, message; /* of the condition */
    int folder;
    struct watch removals;
    struct control_taker taker;
    uint64_t serial_base, last_serial;
};

/* Call it before the process confines itself or has threads. The token and the folder are borrowed.
 */
MUST_USE bool gateway_link_open(struct gateway_link *link, struct control *control,
                                const char *token, int folder, struct err *err);
/* Tells the gateway now, or the next one in its hello. */
void gateway_link_report(struct gateway_link *link, struct msg_state state);
/* The same for a struct msg_condition. */
void gateway_link_condition(struct gateway_link *link, const char *reason, const char *message);
/* Dropped if the gateway that asked has gone: the next one asks again. */
void gateway_link_answer(struct gateway_link *link, const struct msg_configured *answer);
void gateway_link_close(struct gateway_link *link);
