/* The sections that build the fence, and so cannot change under it. */
#include "policy/edit.h"
#include "policy/files.h"
#include "policy/load.h"

/* A path that `wanted` can do without naming. The baseline comes and goes with network rules, and
 * policies written for OpenShell leave out the default's /bin, which is part of /usr. */
static bool is_incidental(const struct policy *built, const struct policy *wanted,
                          const struct policy_path *path)
{
    if (!path->implied)
        return false;
    FOR_EACH(named, wanted->paths)
        if (str_eq(named->path, path->path))
            return false;
    return built->filesystem.at.line || str_eq(path->path, STR("/bin")) ||
           str_eq(path->path, STR("/app"));
}

bool policy_check_static(const struct policy *built, const struct policy *wanted, struct err *err)
{
    if (wanted->landlock.compatibility != built->landlock.compatibility)
        return fail(err, "landlock.compatibility differs from the sandbox's");
    if (wanted->process.run_as_user.id != built->process.run_as_user.id ||
        wanted->process.run_as_group.id != built->process.run_as_group.id)
        return fail(err, "the user or group under 'process' differs from the sandbox's");
    if (built->filesystem.include_workdir != wanted->filesystem.include_workdir)
        return fail(err, "filesystem_policy.include_workdir is %s in the sandbox",
                    built->filesystem.include_workdir ? "true" : "false");
    FOR_EACH(listed, built->paths) {
        struct policy_path path = *listed;
        if (policy_path_exceeds(built, wanted, &path) && !is_incidental(built, wanted, &path))
            return fail(err, "filesystem_policy takes away %s, which the sandbox can %s",
                        path.path.ptr, path.writable ? "write" : "read");
    }
    AUTO_ARENA struct arena arena = {0};
    struct files_excess excess;
    return !files_exceed(&arena, built, wanted, &excess) ||
           fail(err, "in the sandbox's filesystem_policy %s", excess.text);
}

void policy_edit_inherit_static(struct policy_edit *edit, const struct policy *source)
{
    struct policy *draft = &edit->draft;
    if (!draft->filesystem.at.line) {
        draft->filesystem = source->filesystem;
        draft->paths = source->paths;
    }
    if (!draft->landlock.at.line)
        draft->landlock = source->landlock;
    if (!draft->process.at.line)
        draft->process = source->process;
}

bool policy_edit_replace(struct policy_edit *edit, const struct policy *wanted,
                         const struct policy *built, struct err *err)
{
    const struct policy before = edit->draft;
    struct err difference;
    *edit = policy_edit_begin(edit->arena, wanted);
    policy_edit_inherit_static(edit, &before);
    if (!policy_check_static(built, &edit->draft, &difference))
        return fail(err,
                    "%s; that section is fixed when a sandbox is created, so leave it out or "
                    "create a new sandbox",
                    difference.text);
    struct files_excess excess;
    if (files_exceed(edit->arena, &edit->draft, built, &excess)) {
        edit->adds_paths = true;
        if (wanted->filesystem.at.line)
            policy_edit_note(edit, "%s: that is saved, but needs a new sandbox", excess.text);
    }
    FOR_EACH(path, edit->draft.paths) {
        if (path->implied ||
            !policy_path_exceeds(&edit->draft, built,
                                 &(struct policy_path){path->path, path->writable, false}))
            continue;
        edit->adds_paths = true;
        if (wanted->filesystem.at.line)
            policy_edit_note(edit, "%s is saved, but not made %s: added paths need a new sandbox",
                             path->path.ptr, path->writable ? "writable" : "readable");
    }
    if (!edit->adds_paths)
        edit->draft.filesystem = built->filesystem;
    edit->draft.landlock = built->landlock;
    edit->draft.process = built->process;
    return true;
}
