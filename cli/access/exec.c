#include "cli/commands.h"

#include "base/file.h"
#include "base/msg_access.h"
#include "cli/access/attach.h"
#include "cli/access/connect.h"
#include "cli/access/reach.h"
#include "cli/choose.h"
#include "gateway/sandboxes_spec.h"

#include <poll.h>
#include <unistd.h>

static int reach_chosen(struct args *args, const char *given, const char **name, struct err *err)
{
    if (!choose_sandbox(&args->arena, given, name, err))
        return -1;
    int supervisor = reach_supervisor(&args->arena, *name, err);
    if (supervisor >= 0)
        choose_remember(*name);
    return supervisor;
}

/* Gives the supervisor the output that is still open inside, so that its writers outlive us. */
static void hand_over(struct arena *arena, const char *sandbox, struct msg_leftovers *leftovers)
{
    bool any = false;
    for (int i = 0; i < STDIO_COUNT; i++) {
        if (poll(&(struct pollfd){.fd = leftovers->fds[i]}, 1, 0) > 0)
            fd_close(&leftovers->fds[i]);
        any |= leftovers->fds[i] >= 0;
    }
    struct err gone;
    struct loop loop;
    if (!any || !loop_init(&loop, &gone))
        return;
    int socket = reach_supervisor(arena, sandbox, &gone);
    struct channel *supervisor = socket < 0 ? NULL : channel_open(&loop, socket, NULL, NULL, &gone);
    if (supervisor)
        channel_send(supervisor, MSG_ACCESS_LEFTOVERS, msg_leftovers_layout, leftovers);
    channel_free(supervisor);
    loop_free(&loop);
}

static bool read_request(struct args *args, struct attach_request *request, struct err *err)
{
    if (args_has(args, "name") && args->operand_count)
        return fail(err, "give the sandbox's name once, and put '--' before the command");
    if (!*args->tail)
        return fail(err, "no command was given; put one after '--'");
    *request = (struct attach_request){
        .argv = args->tail,
        .env = args_values(args, "env"),
        .directory = args_value(args, "workdir"),
        .way = args_has(args, "no-login-shell") ? SPAWN_SHELL : SPAWN_LOGIN_SHELL,
        .no_tty = !args_either(args, "tty", "no-tty", true),
        .force_tty = args_either(args, "tty", "no-tty", false),
    };
    for (const char *const *variable = request->env; *variable; variable++)
        if (!sandbox_check_variable(*variable, err))
            return fail_prefix(err, "--env");
    return args_number(args, "timeout", UINT32_MAX, &request->timeout_seconds, err);
}

/* The sandbox's own TERM is that of whoever created it. */
static const char *const *with_our_term(struct arena *arena, const char *const *env)
{
    const char *term = getenv("TERM");
    if (!term || !isatty(STDOUT_FILENO))
        return env;
    size_t count = cstr_list_count(env);
    const char **all = arena_alloc(arena, count + 2, sizeof *all);
    all[0] = arena_printf(arena, "TERM=%s", term);
    memcpy((void *)(all + 1), (const void *)env, count * sizeof *all);
    return all;
}

static int run_exec(struct args *args, struct err *err)
{
    struct attach_request request;
    if (!read_request(args, &request, err))
        return EXIT_USAGE;
    const char *name = args->operand_count ? args->operands[0] : args_value(args, "name");
    int supervisor = reach_chosen(args, name, &name, err);
    if (supervisor < 0)
        return EXIT_FAILURE;
    struct msg_leftovers leftovers = {{-1, -1, -1}};
    request.leftovers = leftovers.fds;
    request.env = with_our_term(&args->arena, request.env);
    int code = attach(supervisor, &request);
    hand_over(&args->arena, name, &leftovers);
    return code;
}

static int run_connect(struct args *args, struct err *err)
{
    const char *name;
    int supervisor = reach_chosen(args, args_operand(args, 0), &name, err);
    return supervisor < 0 ? EXIT_FAILURE : connect_main(supervisor, false);
}

const struct command command_sandbox_exec = {
    .name = "exec",
    .summary = "Run a command in a running sandbox",
    .operands = "[NAME]",
    .max_operands = 1,
    .takes_tail = true,
    .flags =
        (const struct flag[]){
            {.name = "name", .letter = 'n', .value = "NAME", .help = "The sandbox"},
            {.name = "workdir", .value = "DIR", .help = "Start there, not in the work directory"},
            {.name = "timeout",
             .value = "SECS",
             .help = "Kill it after this long and exit 124 (default: 0, never)"},
            {.name = "tty",
             .help = "Give it a terminal even if there is none here",
             .repeats = true},
            {.name = "no-tty", .help = "Give it pipes even on a terminal", .repeats = true},
            {.name = "env",
             .value = "K=V",
             .help = "Set a variable for it; repeatable",
             .repeats = true},
            {.name = "no-login-shell", .help = "Do not read the login profile in its home folder"},
            {0},
        },
    .example = "sandbox exec demo -- ls -l",
    .run = run_exec,
};

const struct command command_sandbox_connect = {
    .name = "connect",
    .summary = "Attach to a sandbox's main command; Ctrl-P Ctrl-Q detaches",
    .operands = "[NAME]",
    .max_operands = 1,
    .example = "sandbox connect demo",
    .run = run_connect,
};
