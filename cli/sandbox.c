/* The commands that show, stop and delete sandboxes. */
#include "cli/commands.h"

#include "cli/choose.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "drivers/driver.h"

/* Listing */

/* A cluster has many ways to keep a sandbox waiting, or to end it. */
static const char *phase_of(struct arena *arena, yyjson_val *sandbox)
{
    struct err unknown;
    const struct driver *driver = driver_find(json_get_text(sandbox, "driver"), &unknown);
    const char *phase = json_get_text(sandbox, "phase"), *reason = json_get_text(sandbox, "reason");
    return driver && driver_is_remote(driver) && *reason
               ? arena_printf(arena, "%s (%s)", phase, reason)
               : phase;
}

static void print_list(struct args *args, yyjson_val *sandboxes)
{
    const char *only = args_has(args, "ids") ? "id" : NULL;
    if (args_has(args, "names"))
        only = "name";
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "NAME", "CREATED", "PHASE");
    yyjson_arr_iter all = yyjson_arr_iter_with(sandboxes);
    for (yyjson_val *each; (each = yyjson_arr_iter_next(&all));) {
        if (only)
            output_line(stdout, "%s", json_get_text(each, only));
        TABLE_ROW(&table, json_get_text(each, "name"),
                  listing_time(&args->arena, each, "created_at"), phase_of(&args->arena, each));
    }
    if (!only && yyjson_arr_size(sandboxes))
        table_print(&table);
    else if (!only)
        puts("No sandboxes found.");
}

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *path = api_path(&api, "/v1/sandboxes?selector=%s&all=%s",
                                args_value(args, "selector"), args_has(args, "all") ? "true" : "");
    if (!listing_fetch(&api, args, path, "sandboxes", err))
        return api.status == 400 ? EXIT_USAGE : EXIT_FAILURE;
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    print_list(args, yyjson_obj_get(api.reply, "sandboxes"));
    listing_note_more(api.reply);
    return EXIT_SUCCESS;
}

/* Showing one */

static void print_number(const char *title, yyjson_val *number)
{
    if (yyjson_is_int(number))
        output_line(stdout, "%s: %jd", title, (intmax_t)yyjson_get_sint(number));
}

static void print_sandbox(struct arena *arena, yyjson_val *sandbox)
{
    listing_field("Id", json_get_text(sandbox, "id"));
    listing_field("Name", json_get_text(sandbox, "name"));
    listing_field("Phase", json_get_text(sandbox, "phase"));
    listing_field("Reason", json_get_text(sandbox, "reason"));
    listing_field("Message", json_get_text(sandbox, "message"));
    print_number("Exit code", yyjson_obj_get(sandbox, "exit_code"));
    if (json_get_int(sandbox, "restarts"))
        print_number("Restarts", yyjson_obj_get(sandbox, "restarts"));
    listing_field("Created", listing_time(arena, sandbox, "created_at"));
    listing_field("Driver", json_get_text(sandbox, "driver"));
    listing_field("Image", json_get_text(sandbox, "image"));
    listing_field("Work directory", json_get_text(sandbox, "workdir"));
    listing_field("Labels", listing_join(arena, yyjson_obj_get(sandbox, "labels")));
    listing_field("Policy source", json_get_text(sandbox, "policy_source"));
    print_number("Revision", yyjson_obj_get(sandbox, "revision"));
    puts("Policy:");
    output_block(json_str(yyjson_obj_get(sandbox, "policy")), 2);
}

