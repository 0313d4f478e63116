/* The commands that show, stop and delete sandboxes. */
#include "cli/commands.h"

#include "cli/choose.h"
#include "cli/output.h"
#include "gateway/client.h"

/* Listing */

static const char *joined_labels(struct arena *arena, yyjson_val *labels)
{
    AUTO_BUF struct buf text = {0};
    yyjson_obj_iter keys = yyjson_obj_iter_with(labels);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));)
        buf_printf(&text, "%s%s=%s", text.len ? "," : "", json_str(key).ptr,
                   json_str(yyjson_obj_iter_get_val(key)).ptr);
    return arena_cstr(arena, buf_str(&text));
}

/* From 2026-01-31T12:00:00Z. */
static const char *created(struct arena *arena, yyjson_val *sandbox)
{
    struct str time = str_from(json_get_text(sandbox, "created_at"));
    return arena_printf(arena, "%.*s %.*s", STR_ARG(str_head(time, 10)),
                        STR_ARG(str_head(str_skip(time, 11), 8)));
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
        TABLE_ROW(&table, json_get_text(each, "name"), created(&args->arena, each),
                  json_get_text(each, "phase"));
    }
    if (!only && yyjson_arr_size(sandboxes))
        table_print(&table);
    else if (!only)
        puts("No sandboxes found.");
}

static bool fetch_page(struct api *api, const char *selector, bool past_runs, const char *size,
                       const char *token, struct err *err)
{
    const char *path = api_path(api, "/v1/sandboxes?selector=%s&all=%s&page_size=%s&page_token=%s",
                                selector, past_runs ? "true" : "", size, token);
    return api_call(api, "GET", path, API_NO_BODY, err);
}

/* Unless the user pages, all of them: a script would not notice that the list was cut. */
static bool fetch_all(struct api *api, const char *selector, bool past_runs, struct err *err)
{
    struct json whole = json_object(api->arena), all = json_add_array(whole, "sandboxes");
    const char *token = "";
    do {
        if (!fetch_page(api, selector, past_runs, "1000", token, err))
            return false;
        yyjson_arr_iter page = yyjson_arr_iter_with(yyjson_obj_get(api->reply, "sandboxes"));
        for (yyjson_val *each; (each = yyjson_arr_iter_next(&page));)
            json_add_copy(all, NULL, each);
        token = json_get_text(api->reply, "next_page_token");
    } while (*token);
    json_add_text(whole, "next_page_token", "");
    api->reply = json_freeze(whole);
    return true;
}

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *selector = args_value(args, "selector"), *size = args_value(args, "page-size"),
               *token = args_value(args, "page-token");
    bool past_runs = args_has(args, "all");
    if (size || token ? !fetch_page(&api, selector, past_runs, size, token, err)
                      : !fetch_all(&api, selector, past_runs, err))
        return api.status == 400 ? EXIT_USAGE : EXIT_FAILURE;
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    print_list(args, yyjson_obj_get(api.reply, "sandboxes"));
    token = json_get_text(api.reply, "next_page_token");
    if (*token)
        output_line(stderr, "There are more: --page-token %s", token);
    return EXIT_SUCCESS;
}

/* Showing one */

static void print_text(const char *title, const char *text)
{
    if (*text)
        output_line(stdout, "%s: %s", title, text);
}

static void print_number(const char *title, yyjson_val *number)
{
    if (yyjson_is_int(number))
        output_line(stdout, "%s: %jd", title, (intmax_t)yyjson_get_sint(number));
}

static void print_sandbox(struct arena *arena, yyjson_val *sandbox)
{
    print_text("Id", json_get_text(sandbox, "id"));
    print_text("Name", json_get_text(sandbox, "name"));
    print_text("Phase", json_get_text(sandbox, "phase"));
    print_text("Reason", json_get_text(sandbox, "reason"));
    print_text("Message", json_get_text(sandbox, "message"));
    print_number("Exit code", yyjson_obj_get(sandbox, "exit_code"));
    if (json_get_int(sandbox, "restarts"))
        print_number("Restarts", yyjson_obj_get(sandbox, "restarts"));
    print_text("Created", created(arena, sandbox));
    print_text("Work directory", json_get_text(sandbox, "workdir"));
    print_text("Labels", joined_labels(arena, yyjson_obj_get(sandbox, "labels")));
    print_text("Policy source", json_get_text(sandbox, "policy_source"));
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
    if (!fetch_all(api, NULL, false, err))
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
            {.name = "page-size", .value = "COUNT", .help = "Print at most this many"},
            {.name = "page-token", .value = "TOKEN", .help = "Go on where a page ended"},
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
