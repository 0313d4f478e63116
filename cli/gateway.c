#include "cli/commands.h"

#include "cli/globals.h"
#include "cli/output.h"
#include "gateway/client.h"
#include "gateway/home.h"
#include "gateway/keeper.h"

static int status(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena, .never_start = args_has(args, "no-start")};
    if (!api_call(&api, "GET", "/v1/status", API_NO_BODY, err)) {
        struct json down = json_object(&args->arena);
        json_add_text(down, "gateway", "local");
        json_add_text(down, "status", "disconnected");
        if (!output_structured(args, json_freeze(down)))
            puts("Gateway: local\nStatus: Disconnected");
        return EXIT_FAILURE;
    }
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    output_line(stdout, "Gateway: %s", json_get_text(api.reply, "gateway"));
    output_line(stdout, "Server: %s", json_get_text(api.reply, "server"));
    output_line(stdout, "Status: Connected");
    output_line(stdout, "Authentication: %s", json_get_text(api.reply, "authentication"));
    output_line(stdout, "Version: %s", json_get_text(api.reply, "version"));
    output_line(stdout, "Process: %jd", (intmax_t)json_get_int(api.reply, "pid"));
    return EXIT_SUCCESS;
}

static int start(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "GET", "/v1/status", API_NO_BODY, err))
        return EXIT_FAILURE;
    output_line(stdout, "✓ Gateway is running at %s", json_get_text(api.reply, "server"));
    return EXIT_SUCCESS;
}

static int stop(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena, .never_start = true};
    bool was_running = api_call(&api, "POST", "/v1/gateway/stop", API_NO_BODY, err);
    if (was_running ? !home_await_exit(err) : !api.absent)
        return EXIT_FAILURE;
    puts(was_running ? "✓ Gateway stopped" : "· Gateway is not running");
    return EXIT_SUCCESS;
}

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "GET", "/v1/status", API_NO_BODY, err))
        return EXIT_FAILURE;
    const char *name = json_get_text(api.reply, "gateway");
    const char *endpoint = json_get_text(api.reply, "server");
    struct json all = json_object(&args->arena);
    struct json only = json_add_object(json_add_array(all, "gateways"), NULL);
    json_add_text(only, "name", name);
    json_add_text(only, "endpoint", endpoint);
    if (!output_structured(args, json_freeze(all))) {
        struct table table = {.arena = &args->arena};
        TABLE_ROW(&table, "NAME", "ENDPOINT");
        TABLE_ROW(&table, name, endpoint);
        table_print(&table);
    }
    return EXIT_SUCCESS;
}

static int select_gateway(struct args *args, struct err *err)
{
    if (args->operand_count && !globals_check_gateway(args->operands[0], err))
        return EXIT_FAILURE;
    puts("✓ The active gateway is 'local'");
    return EXIT_SUCCESS;
}

static int serve(struct args *args, struct err *err)
{
    (void)args;
    return gateway_keep(err);
}

static const struct flag status_flags[] = {
    {.name = "no-start", .help = "Do not start the gateway if it is not running"},
    OUTPUT_FLAG,
    {0},
};

const struct command command_status = {
    .name = "status",
    .summary = "Show whether the gateway answers",
    .flags = status_flags,
    .example = "status -o json",
    .run = status,
};

const struct command command_gateway_info = {
    .name = "info",
    .summary = "The same as 'status'",
    .flags = status_flags,
    .example = "gateway info",
    .run = status,
};

const struct command command_gateway_start = {
    .name = "start",
    .summary = "Start the gateway, as any command that needs it would",
    .example = "gateway start",
    .run = start,
};

const struct command command_gateway_stop = {
    .name = "stop",
    .summary = "Stop the gateway; sandboxes keep running",
    .example = "gateway stop",
    .run = stop,
};

const struct command command_gateway_list = {
    .name = "list",
    .summary = "List the gateways: the local one",
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "gateway list -o json",
    .run = list,
};

const struct command command_gateway_select = {
    .name = "select",
    .summary = "Succeed if the name is that of the local gateway",
    .operands = "[GATEWAY]",
    .max_operands = 1,
    .example = "gateway select local",
    .run = select_gateway,
};

const struct command command_gateway_serve = {.name = "serve", .run = serve};
