/* Turns an event that keeps recurring into a count. Within a period of REPEATS_PERIOD_MS the first
 * REPEATS_SHOWN of a kind pass on; the rest become one event at its end. Events are of a kind if
 * they differ only in the pid, so nothing new is ever held back. */
#pragma once

#include "base/event.h"
#include "base/loop.h"
#include "base/map.h"
#include "base/mem.h"

enum { REPEATS_SHOWN = 10, REPEATS_PERIOD_MS = 5000 };

struct repeats {
    struct event_sink sink; /* events come in here */
    struct event_sink *next;
    struct loop *loop;
    struct timer period;
    struct arena arena;
    struct map kinds;
    struct repeat_kind *counted;
    size_t size;
};

void repeats_init(struct repeats *repeats, struct loop *loop, struct event_sink *next);
/* Ends the period now: passes on the counts and frees everything. */
void repeats_flush(struct repeats *repeats);
