/* Has a supervisor launched for a sandbox's new generation.
 *
 * The launcher gets a ticket, takes the sandbox's folder and listens there, and then lets go; the
 * gateway attaches at that moment. So a launcher that dies needs no timeout: nobody listens. */
#pragma once

#include "gateway/sandboxes.h"

#define LAUNCHERS "gateway|client"
enum launcher {
    /* A child, `ultari sandbox launch`. The request is answered at Ready. */
    LAUNCHER_GATEWAY,
    /* The ticket is the first line of a stream, and the client lets go by hanging up. */
    LAUNCHER_CLIENT,
};

/* Returns what the request's handler should. */
MUST_USE bool sandbox_launch(struct request *request, const struct sandbox_record *record,
                             enum launcher launcher);
