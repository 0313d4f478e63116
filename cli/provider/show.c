/* The commands that show and check providers. None of them is ever told a value. */
#include "cli/commands.h"

#include "cli/choose.h"
#include "cli/listing.h"
#include "cli/output.h"

static const char *joined(struct arena *arena, yyjson_val *provider, const char *member)
{
    return listing_join(arena, yyjson_obj_get(provider, member));
}

static int get(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    AUTO_API struct api api = {.arena = arena};
    if (!api_call(&api, "GET", api_path(&api, "/v1/providers/%s", args_operand(args, 0)),
                  API_NO_BODY, err))
        return EXIT_FAILURE;
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    listing_field("Name", json_get_text(api.reply, "name"));
    listing_field("Type", json_get_text(api.reply, "type"));
    listing_field("Created", listing_time(arena, api.reply, "created_at"));
    listing_field("Credential keys", joined(arena, api.reply, "credential_keys"));
    listing_field("Expires", joined(arena, api.reply, "credential_expires_at"));
    listing_field("Config", joined(arena, api.reply, "config"));
    listing_field("Labels", joined(arena, api.reply, "labels"));
    listing_field("Sandboxes", joined(arena, api.reply, "sandboxes"));
    return EXIT_SUCCESS;
}

static int print_list(struct args *args, struct api *api, const char *path, struct err *err)
{
    if (!listing_fetch(api, args, path, "providers", err))
        return api->status == 400 ? EXIT_USAGE : EXIT_FAILURE;
    if (output_structured(args, api->reply))
        return EXIT_SUCCESS;
    struct table table = {.arena = &args->arena};
    TABLE_ROW(&table, "NAME", "TYPE", "CREDENTIAL_KEYS", "CONFIG");
    yyjson_val *all = yyjson_obj_get(api->reply, "providers"), *each;
    size_t i, count;
    yyjson_arr_foreach(all, i, count, each) {
        if (args_has(args, "names"))
            output_line(stdout, "%s", json_get_text(each, "name"));
        TABLE_ROW(&table, json_get_text(each, "name"), json_get_text(each, "type"),
                  joined(table.arena, each, "credential_keys"),
                  joined(table.arena, each, "config"));
    }
    if (!args_has(args, "names") && count)
        table_print(&table);
    else if (!args_has(args, "names"))
        puts("No providers found.");
    listing_note_more(api->reply);
    return EXIT_SUCCESS;
}

static int list(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *selector = args_value(args, "label-selector");
    return print_list(args, &api, api_path(&api, "/v1/providers?selector=%s", selector), err);
}

static int list_attached(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *name;
    if (!choose_sandbox(&args->arena, args_operand(args, 0), &name, err))
        return EXIT_FAILURE;
    return print_list(args, &api, api_path(&api, "/v1/sandboxes/%s/providers?", name), err);
}

static int verify(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *name = args_operand(args, 0);
    if (!api_call(&api, "POST", api_path(&api, "/v1/providers/%s/verify", name), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (!yyjson_is_true(yyjson_obj_get(api.reply, "verified"))) {
        err_set(err, "provider '%s' did not pass: %s", name, json_get_text(api.reply, "error"));
        return EXIT_FAILURE;
    }
    output_line(stdout, "✓ Verified provider %s", name);
    return EXIT_SUCCESS;
}

#define NAMES_FLAG \
    { \
        .name = "names", .excludes = "output", .help = "Print only their names" \
    }

const struct command command_provider_get = {
    .name = "get",
    .summary = "Show a provider, without its values",
    .operands = "PROVIDER",
    .min_operands = 1,
    .max_operands = 1,
    .flags = (const struct flag[]){OUTPUT_FLAG, {0}},
    .example = "provider get my-claude",
    .run = get,
};

const struct command command_provider_list = {
    .name = "list",
    .summary = "List providers",
    .flags =
        (const struct flag[]){
            {.name = "label-selector", .value = "K=V,...", .help = "Only those with these labels"},
            NAMES_FLAG,
            PAGE_FLAGS,
            OUTPUT_FLAG,
            {0},
        },
    .example = "provider list",
    .run = list,
};

const struct command command_provider_verify = {
    .name = "verify",
    .summary = "Ask the service whether it takes a provider's key",
    .operands = "PROVIDER",
    .min_operands = 1,
    .max_operands = 1,
    .example = "provider verify my-claude",
    .run = verify,
};

const struct command command_sandbox_provider_list = {
    .name = "list",
    .summary = "List the providers attached to a sandbox",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags = (const struct flag[]){NAMES_FLAG, PAGE_FLAGS, OUTPUT_FLAG, {0}},
    .example = "sandbox provider list demo",
    .run = list_attached,
};
