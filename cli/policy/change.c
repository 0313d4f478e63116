/* `policy set`, `policy update` and `policy delete`. */
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/launch/grant_presets.h"
#include "cli/launch/policy.h"
#include "cli/output.h"
#include "cli/policy/api_path.h"
#include "policy/print.h"

#include <unistd.h>

enum { TIMEOUT_SECONDS = 60, TIMEOUT_SECONDS_MAX = 86400 };

#define WAIT_FLAGS(others) \
    {.name = "wait", .excludes = (others), .help = "Return once the new rules are in force"}, \
    { \
        .name = "timeout", .value = "SECS", .help = "With --wait, give up after this long (60)" \
    }

/* A change on its way to the gateway. */
struct submission {
    struct args *args;
    const char *sandbox; /* NULL for the global policy */
    uint64_t timeout;
    struct json body;
};

static int begin(struct args *args, struct submission *s, struct err *err)
{
    *s = (struct submission){args, .timeout = TIMEOUT_SECONDS, .body = json_object(&args->arena)};
    if (!args_number(args, "timeout", TIMEOUT_SECONDS_MAX, &s->timeout, err))
        return EXIT_USAGE;
    return choose_scope(args, &s->sandbox, err);
}

static int print_outcome(const struct submission *s, intmax_t version, yyjson_val *reply)
{
    const char *outcome = json_get_text(reply, "outcome");
    intmax_t active = json_get_int(reply, "active_version");
    if (strcmp(outcome, "loaded") == 0) {
        output_line(stderr, "✓ Policy version %jd loaded (active version: %jd)", version, active);
    } else if (strcmp(outcome, "superseded") == 0) {
        output_line(stderr, "· Policy version %jd was superseded (active version: %jd)", version,
                    active);
    } else if (strcmp(outcome, "not_running") == 0) {
        output_line(stderr, "· Sandbox '%s' is not running; it loads version %jd when it starts",
                    s->sandbox, version);
    } else if (strcmp(outcome, "timed_out") == 0) {
        output_line(stderr,
                    "✗ Timed out waiting for policy version %jd to load; 'ultari policy "
                    "list %s' shows when it has",
                    version, s->sandbox);
        return EXIT_TIMED_OUT;
    } else {
        output_line(stderr, "✗ Policy version %jd failed to load: %s", version,
                    json_get_text(reply, "error"));
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int await(const struct submission *s, intmax_t version, struct err *err)
{
    AUTO_API struct api api = {.arena = &s->args->arena,
                               .timeout_ms = (int)s->timeout * 1000 + API_TIMEOUT_MS};
    const char *rest =
        arena_printf(api.arena, "/wait?version=%jd&timeout=%ju", version, (uintmax_t)s->timeout);
    if (api_call(&api, "GET", policy_api_path(&api, s->sandbox, rest), API_NO_BODY, err))
        return print_outcome(s, version, api.reply);
    return api.timed_out ? EXIT_TIMED_OUT : EXIT_FAILURE;
}

static int submit(const struct submission *s, const char *method, struct err *err)
{
    AUTO_API struct api api = {.arena = &s->args->arena};
    if (!api_call(&api, method, policy_api_path(&api, s->sandbox, ""), s->body, err))
        return EXIT_FAILURE;
    yyjson_arr_iter notes = yyjson_arr_iter_with(yyjson_obj_get(api.reply, "notes"));
    for (yyjson_val *note; (note = yyjson_arr_iter_next(&notes));)
        report("warning: %s", json_str(note).ptr);

    intmax_t version = json_get_int(api.reply, "version");
    const char *hash = json_get_text(api.reply, "hash");
    yyjson_val *preview = yyjson_obj_get(api.reply, "policy");
    bool unchanged = yyjson_is_true(yyjson_obj_get(api.reply, "unchanged"));
    if (unchanged)
        output_line(stderr, "· Policy unchanged (version %jd, hash: %.*s)", version,
                    POLICY_HASH_SHOWN, hash);
    else if (preview)
        output_line(stderr, "✓ Dry run: this would be policy version %jd (hash: %.*s)", version,
                    POLICY_HASH_SHOWN, hash);
    else
        output_line(stderr, "✓ %s version %jd submitted (hash: %.*s)",
                    s->sandbox ? "Policy" : "Global policy", version, POLICY_HASH_SHOWN, hash);
    if (preview)
        output_yaml(preview);
    bool in_force = unchanged && strcmp(json_get_text(api.reply, "status"), "Loaded") == 0;
    return args_has(s->args, "wait") && !in_force ? await(s, version, err) : EXIT_SUCCESS;
}

static bool confirm_global(struct args *args, const struct policy *policy, struct err *err)
{
    if (policy->filesystem.at.line || policy->landlock.at.line || policy->process.at.line)
        report(
            "a running sandbox that does not keep to this file's filesystem_policy, landlock and "
            "process fails to load it until it is stopped and started; 'ultari policy get NAME' "
            "tells");
    return choose_confirm(args, "replace the policy of every sandbox", err);
}

static int set(struct args *args, struct err *err)
{
    struct submission s;
    int code = begin(args, &s, err);
    if (code)
        return code;
    /* Checked here as well, so that messages point into the user's own file. */
    AUTO_POLICY const struct policy *policy = NULL;
    if (!policy_load(args_value(args, "policy"), &policy, err) ||
        !policy_check_enforceable(policy, err))
        return EXIT_FAILURE;
    (void)fprintf(stderr, "%.*s", STR_ARG(policy->warnings));
    if (!s.sandbox && !confirm_global(args, policy, err))
        return EXIT_FAILURE;
    json_add_str(s.body, "policy", policy_yaml(policy, &args->arena));
    return submit(&s, "PUT", err);
}

/* The sandbox's work directory and writable paths say which files may choose no host. */
static bool open_sandbox(const struct submission *s, const char **workdir,
                         const struct policy **policy, struct err *err)
{
    AUTO_API struct api api = {.arena = &s->args->arena};
    if (!api_call(&api, "GET", api_path(&api, "/v1/sandboxes/%s", s->sandbox), API_NO_BODY, err))
        return false;
    const char *shared = json_get_text(api.reply, "workdir");
    *workdir = shared[0] ? arena_cstr(api.arena, str_from(shared)) : NULL;
    return api_call(&api, "GET", policy_api_path(&api, s->sandbox, "?view=full"), API_NO_BODY,
                    err) &&
           policy_parse_effective(
               "", json_object_text(api.arena, yyjson_obj_get(api.reply, "policy")), policy, err);
}

static bool add_presets(const struct submission *s, struct err *err)
{
    struct arena *arena = &s->args->arena;
    AUTO_POLICY const struct policy *policy = NULL;
    const char *workdir;
    if (!open_sandbox(s, &workdir, &policy, err))
        return false;
    struct policy_edit edit = policy_edit_begin(arena, policy);
    struct mirrors mirrors = mirrors_from_here(&edit, workdir);
    mirrors.running = true;
    struct json texts = json_add_array(s->body, "add_presets");
    bool loaded = true;
    for (const char *const *name = args_values(s->args, "add-preset"); loaded && *name; name++) {
        struct preset preset;
        loaded = preset_open(&mirrors, *name, &preset, err);
        if (loaded)
            json_add_str(texts, NULL, preset_yaml(&preset, arena));
    }
    report_notes(&edit);
    return loaded;
}

/* A file stands for the preset in it. */
static bool remove_presets(const struct submission *s, struct err *err)
{
    struct json names = json_add_array(s->body, "remove_presets");
    for (const char *const *name = args_values(s->args, "remove-preset"); *name; name++) {
        struct preset preset = {.about.name = str_from(*name)};
        bool is_file = strpbrk(*name, "/.") && access(*name, F_OK) == 0;
        if (is_file && !preset_load(&s->args->arena, *name, &preset, err))
            return false;
        json_add_str(names, NULL, preset.about.name);
    }
    return true;
}

static int update(struct args *args, struct err *err)
{
    static const char *const operations[][2] = {
        {"add-endpoint", "add_endpoints"}, {"remove-endpoint", "remove_endpoints"},
        {"remove-rule", "remove_rules"},   {"add-allow", "add_allows"},
        {"add-deny", "add_denies"},
    };
    struct submission s;
    int code = begin(args, &s, err);
    if (code)
        return code;
    if (!remove_presets(&s, err) || (args_has(args, "add-preset") && !add_presets(&s, err)))
        return EXIT_FAILURE;
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        json_add_texts(s.body, operations[i][1], args_values(args, operations[i][0]));
    json_add_texts(s.body, "binaries", args_values(args, "binary"));
    json_add_bool(s.body, "any_binary", args_has(args, "any-binary"));
    json_add_text(s.body, "rule_name", args_value(args, "rule-name"));
    json_add_text(s.body, "endpoint_path", args_value(args, "endpoint-path"));
    json_add_bool(s.body, "dry_run", args_has(args, "dry-run"));
    return submit(&s, "PATCH", err);
}

static int lift(struct args *args, struct err *err)
{
    AUTO_API struct api api = {.arena = &args->arena};
    if (!choose_confirm(args, "delete the global policy", err) ||
        !api_call(&api, "DELETE", policy_api_path(&api, NULL, ""), API_NO_BODY, err))
        return EXIT_FAILURE;
    bool deleted = yyjson_is_true(yyjson_obj_get(api.reply, "deleted"));
    output_line(stderr, deleted ? "✓ Deleted the global policy" : "· There was no global policy");
    return EXIT_SUCCESS;
}

const struct command command_policy_set = {
    .name = "set",
    .summary = "Replace a sandbox's network rules, or set the global policy",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            {.name = "policy", .value = "FILE", .required = true, .help = "The YAML or JSON file"},
            WAIT_FLAGS("global"),
            {.name = "global", .help = "For every sandbox, in place of its own"},
            {.name = "yes", .help = "With --global, do not ask first"},
            {0},
        },
    .example = "policy set demo --policy policy.yaml --wait",
    .run = set,
};

#define OPERATION(flag, form, text) \
    { \
        .name = (flag), .value = (form), .repeats = true, .help = (text) \
    }

const struct command command_policy_update = {
    .name = "update",
    .summary = "Add rules to a sandbox's policy, or remove some",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags =
        (const struct flag[]){
            OPERATION("add-endpoint", "SPEC",
                      "HOST:PORT[:ACCESS[:PROTOCOL[:ENFORCEMENT[:OPTION,...]]]]"),
            OPERATION("remove-endpoint", "HOST:PORT", "Take it out of every rule"),
            OPERATION("remove-rule", "KEY", "Remove that rule"),
            OPERATION("add-allow", "SPEC", "Allow HOST:PORT[,PORT...]:METHOD:PATH"),
            OPERATION("add-deny", "SPEC", "Deny HOST:PORT[,PORT...]:METHOD:PATH"),
            OPERATION("add-preset", "NAME|FILE", "Add a preset's rules, or renew them"),
            OPERATION("remove-preset", "NAME", "Remove the rules that it brought"),
            OPERATION("binary", "PATH", "A binary that the change is for"),
            {.name = "any-binary", .excludes = "binary", .help = "The change is for every binary"},
            {.name = "rule-name", .value = "KEY", .help = "The rule to add or change"},
            {.name = "endpoint-path", .value = "PATH", .help = "Pick the endpoint with this path"},
            {.name = "dry-run", .help = "Print the result and change nothing"},
            WAIT_FLAGS("dry-run"),
            {0},
        },
    .example = "policy update demo --add-endpoint api.github.com:443:read-only --binary "
               "/usr/bin/curl --wait",
    .run = update,
};

const struct command command_policy_delete = {
    .name = "delete",
    .summary = "Lift the global policy",
    .flags =
        (const struct flag[]){
            {.name = "global", .required = true, .help = "Only the global policy can be deleted"},
            {.name = "yes", .help = "Do not ask first"},
            {0},
        },
    .example = "policy delete --global --yes",
    .run = lift,
};
