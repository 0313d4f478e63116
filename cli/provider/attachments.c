/* The commands that attach providers to a sandbox and take them away. */
#include "cli/commands.h"

#include "cli/output.h"
#include "cli/provider/profile_fetch.h"
#include "cli/provider/wait.h"
#include "drivers/programs.h"

/* It waits with or without --wait, so that the next command finds the change made. */
static int change(struct args *args, struct api *api, const char *method, struct err *err)
{
    const char *sandbox = args_operand(args, 0), *provider = args_operand(args, 1);
    uint64_t seconds;
    if (!provider_wait_seconds(args, &seconds, err))
        return EXIT_USAGE;
    if (!api_call(api, method, api_path(api, "/v1/sandboxes/%s/providers/%s", sandbox, provider),
                  API_NO_BODY, err))
        return EXIT_FAILURE;
    bool changed = yyjson_is_true(yyjson_obj_get(api->reply, "changed"));
    bool attached = yyjson_is_true(yyjson_obj_get(api->reply, "attached"));
    int code = provider_wait(api, args, sandbox, provider, seconds, err);
    if (code || output_structured(args, api->reply))
        return code;
    if (!changed)
        output_line(stdout, "· Provider %s is %s attached to sandbox %s", provider,
                    attached ? "already" : "not", sandbox);
    else if (attached)
        output_line(stdout, "✓ Attached provider %s to sandbox %s", provider, sandbox);
    else
        output_line(stdout, "✓ Detached provider %s from sandbox %s", provider, sandbox);
    return EXIT_SUCCESS;
}

static void warn_if_unusable(struct api *api, const char *sandbox, const char *name)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct profile profile;
    struct err ignored; /* it is attached either way */
    if (!api_call(api, "GET", api_path(api, "/v1/providers/%s", name), API_NO_BODY, &ignored) ||
        !profile_fetch(api, json_get_text(api->reply, "type"),
                       yyjson_is_true(yyjson_obj_get(api->reply, "global_profile")),
                       yyjson_obj_get(api->reply, "config"), &profile, &ignored) ||
        !api_call(api, "GET", api_path(api, "/v1/sandboxes/%s", sandbox), API_NO_BODY, &ignored) ||
        !policy_parse_effective("policy", json_str(yyjson_obj_get(api->reply, "policy")), &policy,
                                &ignored) ||
        !profile.endpoints.count || *json_get_text(api->reply, "image"))
        return;
    struct programs programs = {api->arena, policy,
                                yyjson_get_str(yyjson_obj_get(api->reply, "workdir")),
                                .search_path = getenv("PATH")};
    if (strcmp(json_get_text(api->reply, "policy_source"), "global") == 0) {
        report("a global policy is in force, so the provider's rules are not");
    } else if (!programs_has_any(&programs, profile.binaries.items, profile.binaries.count)) {
        programs_find(&programs, NULL);
        report("no program that profile '%s' lists is in sandbox '%s'; %s", profile.id.ptr, sandbox,
               programs_has_any(&programs, profile.binaries.items, profile.binaries.count)
                   ? "stop and start the sandbox to bring in this host's"
                   : "install one, or add yours to the profile's binaries");
    }
}

static int attach(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    int code = change(args, &api, "PUT", err);
    if (!code)
        warn_if_unusable(&api, args_operand(args, 0), args_operand(args, 1));
    return code;
}

static int detach(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    return change(args, &api, "DELETE", err);
}

static int status(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    const char *sandbox = args_operand(args, 0), *provider = args_operand(args, 1);
    uint64_t seconds;
    if (!provider_wait_seconds(args, &seconds, err))
        return EXIT_USAGE;
    int code =
        provider_wait(&api, args, sandbox, provider, args_has(args, "wait") ? seconds : 0, err);
    if (api.status == 200 && !output_structured(args, api.reply))
        output_line(stdout, "Provider %s is %s sandbox %s: %s", provider,
                    yyjson_is_true(yyjson_obj_get(api.reply, "attached")) ? "attached to"
                                                                          : "not attached to",
                    sandbox, json_get_text(api.reply, "state"));
    return code;
}

static const struct flag flags[] = {
    PROVIDER_WAIT_FLAGS,
    OUTPUT_FLAG,
    REFUSED_FLAG("receipt", "the state shown is that of the latest change; leave it out"),
    {0},
};

#define SANDBOX_AND_PROVIDER \
    .operands = "NAME PROVIDER", .min_operands = 2, .max_operands = 2, .flags = flags

static const struct command command_attach = {
    .name = "attach",
    .summary = "Give a sandbox a provider's rules, and new commands its placeholders",
    SANDBOX_AND_PROVIDER,
    .example = "sandbox provider attach demo my-github",
    .run = attach,
};

static const struct command command_detach = {
    .name = "detach",
    .summary = "Take a provider's keys and rules from a sandbox, at once",
    SANDBOX_AND_PROVIDER,
    .example = "sandbox provider detach demo my-github",
    .run = detach,
};

static const struct command command_state = {
    .name = "status",
    .summary = "Show whether a sandbox has taken the latest change to a provider",
    SANDBOX_AND_PROVIDER,
    .example = "sandbox provider status demo my-github --wait",
    .run = status,
};

const struct command command_sandbox_provider = {
    .name = "provider",
    .summary = "Attach providers to a sandbox, and detach them",
    .example = "sandbox provider list demo",
    .subcommands =
        (const struct command *const[]){&command_attach, &command_detach,
                                        &command_sandbox_provider_list, &command_state, NULL},
};
