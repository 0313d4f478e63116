/* The commands about credentials that the gateway mints. */
#include "cli/commands.h"

#include "cli/listing.h"
#include "cli/output.h"
#include "cli/provider/source.h"

static const char *refresh_path(struct api *api, const struct args *args)
{
    const char *key = args_value(args, "credential-key");
    return key ? api_path(api, "/v1/providers/%s/refresh/%s", args_operand(args, 0), key)
               : api_path(api, "/v1/providers/%s/refresh", args_operand(args, 0));
}

static int status(struct args *args, struct err *err)
{
    struct arena *arena = &args->arena;
    AUTO_API struct api api = {.arena = arena};
    if (!api_call(&api, "GET", refresh_path(&api, args), API_NO_BODY, err))
        return EXIT_FAILURE;
    if (output_structured(args, api.reply))
        return EXIT_SUCCESS;
    struct table table = {.arena = arena};
    TABLE_ROW(&table, "CREDENTIAL_KEY", "STRATEGY", "STATUS", "EXPIRES_AT", "NEXT_REFRESH",
              "RECOVERY", "LAST_ERROR");
    yyjson_val *all = yyjson_obj_get(api.reply, "credentials"), *each;
    size_t i, count;
    yyjson_arr_foreach(all, i, count, each)
        TABLE_ROW(&table, json_get_text(each, "credential_key"), json_get_text(each, "strategy"),
                  json_get_text(each, "status"), listing_time(arena, each, "expires_at"),
                  listing_time(arena, each, "next_refresh_at"),
                  json_get_text(each, "recovery_action"), json_get_text(each, "last_error"));
    if (count)
        table_print(&table);
    else
        puts("No refresh is configured.");
    return EXIT_SUCCESS;
}

static bool read_material(struct args *args, struct json out, struct err *err)
{
    if (!source_pairs(args, "material", out, err))
        return false;
    for (const char *const *pair = args_values(args, "secret-material-env"); *pair; pair++) {
        struct str key, variable;
        if (!str_cut(str_from(*pair), '=', &key, &variable))
            variable = key;
        struct str value = str_trim(str_from(getenv(arena_cstr(&args->arena, variable))));
        if (!value.len)
            return fail(err, "--secret-material-env names a variable that is not set; it takes KEY "
                             "or KEY=VARIABLE, never a value");
        if (!source_add_secret(out, arena_cstr(&args->arena, key), value, err))
            return false;
    }
    return true;
}

static int announce(const struct args *args, const char *what)
{
    output_line(stdout, "%s %s of provider %s", what, args_value(args, "credential-key"),
                args_operand(args, 0));
    return EXIT_SUCCESS;
}

static int configure(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    struct json body = json_object(&args->arena);
    source_guard();
    json_add_text(body, "strategy", args_value(args, "strategy"));
    json_add_text(body, "expires_at", args_value(args, "credential-expires-at"));
    if (!read_material(args, json_add_object(body, "material"), err))
        return EXIT_USAGE;
    if (!api_call(&api, "PUT", refresh_path(&api, args), body, err))
        return EXIT_FAILURE;
    return announce(args, "✓ Configured refresh for");
}

static int rotate(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "POST", arena_printf(api.arena, "%s/rotate", refresh_path(&api, args)),
                  API_NO_BODY, err))
        return EXIT_FAILURE;
    return announce(args, "✓ Refreshed");
}

static int delete_refresh(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!api_call(&api, "DELETE", refresh_path(&api, args), API_NO_BODY, err))
        return EXIT_FAILURE;
    return announce(args, yyjson_is_true(yyjson_obj_get(api.reply, "deleted"))
                              ? "✓ Deleted refresh for"
                              : "· There is no refresh for");
}

#define ONE_PROVIDER .operands = "PROVIDER", .min_operands = 1, .max_operands = 1
#define KEY_FLAG(is_required) \
    { \
        .name = "credential-key", .value = "KEY", .required = (is_required), \
        .help = "The credential, by its variable" \
    }

static const struct command command_status_of_refresh = {
    .name = "status",
    .summary = "Show when keys expire, and how their last refresh went",
    ONE_PROVIDER,
    .flags = (const struct flag[]){KEY_FLAG(false), OUTPUT_FLAG, {0}},
    .example = "provider refresh status my-graph",
    .run = status,
};

static const struct command command_configure = {
    .name = "configure",
    .summary = "Store what a key is minted from",
    ONE_PROVIDER,
    .flags =
        (const struct flag[]){
            KEY_FLAG(true),
            {.name = "strategy",
             .value = "WORD",
             .help = "The profile's: oauth2-refresh-token, oauth2-client-credentials or script"},
            {.name = "material",
             .value = "K=V",
             .repeats = true,
             .secret = true,
             .help = "Such as client_id=...; repeatable"},
            {.name = "secret-material-env",
             .value = "K[=VARIABLE]",
             .repeats = true,
             .secret = true,
             .help = "The same, read from a variable; repeatable"},
            /* All material is kept secret. */
            {.name = "secret-material-key", .value = "K", .repeats = true},
            {.name = "credential-expires-at",
             .value = "TIME",
             .help = "Keep the present value until shortly before this"},
            {0},
        },
    .example = "provider refresh configure my-graph --credential-key GRAPH_TOKEN --material "
               "client_id=ID --secret-material-env client_secret=SECRET",
    .run = configure,
};

static const struct command command_rotate = {
    .name = "rotate",
    .summary = "Mint a key now",
    ONE_PROVIDER,
    .flags = (const struct flag[]){KEY_FLAG(true), {0}},
    .example = "provider refresh rotate my-graph --credential-key GRAPH_TOKEN",
    .run = rotate,
};

static const struct command command_delete = {
    .name = "delete",
    .summary = "Stop refreshing a key, and delete its material",
    ONE_PROVIDER,
    .flags = (const struct flag[]){KEY_FLAG(true), {0}},
    .example = "provider refresh delete my-graph --credential-key GRAPH_TOKEN",
    .run = delete_refresh,
};

const struct command command_provider_refresh = {
    .name = "refresh",
    .summary = "Work with keys that are minted and renewed",
    .example = "provider refresh status my-graph",
    .subcommands = (const struct command *const[]){&command_status_of_refresh, &command_configure,
                                                   &command_rotate, &command_delete, NULL},
};
