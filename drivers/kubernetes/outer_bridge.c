#include "drivers/kubernetes/roles.h"

#include "base/file.h"
#include "drivers/carrier/bridge.h"
#include "drivers/carrier/confine.h"
#include "drivers/fence/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

/* Its stand-ins for the workload's connections must be out of everyone else's reach. */
static bool isolate(struct err *err)
{
    if (fcntl(OUTER_MEMORY_EVENTS_FD, F_GET_SEALS) < 0)
        return fail(err,
                    "'" OUTER_BRIDGE_ROLE "' is part of the kubernetes driver; use 'ultari run'");
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return identity_explain_refusal(strerror(errno), err);
    return identity_prepare_network(false, err) &&
           (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L) == 0 ||
            fail_errno(err, "cannot protect the sandbox's bridge"));
}

int outer_bridge_main(void)
{
    struct loop loop;
    struct err err;
    const struct bridge_config config = {&loop, OUTER_TRANSPORT_FD, OUTER_CHANNEL_FD,
                                         .memory_events = OUTER_MEMORY_EVENTS_FD};
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    struct bridge *bridge =
        isolate(&err) && loop_init(&loop, &err) ? bridge_open_outer(&config, &err) : NULL;
    if (!bridge || !confine_bridge(&err)) {
        report("%s", err.text);
        return EXIT_FAILURE;
    }
    loop_run(&loop);
    bridge_close(bridge);
    return EXIT_SUCCESS;
}
