#include "warden/identity.h"

#include "base/filter.h"
#include "tests/unit/check.h"
#include "warden/floor.h"
#include "warden/watchdog.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct call held;

static void hold(void *owner, const struct call *call)
{
    (void)owner;
    held = *call;
}

/* The test itself stands for the process that has taken over the caller's pid. */
TEST(a_caller_that_has_gone_is_not_mistaken_for_the_next_with_its_pid)
{
    SKIP_IF_EMULATED("seccomp");
    static struct filter filter;
    static struct loop loop;
    struct err err;
    filter_add(&filter, &(struct filter_rule){.call = SYS_sync, .action = SECCOMP_RET_USER_NOTIF},
               1);
    CHECK(filter_compile(&filter, UINT16_MAX) && loop_init(&loop, &err) && watchdog_init());
    int notifications = floor_install(&filter);
    CHECK(notifications >= 0);
    calls_serve(&loop, notifications, hold, NULL);
    pid_t caller = fork();
    if (caller == 0)
        _exit((int)syscall(SYS_sync));
    while (!held.thread)
        loop_step(&loop, 10);

    struct identity waiting = {0}, gone = {0};
    identity_read(&waiting, &held);
    CHECK_INT(waiting.caller.pid, caller);
    identity_free(&waiting);

    CHECK(kill(caller, SIGKILL) == 0 && waitpid(caller, NULL, 0) == caller);
    held.thread = getpid();
    identity_read(&gone, &held);
    CHECK_INT(gone.caller.pid, 0);
    CHECK_INT(gone.caller.depth, 0);
}
