#include "drivers/engine/attendant.h"

#include "base/file.h"
#include "drivers/engine/container.h"
#include "drivers/engine/entry.h"
#include "drivers/engine/graft.h"
#include "drivers/handover.h"
#include "drivers/keeper/keeper.h"

#include <signal.h>
#include <unistd.h>

struct attendant {
    struct container container;
    int link;
    int entry; /* its connection */
    int fds[ENTRY_FD_COUNT];
};

static bool open_container(struct attendant *a, const struct spec_request *request, struct err *err)
{
    struct engine *engine = a->container.engine;
    if (!engine_call(engine, "GET", "/_ping", STR(""), err))
        return false;
    container_reconcile(engine);
    a->entry = container_start(&a->container, request, err);
    if (a->entry < 0 || !handover_receive(a->entry, &(char){0}, 1, a->fds, ENTRY_FD_COUNT, err) ||
        !container_check_limits(&a->container, a->fds[ENTRY_CGROUPS], &request->limits, err))
        return false;
    AUTO_CLOSE int root = graft_take_root(a->fds, err);
    const int fds[ATTENDANT_FD_COUNT] = {[ATTENDANT_PROCESS] = a->fds[ENTRY_PROCESS],
                                         [ATTENDANT_ROOT] = root,
                                         [ATTENDANT_CGROUPS] = a->fds[ENTRY_CGROUPS]};
    return root >= 0 && (handover_send(a->link, STR("."), fds, ARRAY_LEN(fds)) ||
                         fail_errno(err, "cannot hand over the container"));
}

void attendant_run(const struct engine_kind *kind, const struct spec_request *request, int link)
{
    struct arena arena = {0};
    struct engine engine = ENGINE(kind, &arena);
    struct attendant a = {.container = {.engine = &engine, .lease = -1}, .link = link};
    a.fds[ENTRY_PROCESS] = -1;
    struct err err, unheard;
    /* What ends the supervisor must leave time to clean up after it. */
    (void)signal(SIGTERM, SIG_IGN);
    bool opened = (process_detach(&link, 1) || fail_errno(&err, "cannot start a container")) &&
                  open_container(&a, request, &err);
    if (opened && graft_start_warden(link, a.entry, a.fds, true))
        handover_await(link);
    /* This needs no engine, which may be dead. */
    keeper_kill(a.fds[ENTRY_PROCESS]);
    (void)!container_remove(&a.container, &unheard);
    if (!opened)
        handover_refuse(link, &err);
    _exit(EXIT_SUCCESS);
}
