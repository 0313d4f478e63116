#include "cli/commands.h"

#include "base/settings.h"
#include "cli/choose.h"
#include "cli/output.h"
#include "gateway/client.h"

static const char *path_of(struct api *api, const char *sandbox, const char *key)
{
    const char *scope = sandbox ? api_path(api, "/v1/sandboxes/%s", sandbox) : "/v1";
    return arena_printf(api->arena, "%s/settings%s", scope, key ? api_path(api, "/%s", key) : "");
}

static void print_settings(const char *sandbox, yyjson_val *settings)
{
    if (sandbox)
        output_line(stdout, "Sandbox: %s", sandbox);
    else
        puts("Scope: global");
    puts("Settings:");
    yyjson_obj_iter keys = yyjson_obj_iter_with(settings);
    for (yyjson_val *key; (key = yyjson_obj_iter_next(&keys));) {
        yyjson_val *setting = yyjson_obj_iter_get_val(key);
        output_line(stdout, "  %s = %s (%s)", json_str(key).ptr, json_get_text(setting, "value"),
                    json_get_text(setting, "scope"));
    }
}

static int get(struct args *args, struct err *err)
{
    const char *sandbox;
    int code = choose_scope(args, &sandbox, err);
    if (code)
        return code;
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "GET", path_of(&api, sandbox, NULL), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (args_has(args, "json"))
        output_json(api.reply);
    else if (!output_structured(args, api.reply))
        print_settings(sandbox, yyjson_obj_get(api.reply, "settings"));
    return EXIT_SUCCESS;
}

/* Nobody is asked to agree to a change that would then be refused. */
static bool confirm_global(struct args *args, const char *key, const char *value, struct err *err)
{
    enum setting setting;
    if (!setting_find(key, &setting, err) ||
        (value && !setting_parse(&args->arena, setting, value, &value, err)))
        return false;
    const char *action = value ? arena_printf(&args->arena, "set %s=%s globally", key,
                                              setting_shown(&args->arena, setting, value))
                               : arena_printf(&args->arena, "delete the global setting %s", key);
    return choose_confirm(args, action, err);
}

static void print_change(struct arena *arena, const char *sandbox, yyjson_val *reply)
{
    const char *key = json_get_text(reply, "key");
    const char *scope = sandbox ? "sandbox" : "global";
    const char *owner = sandbox ? arena_printf(arena, " for %s", sandbox) : "";
    yyjson_val *deleted = yyjson_obj_get(reply, "deleted");
    if (!deleted)
        output_line(stdout, "✓ Set %s setting %s=%s%s", scope, key, json_get_text(reply, "value"),
                    owner);
    else if (yyjson_is_true(deleted))
        output_line(stdout, "✓ Deleted %s setting %s%s", scope, key, owner);
    else
        output_line(stdout, "· There was no %s setting %s%s", scope, key, owner);

    yyjson_val *effective = yyjson_obj_get(reply, "effective");
    if (sandbox && strcmp(json_get_text(effective, "scope"), "global") == 0)
        report("the global setting %s=%s stays in force; lift it with "
               "'ultari settings delete --global --key %s'",
               key, json_get_text(effective, "value"), key);
}

/* Sets, or with no --value deletes. */
static int change(struct args *args, struct err *err)
{
    const char *key = args_value(args, "key"), *value = args_value(args, "value"), *sandbox;
    int code = choose_scope(args, &sandbox, err);
    if (code)
        return code;
    if (!sandbox && !confirm_global(args, key, value, err))
        return EXIT_FAILURE;
    struct json body = json_object(&args->arena);
    if (value)
        json_add_text(body, "value", value);
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, value ? "PUT" : "DELETE", path_of(&api, sandbox, key), body, err))
        return EXIT_FAILURE;
    print_change(&args->arena, sandbox, api.reply);
    return EXIT_SUCCESS;
}

const struct command command_settings_get = {
    .name = "get",
    .summary = "Show the settings in force, and where each comes from",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "global", .help = "Show the global settings"},
            {.name = "json", .excludes = "output", .help = "The same as -o json"},
            OUTPUT_FLAG,
            {0},
        },
    .example = "settings get demo",
    .run = get,
};

const struct command command_settings_set = {
    .name = "set",
    .summary = "Change a setting of one sandbox, or of all",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "key", .value = "KEY", .required = true, .help = "As 'settings get' lists it"},
            {.name = "value",
             .value = "VALUE",
             .required = true,
             .secret = true,
             .help = "Its new value"},
            {.name = "global", .help = "For every sandbox, over its own value"},
            {.name = "yes", .help = "With --global, do not ask first"},
            {0},
        },
    .example = "settings set demo --key ocsf_json_enabled --value true",
    .run = change,
};

const struct command command_settings_delete = {
    .name = "delete",
    .summary = "Take a setting back",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "key", .value = "KEY", .required = true, .help = "The setting to delete"},
            {.name = "global", .help = "Delete the global value"},
            {.name = "yes", .help = "With --global, do not ask first"},
            {0},
        },
    .example = "settings delete --global --yes --key ocsf_json_enabled",
    .run = change,
};
