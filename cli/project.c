/* `init` and `trust`. */
#include "cli/commands.h"

#include "base/file.h"
#include "base/small_file.h"
#include "cli/launch/policy.h"
#include "cli/launch/project_policy.h"
#include "cli/output.h"
#include "policy/print.h"

#include <errno.h>

static const char preface[] =
    "# What `ultari run` may reach in this project, besides the project's own folder, your\n"
    "# toolchains and its providers. After a change, `ultari trust` puts it into effect.\n";

static const char example_rule[] =
    "\n"
    "# A rule names hosts and the programs that may call them:\n"
    "#\n"
    "# network_policies:\n"
    "#   docs:\n"
    "#     endpoints:\n"
    "#       - {host: docs.example.com, port: 443, access: read-only}\n"
    "#     binaries:\n"
    "#       - path: /usr/bin/curl\n";

static bool write_new(const struct project *project, struct str text, struct err *err)
{
    const char *file = project_policy_file(project);
    if (!dir_create(arena_printf(project->arena, "%s/" SPEC_PROJECT_FOLDER, project->path), 0777,
                    err))
        return false;
    return small_file_create(file, 0666, text) ||
           (errno == EEXIST ? fail(err, "%s exists; edit it, or remove it first", file)
                            : fail_errno(err, "cannot write %s", file));
}

static int init(struct args *args, struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct project project;
    const char *base;
    bool changed;
    if (!project_find(&args->arena, NULL, &project, err) ||
        !launch_policy_base(args, NULL, &policy, &base, err) ||
        !launch_policy_add(args, &policy, &changed, err))
        return EXIT_FAILURE;
    struct str text = str_from(arena_printf(&args->arena, "%s%s%s", preface,
                                            policy_yaml(policy, &args->arena).ptr,
                                            policy->rules.count ? "" : example_rule));
    if (!write_new(&project, text, err) || !project_policy_trust_text(&project, text, err))
        return EXIT_FAILURE;
    output_line(stdout, "✓ Wrote %s, and trusted it", project_policy_file(&project));
    return EXIT_SUCCESS;
}

const struct command command_init = {
    .name = "init",
    .summary = "Write a starter policy for the project in the current directory",
    .offline = true,
    .flags = (const struct flag[]){LAUNCH_POLICY_FLAGS, {0}},
    .example = "init --allow docs.example.com",
    .run = init,
};

static int trust(struct args *args, struct err *err)
{
    struct project start, project;
    bool revoke = args_has(args, "revoke");
    if (!project_find(&args->arena, args_operand(args, 0), &start, err) ||
        !project_policy_find(&start, &project, err) ||
        !(revoke ? project_policy_revoke(&project, err)
                 : project_policy_trust(args, &project, err)))
        return EXIT_FAILURE;
    output_line(stdout, "✓ %s is %s", project_policy_file(&project),
                revoke ? "not trusted" : "trusted");
    return EXIT_SUCCESS;
}

const struct command command_trust = {
    .name = "trust",
    .summary = "Show a project's policy, and let runs use it as it is now",
    .operands = "[DIR]",
    .max_operands = 1,
    .offline = true,
    .flags =
        (const struct flag[]){
            {.name = "yes", .help = "Do not ask"},
            {.name = "revoke", .excludes = "yes", .help = "Withdraw the trust"},
            {0},
        },
    .example = "trust",
    .run = trust,
};
