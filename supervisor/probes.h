/* Answers the questions of base/msg_probe.h. They come from the control socket, and so from the
 * sandbox's owner. */
#pragma once

#include "base/msg_probe.h"
#include "supervisor/control.h"

/* Set in the ticket of each question that goes on to the warden. */
#define PROBES_TICKET (UINT64_C(1) << 63)

/* Zeroed means ready. */
struct probes {
    struct control_taker surveyors, callers;
    struct list surveys;
    uint64_t last_ticket;
};

struct supervisor;

void probes_offer(struct supervisor *s);
/* Takes the warden's answer to one of those questions. */
bool probes_resolved(struct probes *probes, const struct msg_resolved *answer);
