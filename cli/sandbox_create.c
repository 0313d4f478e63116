/* The commands that launch a sandbox that lasts. */
#include "cli/commands.h"

#include "base/file.h"
#include "base/msg_process.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/access/connect.h"
#include "cli/access/revive.h"
#include "cli/choose.h"
#include "cli/launch/create_extras.h"
#include "cli/launch/driver.h"
#include "cli/output.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_TICKET = 64 << 20 };

static bool looks_secret(struct str name)
{
    static const char *const words[] = {"KEY",    "APIKEY",     "TOKEN",       "SECRET", "PASSWORD",
                                        "PASSWD", "CREDENTIAL", "CREDENTIALS", "PAT"};
    for (struct str word; str_next(&name, '_', &word);)
        for (size_t i = 0; i < ARRAY_LEN(words); i++)
            if (str_eq_nocase(word, str_from(words[i])))
                return true;
    return false;
}

static void warn_of_credentials(const char *const *env)
{
    for (; *env; env++) {
        struct str name = {*env, strcspn(*env, "=")};
        if (looks_secret(name))
            report("--env %.*s looks like a credential: the workload can read it, and it is stored "
                   "with the sandbox; --no-credential-warnings silences this",
                   STR_ARG(name));
    }
}

/* The store would not give other bytes back as they were. */
static bool check_text(const char *const *list, const char *what, struct err *err)
{
    for (; *list; list++)
        if (!utf8_valid(str_from(*list)))
            return fail(err, "%s is not UTF-8 text, so it cannot be stored; use 'ultari run'",
                        what);
    return true;
}

static bool read_workdir(struct args *args, const char **out, struct err *err)
{
    const char *given = args_value(args, "workdir");
    char real[PATH_MAX];
    if (!given)
        return true;
    if (!realpath(given, real))
        return fail_errno(err, "cannot use %s as the work directory", given);
    *out = arena_cstr(&args->arena, str_from(real));
    return true;
}

static bool at_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static bool read_spec(struct args *args, struct sandbox_spec *spec, struct err *err)
{
    const char *restart = args_value(args, "restart-policy");
    spec->command = args->tail;
    spec->tty = args_either(args, "tty", "no-tty", !*args->tail || at_terminal());
    spec->no_keep = args_has(args, "no-keep");
    spec->restart_policy = restart ? (unsigned)str_choice(RESTART_POLICIES, str_from(restart)) : 0;
    return read_workdir(args, &spec->workdir, err) &&
           check_text(spec->command, "the command", err) &&
           check_text(spec->env, "a value of --env", err) &&
           check_text((const char *const[]){spec->workdir, NULL}, "the name of --workdir", err) &&
           check_text((const char *const[]){spec->policy_file, NULL}, "the policy's name", err);
}

/* Returns an exit code, 0 once the sandbox is Ready. */
static int bring_up(struct launch *launch, bool watched, struct err *err)
{
    yyjson_val *ticket;
    if (!launch_receive(launch, &ticket, err) ||
        (ticket && !launch_finish(launch, ticket, watched, err)))
        return EXIT_FAILURE;
    if (!ticket)
        return EXIT_SUCCESS;
    struct reviver reviver;
    reviver_start(&reviver, &launch->supervisor.loop);
    int code = supervisor_await(&launch->supervisor, err);
    timer_stop(reviver.loop, &reviver.timer);
    return code;
}

/* As in `sandbox create demo`. */
static void suggest_naming(struct args *args, struct err *err)
{
    const char *word = args->tail[0], *folder;
    if (word && strcmp(args->tail[-1], "--") != 0 && !args_has(args, "name") &&
        paths_sandbox(&args->arena, word, &folder, &(struct err){""}))
        err_set(
            err,
            "%s: command not found in the sandbox; if that is to be its name, write '--name %s'",
            word, word);
}

static int announce(struct args *args, struct launch *launch, struct err *err)
{
    struct api *api = &launch->api;
    if (!api_call(api, "GET", api_path(api, "/v1/sandboxes/%s", launch->name), API_NO_BODY, err) &&
        api->status != 404)
        return EXIT_FAILURE;
    if (api->status == 404 || !output_structured(args, api->reply))
        output_line(stdout, "Created sandbox: %s", launch->name);
    return EXIT_SUCCESS;
}

