#include "cli/commands.h"

#include "base/file.h"
#include "cli/access/attach.h"
#include "cli/choose.h"
#include "cli/launch/driver.h"
#include "cli/review/review.h"
#include "cli/rule_show.h"
#include "drivers/home_links.h"

#include <sys/wait.h>

static bool hold_changes(struct launch *launch, struct held *held, yyjson_val *ticket,
                         struct err *err)
{
    const char *name = arena_cstr(held->arena, str_from(json_get_text(ticket, "name")));
    if (!held_create(held, name, err) || !census_take(held, launch->spec.workdir, err))
        return false;
    launch->review = held->path;
    return true;
}

/* The fence waits for the ticket if it needs the providers' rules, or a name for its review. */
static bool start(struct launch *launch, struct held *held, struct err *err)
{
    launch->spec.workdir = launch->project->path;
    /* The command and its variables may hold secrets, and are not needed again. */
    struct sandbox_spec stored = launch->spec;
    stored.command = stored.env = NULL;
    yyjson_val *ticket;
    return launch_register(launch, &stored, err) &&
           (launch->has_providers || stored.reviewed || launch_fork(launch, false, err)) &&
           launch_receive(launch, &ticket, err) &&
           (!stored.reviewed || hold_changes(launch, held, ticket, err)) &&
           launch_finish(launch, ticket, false, err);
}

static int see_through(struct launch *launch, struct held *held)
{
    choose_remember(launch->name);
    int code = attach(fd_take(&launch->supervisor.client),
                      &(struct attach_request){.argv = launch->spec.command, .is_main = true});
    /* The supervisor has reported its drafts by now, and is waiting for the mounts to go. */
    rule_show_leftovers(launch->api.arena, launch->name);
    waitpid(launch->supervisor.pid, NULL, 0);
    if (launch->review)
        review_conclude(held);
    return code;
}

static int run(struct args *args, struct err *err)
{
    struct project project;
    if (!project_find(&args->arena, NULL, &project, err))
        return EXIT_FAILURE;
    AUTO_LAUNCH struct launch launch = {
        .spec = {.transient = true, .reviewed = args_has(args, "review"), .command = args->tail},
        .project = &project,
        .toolchains = !args_has(args, "no-toolchains"),
    };
    int code = launch_read_flags(&launch, args, err);
    if (code)
        return code;
    const char *name = args_value(args, "name");
    if (launch.spec.reviewed && name && !held_check_free(&args->arena, name, err))
        return EXIT_FAILURE;
    AUTO_HELD(held, &args->arena);
    /* A stranger's image is not to have the project's logins. */
    bool keeps_home = !args_has(args, "fresh-home") && !launch.spec.image;
    AUTO_CLOSE int hold = keeps_home ? project_hold_home(&project, &launch.home, err) : -1;
    bool has_links = hold >= 0 && launch.policy->filesystem.grant.count;
    AUTO_CLOSE int links = has_links ? home_links_keep(launch.home) : -1;
    if (keeps_home && hold < 0)
        return EXIT_FAILURE;
    code = start(&launch, &held, err) ? see_through(&launch, &held) : EXIT_FAILURE;
    if (code == EXIT_FAILURE)
        project_drop_empty_home(hold);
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
            {.name = "review", .help = "Hold changes to this directory back, for diff and apply"},
            {.name = "trace-files", .help = "Name each file access that is denied, and the rule"},
            LAUNCH_PROVIDER_FLAGS,
            LAUNCH_DRIVER_FLAGS,
            {.name = "name", .value = "NAME", .help = "The sandbox's name, for other commands"},
            {.name = "fresh-home", .help = "Use an empty home that ends with the run"},
            {.name = "no-toolchains", .help = "Share no toolchain from your home"},
            LAUNCH_ENV_FLAG,
            LAUNCH_LABEL_FLAG,
            LAUNCH_APPROVAL_FLAG,
            {0},
        },
    .example = "run --allow api.github.com -- curl https://api.github.com/zen",
    .run = run,
};
