/* Names the program behind a held call, and its ancestors, from /proc alone: never from argv or
 * anything else that a process can set. The warden's own processes are left out. */
#pragma once

#include "base/caller.h"
#include "base/mem.h"
#include "warden/call.h"

struct identity {
    struct caller caller;
    struct arena arena;
};

/* Fills a zeroed identity. Its chain stays empty if the caller has gone or cannot be read. */
void identity_read(struct identity *identity, const struct call *call);
void identity_free(struct identity *identity);
