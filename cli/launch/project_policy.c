#include "cli/launch/project_policy.h"

#include "base/digest.h"
#include "base/file.h"
#include "cli/choose.h"
#include "cli/output.h"
#include "policy/edit.h"
#include "policy/files.h"
#include "policy/print.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRUST_NOTE "trusted-policy"

const char *project_policy_file(const struct project *project)
{
    return arena_printf(project->arena, "%s/" PROJECT_POLICY, project->path);
}

/* Above the start, another user's is passed over: anyone can write one in /tmp. */
bool project_policy_find(const struct project *start, struct project *out, struct err *err)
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
    const char *file = project_policy_file(project);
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
    output_line(stderr, "%s asks for:", project_policy_file(project));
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
                project_policy_file(project), state);
}

bool project_policy_load(const struct project *start, const struct policy **out, const char **top,
                         struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct digest_text digest;
    struct project project;
    *out = NULL;
    if (!project_policy_find(start, &project, err) || !read_policy(&project, &policy, &digest, err))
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

bool project_policy_trust_text(const struct project *project, struct str text, struct err *err)
{
    return project_set_note(project, TRUST_NOTE, digest_hex(text).text, err);
}

bool project_policy_trust(const struct args *args, const struct project *project, struct err *err)
{
    AUTO_POLICY const struct policy *policy = NULL;
    struct digest_text digest;
    if (!read_policy(project, &policy, &digest, err))
        return false;
    if (!policy)
        return fail(err, "there is no %s; 'ultari init' writes one", project_policy_file(project));
    show(project, policy);
    return choose_confirm(args, "use this policy for every run in this project", err) &&
           project_set_note(project, TRUST_NOTE, digest.text, err);
}

bool project_policy_revoke(const struct project *project, struct err *err)
{
    return project_set_note(project, TRUST_NOTE, NULL, err);
}
