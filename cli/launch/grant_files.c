#include "cli/launch/grant_files.h"

#include "base/paths.h"
#include "base/pathwalk.h"
#include "drivers/plan.h"
#include "policy/credentials.h"
#include "policy/files.h"

#include <unistd.h>

/* A shell leaves the ~ of --read=~/x as it is. Links stay in the path, for the plan to judge who
 * could have written them; only a part that ends in ".." is resolved, since no policy has one. */
const char *grant_absolute(struct arena *arena, const char *typed)
{
    struct pathwalk walk = {0};
    struct str rest = str_from(typed);
    const char *from = "";
    if ((str_eq(rest, STR("~")) || str_starts(rest, STR("~/"))) && paths_user_home()) {
        from = paths_user_home();
        rest = str_skip(rest, 1);
    } else if (typed[0] != '/') {
        if (!pathwalk_from_here(&walk, "."))
            return NULL;
        from = walk.real;
    }
    AUTO_BUF struct buf path = {0};
    buf_add(&path, str_from(from[0] && from[1] ? from : ""));
    for (struct str part; str_next(&rest, '/', &part);) {
        if (part.len && !str_eq(part, STR(".")))
            buf_printf(&path, "/%.*s", STR_ARG(part));
        if (str_eq(part, STR("..")) && pathwalk(&walk, buf_cstr(&path))) {
            path.len = 0;
            buf_add(&path, str_from(walk.real[1] ? walk.real : ""));
        }
    }
    return path.len ? arena_cstr(arena, buf_str(&path)) : "/";
}

static bool is_state(struct arena *arena, const char *real)
{
    const char *state;
    struct pathwalk walk = {0};
    struct err none;
    return paths_state(arena, &state, &none) && pathwalk(&walk, state) && path_in(real, walk.real);
}

static bool holds_home(const char *real)
{
    const char *home = paths_user_home();
    struct pathwalk walk = {0};
    return home && pathwalk(&walk, home) && path_in(walk.real, real);
}

/* What a policy would skip with a warning is an error here, where one thing is asked for. */
static bool add_paths(struct args *args, bool write, struct policy_filesystem *files,
                      struct err *err)
{
    const char *flag = write ? "write" : "read";
    for (const char *const *typed = args_values(args, flag); *typed; typed++) {
        if (!**typed)
            return fail(err, "--%s has an empty path; name a file or folder", flag);
        const char *path = grant_absolute(&args->arena, *typed);
        struct pathwalk walk = {0};
        if (!path)
            return fail(err, "the current directory is gone; change to one that exists");
        if (!pathwalk(&walk, path))
            return fail(err, "--%s %.300s: %s; name a file or folder that exists", flag, path,
                        strerror(walk.error));
        if (is_state(&args->arena, walk.real))
            return fail(err, "--%s %.300s: that is Ultari's own state, which nothing opens", flag,
                        path);
        if (plan_is_private(walk.real) && !(files->host_tmp && strcmp(walk.real, "/tmp") == 0))
            return fail(err, "--%s %s: a sandbox has its own; name a path beneath it", flag,
                        walk.real);
        files->host_home |= write && holds_home(walk.real);
        texts_add(&args->arena, write ? &files->read_write : &files->read_only, str_from(path));
    }
    return true;
}

bool grant_groups(struct args *args, struct policy_edit *edit, struct err *err)
{
    struct policy_filesystem *files = &edit->draft.filesystem;
    filesystem_spell_out(&args->arena, files);
    for (const char *const *group = args_values(args, "grant"); *group; group++) {
        if (!credential_group_exists(str_from(*group)))
            return fail(err, "--grant '%.80s' is no credential group; choose from %s", *group,
                        credential_group_names(&args->arena));
        texts_add(&args->arena, &files->grant, str_from(*group));
    }
    return true;
}

bool grant_paths(struct args *args, const struct policy **policy, bool *changed, struct err *err)
{
    if (!args_has(args, "read") && !args_has(args, "write"))
        return true;
    if (args_has(args, "from"))
        return fail(err, "--read and --write cannot go with an image, which shares only the work "
                         "directory with this machine; use no image, or 'sandbox upload'");
    struct policy_edit edit = policy_edit_begin(&args->arena, *policy);
    const struct policy *result;
    filesystem_spell_out(&args->arena, &edit.draft.filesystem);
    if (!add_paths(args, false, &edit.draft.filesystem, err) ||
        !add_paths(args, true, &edit.draft.filesystem, err))
        return false;
    if (!policy_edit_finish(&edit, &result, err))
        return fail_prefix(err, "--read or --write does not fit the policy");
    policy_release(*policy);
    *policy = result;
    *changed = true;
    return true;
}