static int get(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *name;
    if (!choose_sandbox(&args->arena, args_operand(args, 0), &name, err) ||
        !api_call(&api, "GET", api_path(&api, "/v1/sandboxes/%s", name), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (args_has(args, "policy-only"))
        output_block(json_str(yyjson_obj_get(api.reply, "policy")), 0);
    else if (!output_structured(args, api.reply))
        print_sandbox(&args->arena, api.reply);
    return EXIT_SUCCESS;
}

/* Stopping and deleting */

static int stop(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *name;
    if (!choose_sandbox(&args->arena, args_operand(args, 0), &name, err) ||
        !api_call(&api, "POST", api_path(&api, "/v1/sandboxes/%s/stop", name), API_NO_BODY, err))
        return EXIT_FAILURE;
    output_line(stdout, "✓ Stopped sandbox %s", name);
    return EXIT_SUCCESS;
}

static bool delete_one(struct api *api, const char *name)
{
    struct err err;
    if (!api_call(api, "DELETE", api_path(api, "/v1/sandboxes/%s", name), API_NO_BODY, &err)) {
        report("cannot delete sandbox '%s': %s", name, err.text);
        return false;
    }
    choose_forget(name);
    if (yyjson_is_true(yyjson_obj_get(api->reply, "deleted")))
        output_line(stdout, "✓ Deleted sandbox %s", name);
    else
        output_line(stdout, "· There is no sandbox %s", name);
    return true;
}

static int delete_all(struct api *api, struct err *err)
{
    if (!listing_fetch_all(api, "/v1/sandboxes?", "sandboxes", err))
        return EXIT_FAILURE;
    yyjson_val *sandboxes = yyjson_obj_get(api->reply, "sandboxes");
    if (!yyjson_arr_size(sandboxes))
        puts("No sandboxes found.");
    int code = EXIT_SUCCESS;
    yyjson_arr_iter all = yyjson_arr_iter_with(sandboxes);
    for (yyjson_val *each; (each = yyjson_arr_iter_next(&all));)
        if (!delete_one(api, json_get_text(each, "name")))
            code = EXIT_FAILURE;
    return code;
}

static int delete_sandboxes(struct args *args, struct err *err)
{
    /* Removing files takes as long as it takes. */
    AUTO_API struct api api = {.arena = &args->arena, .timeout_ms = API_FOREVER};
    if (args_has(args, "all") == (args->operand_count > 0)) {
        err_set(err, "name the sandboxes to delete, or give --all, but not both");
        return EXIT_USAGE;
    }
    if (args_has(args, "all"))
        return delete_all(&api, err);
    int code = EXIT_SUCCESS;
    for (size_t i = 0; i < args->operand_count; i++)
        if (!delete_one(&api, args->operands[i]))
            code = EXIT_FAILURE;
    return code;
}

const struct command command_sandbox_list = {
    .name = "list",
    .summary = "List sandboxes",
    .flags =
        (const struct flag[]){
            {.name = "selector", .value = "K=V,...", .help = "Only those with all these labels"},
            {.name = "all", .help = "Also runs that have ended"},
            {.name = "ids", .excludes = "names|output", .help = "Print only their ids"},
            {.name = "names", .excludes = "output", .help = "Print only their names"},
            PAGE_FLAGS,
            OUTPUT_FLAG,
            {0},
        },
    .example = "sandbox list --selector team=ml",
    .run = list,
};

const struct command command_sandbox_get = {
    .name = "get",
    .summary = "Show a sandbox, with the policy in force",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "policy-only", .excludes = "output", .help = "Print only the policy"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "sandbox get demo -o json",
    .run = get,
};

const struct command command_sandbox_stop = {
    .name = "stop",
    .summary = "End a sandbox's processes, and keep its files and policy",
    .operands = "[NAME]",
    .max_operands = 1,
    .example = "sandbox stop demo",
    .run = stop,
};

const struct command command_sandbox_delete = {
    .name = "delete",
    .summary = "Delete sandboxes, with their private files and logs",
    .operands = "[NAME...]",
    .max_operands = SIZE_MAX,
    .flags =
        (const struct flag[]){
            {.name = "all", .help = "Every one that 'sandbox list' shows"},
            {0},
        },
    .example = "sandbox delete demo",
    .run = delete_sandboxes,
};
