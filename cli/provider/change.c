/* The commands that create, update and delete providers. */
#include "cli/commands.h"

#include "cli/output.h"
#include "cli/provider/profile_fetch.h"
#include "cli/provider/source.h"
#include "cli/provider/wait.h"

#define EXISTING_FLAG \
    { \
        .name = "from-existing", .excludes = "credential|runtime-credentials", \
        .help = "Take the keys that you already have, as the profile finds them" \
    }
#define CREDENTIAL_FLAG \
    { \
        .name = "credential", .value = "KEY[=VALUE]", .repeats = true, .secret = true, \
        .help = "A key; with no value, that of the variable KEY; repeatable" \
    }
#define CONFIG_FLAG \
    { \
        .name = "config", .value = "K=V", .repeats = true, \
        .help = "A setting that is not secret, such as base_url; repeatable" \
    }

/* A sandbox that fails to take the change does not keep the others from being waited for. */
static int await_users(struct api *api, struct args *args, uint64_t seconds)
{
    yyjson_val *provider = api->reply, *sandbox;
    int worst = EXIT_SUCCESS;
    size_t i, count;
    yyjson_arr_foreach(yyjson_obj_get(provider, "sandboxes"), i, count, sandbox) {
        struct err err = {0};
        int code = provider_wait(api, args, json_str(sandbox).ptr, json_get_text(provider, "name"),
                                 seconds, &err);
        if (api->status == 404)
            continue;
        if (err.text[0])
            report("%s", err.text);
        worst = code ? code : worst;
    }
    api->reply = provider;
    return worst;
}

static int conclude(struct api *api, struct args *args, const char *verb, uint64_t seconds)
{
    int code = await_users(api, args, seconds);
    if (!output_structured(args, api->reply))
        output_line(stdout, "✓ %s provider %s", verb, json_get_text(api->reply, "name"));
    return code;
}

static bool is_minted(const struct profile *profile, struct err *err)
{
    FOR_EACH(credential, profile->credentials)
        if (credential->refresh.strategy || credential->token_grant.kind != DOC_NULL)
            return true;
    return !profile->credentials.count ||
           fail(err,
                "profile '%s' has no credential that is minted at run time; give --from-existing "
                "or --credential",
                profile->id.ptr);
}

static bool add_values(struct api *api, struct args *args, struct json config, struct json body,
                       struct err *err)
{
    const char *type = args_value(args, "type");
    bool global = args_has(args, "global-profile");
    struct profile profile;
    if (args_has(args, "from-existing"))
        return source_existing(api, type, global, config, body, err);
    json_add_copy(body, "config", json_freeze(config));
    return profile_fetch(api, type, global, json_freeze(config), &profile, err) &&
           (!args_has(args, "runtime-credentials") || is_minted(&profile, err)) &&
           source_given(args, &profile, json_add_object(body, "credentials"), err);
}

static int create(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    struct json body = json_object(&args->arena), config = json_object(&args->arena);
    uint64_t seconds;
    source_guard();
    json_add_text(body, "name", args_value(args, "name"));
    json_add_text(body, "type", args_value(args, "type"));
    json_add_bool(body, "global_profile", args_has(args, "global-profile"));
    json_add_bool(body, "replace", args_has(args, "replace"));
    if (!provider_wait_seconds(args, &seconds, err) || !source_pairs(args, "config", config, err) ||
        !source_pairs(args, "label", json_add_object(body, "labels"), err) ||
        !source_pairs(args, "credential-expires-at", json_add_object(body, "credential_expires_at"),
                      err))
        return EXIT_USAGE;
    if (!add_values(&api, args, config, body, err) ||
        !api_call(&api, "POST", "/v1/providers", body, err))
        return EXIT_FAILURE;
    bool replaced = yyjson_is_true(yyjson_obj_get(api.reply, "replaced"));
    return conclude(&api, args, replaced ? "Replaced" : "Created", seconds);
}

static bool add_new_values(struct api *api, struct args *args, const char *path,
                           yyjson_val *changes, struct json out, struct err *err)
{
    struct profile profile;
    if (!api_call(api, "GET", path, API_NO_BODY, err))
        return false;
    yyjson_val *stored = api->reply;
    yyjson_val *config = json_merge_texts(api->arena, yyjson_obj_get(stored, "config"), changes);
    return profile_fetch(api, json_get_text(stored, "type"),
                         yyjson_is_true(yyjson_obj_get(stored, "global_profile")), config, &profile,
                         err) &&
           (args_has(args, "from-existing")
                ? source_discover(api->arena, &profile, config, out, err)
                : source_given(args, &profile, out, err));
}

