#include "cli/commands.h"

#include "cli/attach.h"
#include "supervisor/supervisor.h"

#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

static bool check_variable(const char *variable, struct err *err)
{
    struct str name, value;
    bool valid =
        str_cut(str_from(variable), '=', &name, &value) && name.len && !ascii_is_digit(name.ptr[0]);
    for (size_t i = 0; i < name.len; i++)
        valid = valid && (ascii_is_alnum(name.ptr[i]) || name.ptr[i] == '_');
    /* Not quoted: what was typed may be a bare secret. */
    if (!valid)
        return fail(err, "--env takes NAME=VALUE, with letters, digits and '_' in the name");
    if (str_starts(name, STR("OPENSHELL_")))
        return fail(err, "--env %.*s: names that start with OPENSHELL_ are reserved",
                    STR_ARG(name));
    return true;
}

static const char *generate_name(struct arena *arena)
{
    uint32_t random = (uint32_t)getpid();
    (void)!getrandom(&random, sizeof random, 0);
    return arena_printf(arena, "run-%08x", random);
}

static bool choose_policy(const struct args *args, struct supervisor_config *config,
                          struct err *err)
{
    config->policy_file = args_value(args, "policy");
    const char *from_environment = getenv("OPENSHELL_SANDBOX_POLICY");
    if (!config->policy_file && from_environment && from_environment[0])
        config->policy_file = from_environment;
    if (!config->policy_file) {
        config->policy = policy_default();
        return true;
    }
    if (!policy_load(config->policy_file, &config->policy, err))
        return false;
    (void)fprintf(stderr, "%.*s", STR_ARG(config->policy->warnings));
    return policy_check_enforceable(config->policy, err);
}

static int run_sandbox(const struct supervisor_config *config, const struct attach_request *request,
                       struct err *err)
{
    int client;
    pid_t supervisor = supervisor_launch(config, &client, err);
    if (supervisor < 0)
        return EXIT_FAILURE;
    int code = attach(client, request);
    waitpid(supervisor, NULL, 0);
    return code;
}

static int run(struct args *args, struct err *err)
{
    struct attach_request request = {.argv = args->tail, .env = args_values(args, "env")};
    for (const char *const *variable = request.env; *variable; variable++)
        if (!check_variable(*variable, err))
            return EXIT_USAGE;

    char workdir[PATH_MAX];
    if (!getcwd(workdir, sizeof workdir)) {
        err_set(err, "the current directory is gone or out of reach; change to one that exists");
        return EXIT_FAILURE;
    }
    const char *name = args_value(args, "name");
    struct supervisor_config config = {
        .name = name ? name : generate_name(&args->arena),
        .driver = &driver_bwrap,
        .workdir = workdir,
    };
    int code =
        choose_policy(args, &config, err) ? run_sandbox(&config, &request, err) : EXIT_FAILURE;
    policy_release(config.policy);
    return code;
}

const struct command command_run = {
    .name = "run",
    .summary = "Run a command, or a shell, in a sandbox that shares the current directory",
    .takes_tail = true,
    .flags =
        (const struct flag[]){
            {.name = "policy",
             .value = "FILE",
             .help = "What it may read, write and reach (default: no network)"},
            {.name = "name", .value = "NAME", .help = "The sandbox's name, for 'logs'"},
            {.name = "env",
             .value = "K=V",
             .help = "Set a variable inside; repeatable",
             .repeats = true},
            {0},
        },
    .example = "run --policy policy.yaml -- curl https://api.github.com/zen",
    .run = run,
};
