#include "cli/commands.h"

#include "base/file.h"
#include "base/listing.h"
#include "base/msg_access.h"
#include "base/paths.h"
#include "base/unix_socket.h"
#include "cli/access/forwarder.h"
#include "cli/choose.h"
#include "cli/output.h"

#include <fcntl.h>
#include <unistd.h>

struct running {
    const char *sandbox, *folder, *socket, *address;
    uint64_t port;
    pid_t pid;
};

struct census {
    struct arena *arena;
    struct running *all;
    size_t count;
};

static int connect_to(const struct running *forward)
{
    AUTO_CLOSE int folder = open(forward->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? -1 : unix_connect(folder, forward->socket);
}

/* A socket that nobody answers was left by a forwarder that was killed. */
static void note_forward(struct census *census, struct running forward, const char *name)
{
    struct str rest = str_from(name), port;
    if (!str_consume(&rest, STR(FORWARD_SOCKET_PREFIX)) || !str_cut(rest, '-', &port, &rest) ||
        !str_to_u64(port, UINT16_MAX, &forward.port))
        return;
    forward.socket = name;
    forward.address = arena_cstr(census->arena, rest);
    struct ucred peer;
    AUTO_CLOSE int fd = connect_to(&forward);
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return;
    forward.pid = peer.pid;
    *ARENA_PUSH(census->arena, census->all, census->count) = forward;
}

static void note_sandbox(struct census *census, const char *sandbox)
{
    struct running forward = {.sandbox = sandbox};
    struct err not_a_sandbox;
    if (!paths_sandbox(census->arena, sandbox, &forward.folder, &not_a_sandbox))
        return;
    for (const char *const *name = folder_names(census->arena, forward.folder); *name; name++)
        note_forward(census, forward, *name);
}

static int by_sandbox_and_port(const void *a, const void *b)
{
    const struct running *x = a, *y = b;
    int order = strcmp(x->sandbox, y->sandbox);
    return order ? order : (int)x->port - (int)y->port;
}

static bool take_census(struct census *census, struct err *err)
{
    const char *path;
    if (!paths_sandboxes(census->arena, &path, err))
        return false;
    for (const char *const *name = folder_names(census->arena, path); *name; name++)
        note_sandbox(census, *name);
    if (census->count)
        qsort(census->all, census->count, sizeof *census->all, by_sandbox_and_port);
    return true;
}

static int run_list(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    struct census census = {.arena = arena};
    if (!take_census(&census, err))
        return EXIT_FAILURE;
    struct json rows = json_add_array(json_object(arena), "forwards");
    struct table table = {.arena = arena};
    TABLE_ROW(&table, "SANDBOX", "BIND", "PORT", "PID", "STATUS");
    for (const struct running *each = census.all; each < census.all + census.count; each++) {
        struct json row = json_add_object(rows, NULL);
        json_add_text(row, "sandbox", each->sandbox);
        json_add_text(row, "bind_address", each->address);
        json_add_int(row, "port", (int64_t)each->port);
        json_add_int(row, "pid", each->pid);
        json_add_bool(row, "alive", true);
        TABLE_ROW(&table, each->sandbox, each->address, arena_printf(arena, "%d", (int)each->port),
                  arena_printf(arena, "%d", each->pid), "running");
    }
    if (output_structured(args, json_freeze(rows)))
        return EXIT_SUCCESS;
    if (census.count)
        table_print(&table);
    else
        output_line(stdout, "No active forwards.");
    return EXIT_SUCCESS;
}

static int run_stop(struct args *args, struct err *err)
{
    struct forward wanted;
    if (!forward_parse(args->operands[0], false, &wanted, err))
        return EXIT_USAGE;
    const char *sandbox = args_operand(args, 1);
    struct census census = {.arena = &args->arena};
    if (!take_census(&census, err))
        return EXIT_FAILURE;
    size_t stopped = 0;
    for (const struct running *each = census.all; each < census.all + census.count; each++) {
        if (each->port != wanted.port || (sandbox && strcmp(each->sandbox, sandbox) != 0))
            continue;
        AUTO_CLOSE int fd = connect_to(each);
        char byte = '.';
        if (send(fd, &byte, 1, MSG_NOSIGNAL) == 1)
            (void)!read(fd, &byte, 1);
        output_line(stderr, "✓ Stopped forward of port %u for sandbox %s", wanted.port,
                    each->sandbox);
        stopped++;
    }
    if (!stopped)
        output_line(stderr, "No active forward found for port %u", wanted.port);
    return EXIT_SUCCESS;
}

static int start(struct args *args, struct forward *forward, const char *sandbox, struct err *err)
{
    return choose_sandbox(&args->arena, sandbox, &forward->sandbox, err) &&
                   forward_run(&args->arena, forward, args_has(args, "background"), err)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

static int run_start(struct args *args, struct err *err)
{
    struct forward forward;
    if (!forward_parse(args->operands[0], false, &forward, err))
        return EXIT_USAGE;
    return start(args, &forward, args_operand(args, 1), err);
}

static bool read_service(struct args *args, struct forward *forward, struct err *err)
{
    const char *local = args_value(args, "local"), *host = args_value(args, "target-host");
    uint64_t port = 0;
    if (!args_number(args, "target-port", UINT16_MAX, &port, err) || !port)
        return fail(err, "--target-port takes a port from 1 to 65535");
    if (!forward_parse(local ? local : args_value(args, "target-port"), true, forward, err))
        return false;
    forward->target_port = (uint16_t)port;
    return !host || strcmp(host, "localhost") == 0 ||
           (address_parse(str_from(host), &forward->target) &&
            address_is_loopback(&forward->target)) ||
           fail(err, "--target-host must be a loopback address, such as 127.0.0.1 or ::1");
}

static int run_service(struct args *args, struct err *err)
{
    struct forward forward;
    if (!read_service(args, &forward, err))
        return EXIT_USAGE;
    return start(args, &forward, args_operand(args, 0), err);
}

#define BACKGROUND_FLAG \
    { \
        .name = "background", .letter = 'd', .help = "Return, and go on until the sandbox ends" \
    }

static const struct command start_command = {
    .name = "start",
    .summary = "Publish a sandbox's port under the same number, on this host's loopback",
    .operands = "[BIND:]PORT [NAME]",
    .min_operands = 1,
    .max_operands = 2,
    .flags = (const struct flag[]){BACKGROUND_FLAG, {0}},
    .example = "forward start 8080 demo -d",
    .run = run_start,
};

static const struct command stop_command = {
    .name = "stop",
    .summary = "End a forward",
    .operands = "PORT [NAME]",
    .min_operands = 1,
    .max_operands = 2,
    .example = "forward stop 8080",
    .run = run_stop,
};

static const struct command list_command = {
    .name = "list",
    .summary = "List the forwards",
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "forward list -o json",
    .run = run_list,
};

static const struct command service_command = {
    .name = "service",
    .summary = "Publish a sandbox's port under another number",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "target-port", .value = "PORT", .help = "The port inside", .required = true},
            {.name = "target-host",
             .value = "ADDRESS",
             .help = "The loopback address inside (default: 127.0.0.1)"},
            {.name = "local",
             .value = "[BIND:]PORT",
             .help = "Where to listen; 0 is any free port (default: the target's port)"},
            BACKGROUND_FLAG,
            {0},
        },
    .example = "forward service demo --target-port 80 --local 8080",
    .run = run_service,
};

const struct command command_forward = {
    .name = "forward",
    .alias = "fwd",
    .summary = "Reach a server in a sandbox from this host",
    .example = "forward start 8080 demo -d",
    .subcommands = (const struct command *const[]){&start_command, &stop_command, &list_command,
                                                   &service_command, NULL},
};
