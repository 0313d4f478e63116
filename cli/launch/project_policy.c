#include "cli/launch/project_policy.h"

#include "base/digest.h"
#include "base/file.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "cli/launch/policy.h"
#include "cli/output.h"
#include "policy/files.h"
#include "policy/print.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRUST_NOTE "trusted-policy"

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

static const char *file_of(const struct project *project)
{
    return arena_printf(project->arena, "%s/" PROJECT_POLICY, project->path);
}

/* The nearest folder that has a policy, or else `start`. Above it, another user's is passed over:
 * anyone can write one in /tmp. */
static bool find_owner(const struct project *start, struct project *out, struct err *err)
{
    *out = *start;
    size_t whole = strlen(start->path);
    for (struct str folder = {start->path, whole}; folder.len;
         folder.len = str_find_last(folder, '/')) {
        struct stat st;
        const char *file = arena_printf(start->arena, "%.*s/" PROJECT_POLICY, STR_ARG(folder));
        if (lstat(file, &st) < 0 ? errno == ENOENT || errno == ENOTDIR || folder.len < whole
                                 : st.st_uid != geteuid() && folder.len < whole)
            continue;
        return folder.len == whole ||
               project_find(start->arena, arena_cstr(start->arena, folder), out, err);
    }
    return true;
}

/* It is read once, so that what is checked is what is used. *out is NULL if there is no file. */
static bool read_policy(const struct project *project, const struct policy **out,
                        struct digest_text *digest, struct err *err)
{
    const char *file = file_of(project);
    AUTO_CLOSE int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    struct stat st;
    *out = NULL;
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    if (fd >= 0 && fstat(fd, &st) == 0 && !S_ISREG(st.st_mode))
        return fail(err, "%s is not a regular file; remove it, or name a --policy", file);
    if (fd < 0 || !fd_read_all(fd, DOC_BYTES_MAX, &text))
        return fail_errno(err, "cannot read %s", file);
    *digest = digest_hex(buf_str(&text));
    return policy_parse(file, buf_str(&text), out, err);
}

/* In its canonical form, where nothing hides behind comments, anchors or control characters. */
static void show(const struct project *project, const struct policy *policy)
{
    output_line(stderr, "%s asks for:", file_of(project));
    for (struct str rest = policy_yaml(policy, project->arena), line; str_next(&rest, '\n', &line);)
        output_line(stderr, "    %.*s", STR_ARG(line));
}

static bool ask_for_trust(const struct project *project, const struct policy *policy,
                          const struct digest_text *digest, bool changed, struct err *err)
{
    const char *state = changed ? "has changed since you trusted it" : "is not trusted yet";
    if (choose_can_ask()) {
        show(project, policy);
        if (choose_ask(arena_printf(project->arena, "ultari: this policy %s. Trust it?", state),
                       false))
            return project_set_note(project, TRUST_NOTE, digest->text, err);
    }
    return fail(err, "%s %s; read it and run 'ultari trust' there, or name another with --policy",
                file_of(project), state);
}

bool project_policy_load(const struct project *start, const struct policy **out, const char **top,
                         struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct digest_text digest;
    struct project project;
    *out = NULL;
    if (!find_owner(start, &project, err) || !read_policy(&project, &policy, &digest, err))
        return false;
    *top = strcmp(project.path, start->path) != 0 ? project.path : NULL;
    if (!policy)
        return true;
    const char *trusted = project_note(&project, TRUST_NOTE);
    if (strcmp(trusted, digest.text) != 0 &&
        !ask_for_trust(&project, policy, &digest, trusted[0], err))
        return false;
    *out = policy_retain(policy);
    return true;
}

static struct texts anchored(struct arena *arena, struct texts entries, const char *top)
{
    struct texts out = {0};
    FOR_EACH(entry, entries)
        texts_add(arena, &out, file_pattern_anchor(arena, *entry, str_from(top)));
    return out;
}

bool project_policy_anchor(struct arena *arena, const char *top, const struct policy **policy,
                           struct err *err)
{
    struct policy_edit edit = policy_edit_begin(arena, *policy);
    struct policy_filesystem *files = &edit.draft.filesystem;
    const struct policy *result;
    files->deny_read = anchored(arena, files->deny_read, top);
    files->deny_write = anchored(arena, files->deny_write, top);
    if (!policy_edit_finish(&edit, &result, err))
        return fail_prefix(err, "the policy of %s works only in that folder", top);
    policy_release(*policy);
    *policy = result;
    return true;
}

/* ultari trust */

static bool grant_trust(struct args *args, const struct project *project, struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct digest_text digest;
    if (!read_policy(project, &policy, &digest, err))
        return false;
    if (!policy)
        return fail(err, "there is no %s; 'ultari init' writes one", file_of(project));
    show(project, policy);
    return choose_confirm(args, "use this policy for every run in this project", err) &&
           project_set_note(project, TRUST_NOTE, digest.text, err);
}

static int trust(struct args *args, struct err *err)
{
    struct project start, project;
    bool revoke = args_has(args, "revoke");
    if (!project_find(&args->arena, args_operand(args, 0), &start, err) ||
        !find_owner(&start, &project, err) ||
        !(revoke ? project_set_note(&project, TRUST_NOTE, NULL, err)
                 : grant_trust(args, &project, err)))
        return EXIT_FAILURE;
    output_line(stdout, "✓ %s is %s", file_of(&project), revoke ? "not trusted" : "trusted");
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

/* ultari init */

static bool write_new(const struct project *project, struct str text, struct err *err)
{
    const char *file = file_of(project);
    if (!dir_create(arena_printf(project->arena, "%s/" SPEC_PROJECT_FOLDER, project->path), 0777,
                    err))
        return false;
    AUTO_CLOSE int fd = open(file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return errno == EEXIST ? fail(err, "%s exists; edit it, or remove it first", file)
                               : fail_errno(err, "cannot create %s", file);
    if (fd_write_all(fd, text))
        return true;
    err_set_errno(err, "cannot write %s", file);
    unlink(file);
    return false;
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
    if (!write_new(&project, text, err) ||
        !project_set_note(&project, TRUST_NOTE, digest_hex(text).text, err))
        return EXIT_FAILURE;
    output_line(stdout, "✓ Wrote %s, and trusted it", file_of(&project));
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
