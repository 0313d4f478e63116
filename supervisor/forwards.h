/* Carries forwarders' requests for connections into the sandbox to the warden, and the sockets
 * back (base/msg_access.h). The bytes themselves never pass through the supervisor. */
#pragma once

#include "base/channel.h"

/* Zeroed means ready. */
struct forwards {
    struct channel *warden; /* while this is NULL, each request fails */
    struct list clients;
    uint32_t last_id;
};

/* Takes over a client that has sent FORWARD. */
void forwards_adopt(struct forwards *forwards, struct channel *client);
/* Handles the warden's DIAL. False if it is malformed. */
MUST_USE bool forwards_answer(struct forwards *forwards, struct wire *w);
