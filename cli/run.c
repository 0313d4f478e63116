#include "cli/commands.h"

#include "base/file.h"
#include "cli/attach.h"
#include "cli/choose.h"
#include "cli/launch_driver.h"
#include "cli/rule_show.h"

#include <sys/wait.h>

/* With providers, the fence waits for the ticket, whose policy has their rules. */
static bool start(struct launch *launch, bool has_providers, struct err *err)
{
    launch->spec.transient = true;
    launch->spec.workdir = launch_absolute(launch->api.arena, "", err);
    /* The command and its variables may hold secrets, and are not needed again. */
    struct sandbox_spec stored = launch->spec;
    stored.command = stored.env = NULL;
    yyjson_val *ticket;
    return launch->spec.workdir && launch_register(launch, &stored, err) &&
           (has_providers || launch_fork(launch, false, err)) &&
           launch_receive(launch, &ticket, err) && launch_finish(launch, ticket, false, err);
}

static int run(struct args *args, struct err *err)
{
    AUTO_LAUNCH struct launch launch = {0};
    int code = launch_read_flags(&launch, args, err);
    if (code)
        return code;
    launch.spec.command = args->tail;
    if (!start(&launch, args_has(args, "provider"), err))
        return EXIT_FAILURE;
    choose_remember(launch.name);
    code = attach(fd_take(&launch.supervisor.client), &(struct attach_request){.argv = args->tail});
    /* The supervisor has reported its drafts by now, and is waiting for the mounts to go. */
    rule_show_leftovers(&args->arena, launch.name);
    waitpid(launch.supervisor.pid, NULL, 0);
    return code;
}

const struct command command_run = {
    .name = "run",
    .summary = "Run a command, or a shell, in a sandbox that shares the current directory",
    .takes_tail = true,
    .flags =
        (const struct flag[]){
            LAUNCH_POLICY_FLAGS,
            GRANT_PATH_FLAGS,
            {.name = "trace-files", .help = "Name each file access that is denied, and the rule"},
            LAUNCH_PROVIDER_FLAGS,
            LAUNCH_DRIVER_FLAGS,
            {.name = "name", .value = "NAME", .help = "The sandbox's name, for other commands"},
            LAUNCH_ENV_FLAG,
            LAUNCH_LABEL_FLAG,
            LAUNCH_APPROVAL_FLAG,
            {0},
        },
    .example = "run --policy policy.yaml -- curl https://api.github.com/zen",
    .run = run,
};
