/* `hook`: Lua scripts that approve and reject. */
#include "base/file.h"
#include "base/pathname.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "plugins/script.h"
#include "policy/print.h"

#include <unistd.h>

static bool add_source(const char *file, struct json body, struct err *err)
{
    AUTO_BUF struct buf source = {0};
    if (!file_read(file, SCRIPT_SOURCE_MAX, &source, err))
        return false;
    if (!utf8_valid(buf_str(&source)) || str_has(buf_str(&source), '\0'))
        return fail(err, "%s is not UTF-8 text; save it as that", file);
    json_add_str(body, "source", buf_str(&source));
    return true;
}

static const char *name_of(struct arena *arena, const char *file)
{
    struct str name = pathname_last(str_from(file));
    if (str_ends(name, STR(".lua")))
        name.len -= strlen(".lua");
    return arena_cstr(arena, name);
}

static void note_mode(yyjson_val *reply)
{
    if (strcmp(json_get_text(reply, "mode"), "manual") == 0)
        report("hooks are inactive where the approval mode is manual, as it is by default; use "
               "'--approval-mode hook', or 'ultari settings set --global --key "
               "proposal_approval_mode --value hook'");
}

static int add(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *file = args_operand(args, 0), *name = args_value(args, "name");
    struct json body = json_object(&args->arena);
    name = name ? name : name_of(&args->arena, file);
    if (!add_source(file, body, err) ||
        !api_call(&api, "PUT", api_path(&api, "/v1/hooks/%s", name), body, err))
        return EXIT_FAILURE;
    if (!output_structured(args, api.reply))
        output_line(stdout, "✓ %s hook %s (sha256: %.*s)",
                    yyjson_is_true(yyjson_obj_get(api.reply, "replaced")) ? "Replaced" : "Added",
                    name, POLICY_HASH_SHOWN, json_get_text(api.reply, "hash"));
    note_mode(api.reply);
    return EXIT_SUCCESS;
}

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "GET", "/v1/hooks", API_NO_BODY, err))
        return EXIT_FAILURE;
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "NAME", "SHA-256", "ADDED");
    yyjson_arr_iter hooks = yyjson_arr_iter_with(yyjson_obj_get(api.reply, "hooks"));
    for (yyjson_val *hook; (hook = yyjson_arr_iter_next(&hooks));)
        TABLE_ROW(
            &table, json_get_text(hook, "name"),
            arena_printf(&args->arena, "%.*s", POLICY_HASH_SHOWN, json_get_text(hook, "hash")),
            listing_time(&args->arena, hook, "added_at"));
    if (!hooks.max) {
        puts("No hooks.");
        return EXIT_SUCCESS;
    }
    table_print(&table);
    note_mode(api.reply);
    return EXIT_SUCCESS;
}

static int remove_hook(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *name = name_of(&args->arena, args_operand(args, 0));
    if (!api_call(&api, "DELETE", api_path(&api, "/v1/hooks/%s", name), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (!yyjson_is_true(yyjson_obj_get(api.reply, "deleted"))) {
        err_set(err, "there is no hook '%.80s'; see 'ultari hook list'", name);
        return EXIT_FAILURE;
    }
    output_line(stdout, "✓ Removed hook %s", name);
    return EXIT_SUCCESS;
}

static int read_trial(struct args *args, struct json body, struct err *err)
{
    static const char *const texts[] = {"sandbox", "host", "method", "path"};
    const char *binary = args_value(args, "binary");
    uint64_t port = 443;
    if (!args_number(args, "port", UINT16_MAX, &port, err))
        return EXIT_USAGE;
    if (!args_has(args, "host") && !args_has(args, "chunk-id")) {
        err_set(err,
                "there is nothing to test the hook on; give --host, or --sandbox and --chunk-id");
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        json_add_text(body, texts[i], args_value(args, texts[i]));
    json_add_text(body, "chunk_id", args_value(args, "chunk-id"));
    json_add_text(body, "binary", binary ? binary : "/usr/bin/curl");
    json_add_int(body, "port", (int64_t)port);
    return EXIT_SUCCESS;
}

static int test(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *file = args_operand(args, 0);
    struct json body = json_object(&args->arena);
    int code = read_trial(args, body, err);
    if (code)
        return code;
    bool is_file =
        strchr(file, '/') || str_ends(str_from(file), STR(".lua")) || access(file, F_OK) == 0;
    if ((is_file && !add_source(file, body, err)) ||
        !api_call(&api, "POST", api_path(&api, "/v1/hooks/%s/test", name_of(&args->arena, file)),
                  body, err))
        return EXIT_FAILURE;
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    const char *reason = json_get_text(api.reply, "reason");
    output_line(stdout, "%s%s%s%s", json_get_text(api.reply, "verdict"),
                yyjson_is_true(yyjson_obj_get(api.reply, "read_only")) ? " (read-only)" : "",
                *reason ? ": " : "", reason);
    return EXIT_SUCCESS;
}

static const struct command hook_add = {
    .name = "add",
    .summary = "Store a copy of a hook, in place of any of that name",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "name", .value = "HOOK", .help = "Its name (default: the file's)"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "hook add registries.lua",
    .run = add,
};

static const struct command hook_list = {
    .name = "list",
    .summary = "List the hooks, in the order in which they run",
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "hook list",
    .run = list,
};

static const struct command hook_remove = {
    .name = "remove",
    .summary = "Remove a hook; what it approved stays",
    .operands = "HOOK",
    .min_operands = 1,
    .max_operands = 1,
    .example = "hook remove registries",
    .run = remove_hook,
};

static const struct command hook_test = {
    .name = "test",
    .summary = "Show what a file or a stored hook would decide, and change nothing",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "host",
             .value = "HOST",
             .excludes = "chunk-id",
             .help = "Try the draft of a denied call to this host"},
            {.name = "port", .value = "PORT", .excludes = "chunk-id", .help = "Its port (443)"},
            {.name = "binary",
             .value = "PATH",
             .excludes = "chunk-id",
             .help = "Its caller (/usr/bin/curl)"},
            {.name = "method",
             .value = "METHOD",
             .excludes = "chunk-id",
             .help = "With --path, a denied request"},
            {.name = "path",
             .value = "PATH",
             .excludes = "chunk-id",
             .help = "That request's path"},
            {.name = "sandbox",
             .value = "NAME",
             .help = "Under this sandbox's policy (default: no network)"},
            {.name = "chunk-id", .value = "ID", .help = "Try this chunk of that sandbox"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "hook test registries.lua --host pypi.org",
    .run = test,
};

const struct command command_hook = {
    .name = "hook",
    .summary = "Work with the Lua scripts that approve and reject rules",
    .example = "hook add registries.lua",
    SUBCOMMANDS(&hook_add, &hook_list, &hook_remove, &hook_test),
};