static int create(struct args *args, struct err *err)
{
    struct project project;
    const char *workdir = args_value(args, "workdir");
    if (workdir && !project_find(&args->arena, workdir, &project, err))
        return EXIT_FAILURE;
    /* Without this command, the sandbox would lack its uploads and its forward. */
    AUTO_LAUNCH struct launch launch = {.project = workdir ? &project : NULL,
                                        .needs_launcher = true};
    int code = launch_read_flags(&launch, args, err);
    if (code)
        return code;
    struct spec_limits limits;
    if (!create_extras_read(args, &limits, err))
        return EXIT_USAGE;
    launch.spec.cpu_millis = limits.cpu_millis;
    launch.spec.memory_bytes = limits.memory_bytes;
    if (!read_spec(args, &launch.spec, err) || !create_extras_check(args, err))
        return EXIT_FAILURE;
    if (!args_has(args, "no-credential-warnings"))
        warn_of_credentials(launch.spec.env);
    bool watched =
        !args_has(args, "detach") && !args_has(args, "output") && (*args->tail || at_terminal());
    if (!launch_register(&launch, &launch.spec, err))
        return EXIT_FAILURE;
    code = bring_up(&launch, watched, err);
    if (code == JOB_CODE_NOT_FOUND)
        suggest_naming(args, err);
    if (code)
        return code;
    choose_remember(launch.name);
    if (!create_extras_apply(args, launch.name, err)) {
        err_prefix(err, "sandbox '%s' was created, but not set up", launch.name);
        return EXIT_FAILURE;
    }
    if (!watched)
        return announce(args, &launch, err);
    /* Standard output is the command's. */
    output_line(stderr, "Created sandbox: %s", launch.name);
    return connect_main(fd_take(&launch.supervisor.client), true);
}

static int start(struct args *args, struct err *err)
{
    AUTO_LAUNCH struct launch launch = {.api = {.arena = &args->arena, .timeout_ms = API_FOREVER}};
    const char *name;
    struct json body = json_object(&args->arena);
    json_add_text(body, "launcher", "client");
    if (!choose_sandbox(&args->arena, args_operand(args, 0), &name, err) ||
        !api_send(&launch.api, "POST", api_path(&launch.api, "/v1/sandboxes/%s/start", name), body,
                  err))
        return EXIT_FAILURE;
    int code = bring_up(&launch, false, err);
    if (!code)
        output_line(stdout, "✓ Started sandbox %s", name);
    return code;
}

/* For the gateway, which gives the ticket on standard input and hears the rest itself. */
static int launch_for_gateway(struct args *args, struct err *err)
{
    AUTO_LAUNCH struct launch launch = {.api.arena = &args->arena};
    AUTO_BUF struct buf text = {0};
    yyjson_val *ticket;
    if (isatty(STDIN_FILENO) || !fd_read_all(STDIN_FILENO, LARGEST_TICKET, &text) ||
        !json_parse(&args->arena, buf_str(&text), &ticket, err)) {
        err_set(err, "this command is internal; use 'ultari sandbox start'");
        return EXIT_FAILURE;
    }
    umask(S_IWGRP | S_IWOTH);
    return launch_finish(&launch, ticket, false, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_sandbox_create = {
    .name = "create",
    .summary = "Make a sandbox that lasts, and start its main command or a shell",
    .takes_tail = true,
    .flags =
        (const struct flag[]){
            {.name = "name", .value = "NAME", .help = "Its name (default: a generated one)"},
            LAUNCH_POLICY_FLAGS,
            GRANT_PATH_FLAGS,
            LAUNCH_PROVIDER_FLAGS,
            LAUNCH_DRIVER_FLAGS,
            {.name = "workdir",
             .value = "DIR",
             .help = "Share this folder as the work directory (default: a private /sandbox)"},
            LAUNCH_ENV_FLAG,
            {.name = "no-credential-warnings", .help = "Do not warn of an --env that looks secret"},
            LAUNCH_LABEL_FLAG,
            LAUNCH_APPROVAL_FLAG,
            {.name = "upload",
             .value = "LOCAL[:DEST]",
             .repeats = true,
             .help = "Copy this in; repeatable, and not with a command"},
            {.name = "no-git-ignore", .help = "Also upload what git ignores"},
            {.name = "forward",
             .value = "[BIND:]PORT",
             .excludes = "no-keep|output",
             .help = "Publish this port, as 'forward start -d' does"},
            {.name = "cpu", .value = "CORES", .help = "Limit its CPU, such as 2.5 or 500m"},
            {.name = "memory", .value = "SIZE", .help = "Limit its memory, such as 512Mi or 8G"},
            {.name = "tty", .help = "Give the command a terminal"},
            {.name = "no-tty", .help = "Give the command pipes"},
            {.name = "detach", .help = "Return once it is Ready"},
            {.name = "no-keep",
             .excludes = "output|keep",
             .help = "Delete the sandbox when the command ends"},
            {.name = "keep"},
            {.name = "restart-policy",
             .value = "WHEN",
             .choices = RESTART_POLICIES,
             .help = "Run the command again: never (the default), on-failure or always"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "sandbox create --name demo --policy policy.yaml --detach",
    .run = create,
};

const struct command command_sandbox_start = {
    .name = "start",
    .summary = "Start a sandbox that has ended, with its files and policy",
    .operands = "[NAME]",
    .max_operands = 1,
    .example = "sandbox start demo",
    .run = start,
};

const struct command command_sandbox_launch = {.name = "launch", .run = launch_for_gateway};