static int update(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *path = api_path(&api, "/v1/providers/%s", args_operand(args, 0));
    struct json body = json_object(&args->arena), config = json_add_object(body, "config");
    uint64_t seconds;
    source_guard();
    if (!args_has(args, "from-existing") && !args_has(args, "credential") &&
        !args_has(args, "config") && !args_has(args, "credential-expires-at")) {
        err_set(err, "nothing to change; give --from-existing, --credential, --config or "
                     "--credential-expires-at");
        return EXIT_USAGE;
    }
    if (!provider_wait_seconds(args, &seconds, err) || !source_pairs(args, "config", config, err) ||
        !source_pairs(args, "credential-expires-at", json_add_object(body, "credential_expires_at"),
                      err))
        return EXIT_USAGE;
    if (!add_new_values(&api, args, path, json_freeze(config), json_add_object(body, "credentials"),
                        err) ||
        !api_call(&api, "PATCH", path, body, err))
        return EXIT_FAILURE;
    return conclude(&api, args, "Updated", seconds);
}

static int delete_providers(struct args *args, struct err *err)
{
    (void)err;
    AUTO_API struct api api = {.arena = &args->arena};
    int code = EXIT_SUCCESS;
    for (size_t i = 0; i < args->operand_count; i++) {
        const char *name = args->operands[i];
        struct err why;
        if (!api_call(&api, "DELETE", api_path(&api, "/v1/providers/%s", name), API_NO_BODY,
                      &why)) {
            report("%s", why.text);
            code = EXIT_FAILURE;
        } else if (yyjson_is_true(yyjson_obj_get(api.reply, "deleted"))) {
            output_line(stdout, "✓ Deleted provider %s", name);
        } else {
            output_line(stdout, "· There is no provider %s", name);
        }
    }
    return code;
}

#define EXPIRY_FLAG \
    { \
        .name = "credential-expires-at", .value = "KEY=TIME", .repeats = true, \
        .help = "When a key stops being sent: RFC 3339 or epoch ms, 0 for never; repeatable" \
    }

const struct command command_provider_create = {
    .name = "create",
    .summary = "Store keys that sandboxes can use but never read",
    .flags =
        (const struct flag[]){
            {.name = "name", .value = "PROVIDER", .required = true, .help = "Its name"},
            {.name = "type", .value = "ID", .required = true, .help = "One of 'profile list'"},
            EXISTING_FLAG,
            CREDENTIAL_FLAG,
            {.name = "runtime-credentials", .help = "Its keys are minted; see 'provider refresh'"},
            CONFIG_FLAG,
            EXPIRY_FLAG,
            {.name = "label", .value = "K=V", .repeats = true, .help = "A label; repeatable"},
            {.name = "global-profile", .help = "Use the global profile, though another hides it"},
            {.name = "replace", .help = "Replace the provider of this name, if there is one"},
            PROVIDER_WAIT_FLAGS,
            OUTPUT_FLAG,
            REFUSED_FLAG("from-gcloud-adc",
                         "give its refresh token to 'provider refresh configure'"),
            REFUSED_FLAG("from-oidc-token", "there is no sign-in here; use --credential"),
            {0},
        },
    .example = "provider create --name my-claude --type claude-code --from-existing",
    .run = create,
};

const struct command command_provider_update = {
    .name = "update",
    .summary = "Change a provider's keys or config, in running sandboxes too",
    .operands = "PROVIDER",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            EXISTING_FLAG,
            CREDENTIAL_FLAG,
            CONFIG_FLAG,
            EXPIRY_FLAG,
            PROVIDER_WAIT_FLAGS,
            OUTPUT_FLAG,
            {0},
        },
    .example = "provider update my-claude --credential ANTHROPIC_API_KEY",
    .run = update,
};

const struct command command_provider_delete = {
    .name = "delete",
    .summary = "Delete providers that no sandbox uses",
    .operands = "PROVIDER...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .example = "provider delete my-claude",
    .run = delete_providers,
};
