/* The sandbox's home: in memory, or a host folder that lasts. */
#include "drivers/plan.h"

#include "drivers/programs.h"
#include "policy/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BROWSER_FOLDER ".pki"

int plan_make_folders(const struct plan *plan, const char *top, struct str rest)
{
    AUTO_CLOSE int folder = path_open_literal(AT_FDCWD, top, O_PATH | O_DIRECTORY);
    for (struct str next; folder >= 0 && str_next(&rest, '/', &next);) {
        const char *name = arena_cstr(plan->arena, next);
        AUTO_CLOSE int parent = fd_take(&folder);
        if (mkdirat(parent, name, 0755) == 0 || errno == EEXIST)
            folder = path_open_literal(parent, name, O_PATH);
    }
    return fd_take(&folder);
}

/* Beneath a writable share, another would be taken for a part of it. */
static bool holds_a_share(const struct plan *plan, const char *folder)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++)
        if (plan->spec->entries[i].kind == SPEC_SHARED &&
            path_in(plan->spec->entries[i].path, folder))
            return true;
    return false;
}

static const char *in_home(struct plan *plan, const char *name)
{
    return arena_printf(plan->arena, "%s/%s", plan->spec->home, name);
}

/* In the home that lasts, unless the workload has something there. Is it a regular file now? */
static bool make_file(struct plan *plan, struct str path, struct str content)
{
    size_t folder_len = str_has(path, '/') ? str_find_last(path, '/') + 1 : 0;
    const char *name = arena_cstr(plan->arena, str_skip(path, folder_len));
    AUTO_CLOSE int folder = plan_make_folders(plan, plan->lasting_home, str_head(path, folder_len));
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && !fd_write_all(fd, content))
        unlinkat(folder, name, 0);
    struct stat st;
    return fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(st.st_mode);
}

static void seed_user_sites(struct plan *plan)
{
    const struct programs *programs = plan->programs;
    for (size_t i = 0; programs && i < programs->user_sites.count; i++) {
        const char *site = programs->user_sites.items[i];
        const char *name = arena_printf(plan->arena, "%s/host-packages.pth", site);
        struct str line = str_from(arena_printf(plan->arena, "%s/%s\n", programs->home, site));
        if (str_find(line, '\n') + 1 < line.len)
            continue;
        if (plan->lasting_home)
            make_file(plan, str_from(name), line);
        else
            plan_add_home_file(plan, name)->content = line;
    }
}

void plan_add_home(struct plan *plan, const char *spare)
{
    const struct spec_request *request = plan->request;
    struct spec *spec = plan->spec;
    bool lasts = request->home && request->policy->filesystem.include_workdir;
    if (lasts && holds_a_share(plan, spec->home))
        spec->home = spare;
    if (lasts && !holds_a_share(plan, spec->home))
        plan->lasting_home = plan_locate(plan, request->home).real;
    struct spec_entry *entry =
        plan_add(plan, plan->lasting_home ? SPEC_SHARED : SPEC_PRIVATE, spec->home);
    entry->source = plan->lasting_home;
    entry->writable = true;
    seed_user_sites(plan);
}

/* Other runs may be using a home that lasts, so there the file is a mount: read-only, or with a
 * whole folder for the browser's database, which needs a journal. */
struct spec_entry *plan_add_home_file(struct plan *plan, const char *name)
{
    bool is_database = path_in(name, BROWSER_FOLDER);
    if (plan->lasting_home && is_database) {
        AUTO_CLOSE int made = plan_make_folders(plan, plan->lasting_home, STR(BROWSER_FOLDER));
        if (made >= 0)
            plan_add(plan, SPEC_PRIVATE, in_home(plan, BROWSER_FOLDER))->writable = true;
    } else if (plan->lasting_home && !make_file(plan, str_from(name), STR(""))) {
        plan_warn(plan, false,
                  arena_printf(plan->arena,
                               "cannot put %s in the project's home; remove what is in its way, or "
                               "run 'ultari home clear'",
                               name));
        return NULL;
    }
    struct spec_entry *entry = plan_add(plan, SPEC_FILE, in_home(plan, name));
    entry->writable = !plan->lasting_home || is_database;
    return entry;
}

void plan_take_programs(struct plan *plan, const struct programs *programs)
{
    plan->programs = programs;
    plan->spec->variables = programs->variables.items;
    plan->spec->variable_count = programs->variables.count;
    for (size_t i = 0; i < programs->secrets.count; i++)
        plan_add(plan, SPEC_HIDDEN, plan_locate(plan, programs->secrets.items[i]).real);
    for (size_t i = 0; i < programs->warnings.count; i++)
        plan_warn(plan, false, programs->warnings.items[i]);
}
