#include "cli/launch/project.h"

#include "base/digest.h"
#include "base/paths.h"
#include "base/pathwalk.h"
#include "base/remove_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool project_stores(struct arena *arena, const char **out, struct err *err)
{
    const char *state;
    if (!paths_state(arena, &state, err))
        return false;
    *out = arena_printf(arena, "%s/projects", state);
    return true;
}

bool project_find(struct arena *arena, const char *folder, struct project *out, struct err *err)
{
    struct pathwalk walk = {0};
    const char *stores;
    bool found = folder ? pathwalk_from_here(&walk, folder) || walk.real[0] == '/'
                        : getcwd(walk.real, sizeof walk.real) != NULL;
    if (!found)
        return fail(err,
                    "the current directory is gone or out of reach; change to one that exists");
    if (!project_stores(arena, &stores, err))
        return false;
    *out = (struct project){
        arena,
        arena_cstr(arena, str_from(walk.real)),
        arena_printf(arena, "%s/%.32s", stores, digest_hex(str_from(walk.real)).text),
    };
    return true;
}

static const char *in_store(const struct project *project, const char *name)
{
    return arena_printf(project->arena, "%s/%s", project->store, name);
}

static bool make_store(const struct project *project, struct err *err)
{
    return dir_create(project->store, S_IRWXU, err) &&
           (symlink(project->path, in_store(project, PROJECT_PATH_NOTE)) == 0 || errno == EEXIST ||
            fail_errno(err, "cannot write in %s", project->store));
}

static int open_store(const struct project *project)
{
    return open(project->store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int project_hold_home(const struct project *project, const char **home, struct err *err)
{
    *home = in_store(project, PROJECT_HOME);
    AUTO_CLOSE int store = open_store(project);
    if (store < 0 && !make_store(project, err))
        return -1;
    if (store < 0)
        store = open_store(project);
    struct stat st;
    if (store < 0 || flock(store, LOCK_SH) < 0) {
        err_set_errno(err, "cannot lock %s", project->store);
        return -1;
    }
    /* A workload may have closed its home to itself, and so to the next run. */
    bool ready = fstatat(store, PROJECT_HOME, &st, 0) == 0
                     ? (st.st_mode & S_IRWXU) == S_IRWXU || chmod(*home, S_IRWXU) == 0
                     : mkdirat(store, PROJECT_HOME, S_IRWXU) == 0 || errno == EEXIST;
    if (ready)
        return fd_take(&store);
    err_set(err, "cannot keep this project's home in %s (%s); --fresh-home runs without it", *home,
            strerror(errno));
    return -1;
}

void project_drop_empty_home(int hold)
{
    if (hold >= 0 && flock(hold, LOCK_EX | LOCK_NB) == 0)
        (void)unlinkat(hold, PROJECT_HOME, AT_REMOVEDIR);
}

bool project_clear_home(const struct project *project, struct err *err)
{
    AUTO_CLOSE int store = open_store(project);
    if (store < 0)
        return errno == ENOENT || fail_errno(err, "cannot open %s", project->store);
    if (flock(store, LOCK_EX | LOCK_NB) < 0)
        return fail(err, "a run in %s is using its home; end that first", project->path);
    return remove_tree(store, PROJECT_HOME, NULL, err);
}

const char *project_note(const struct project *project, const char *name)
{
    char text[PATH_MAX];
    ssize_t len = readlink(in_store(project, name), text, sizeof text);
    return arena_cstr(project->arena, (struct str){text, len > 0 ? (size_t)len : 0});
}

bool project_set_note(const struct project *project, const char *name, const char *text,
                      struct err *err)
{
    const char *path = in_store(project, name);
    if (!text)
        return unlink(path) == 0 || errno == ENOENT || fail_errno(err, "cannot remove %s", path);
    const char *draft = arena_printf(project->arena, "%s.%d", path, getpid());
    unlink(draft);
    return make_store(project, err) && ((symlink(text, draft) == 0 && rename(draft, path) == 0) ||
                                        fail_errno(err, "cannot write %s", path));
}
