#include "cli/access/revive.h"

#include "base/file.h"
#include "gateway/home.h"

enum { PERIOD_MS = 500 };

static void on_due(struct timer *timer)
{
    bool absent;
    struct err ignored; /* the supervisor gives up in the end, and says why */
    fd_close(&(int){home_connect(true, &absent, &ignored)});
    timer_start(CONTAINER_OF(timer, struct reviver, timer)->loop, timer, PERIOD_MS);
}

void reviver_start(struct reviver *reviver, struct loop *loop)
{
    *reviver = (struct reviver){.timer.fire = on_due, .loop = loop};
    timer_start(loop, &reviver->timer, PERIOD_MS);
}
