/* The sandbox's home: in memory, or a host folder that lasts. */
#include "drivers/plan.h"

#include "drivers/programs.h"
#include "policy/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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

static const char *in_home(struct plan *plan, struct str name)
{
    return arena_printf(plan->arena, "%s/%.*s", plan->spec->home, STR_ARG(name));
}

/* The workload may have put anything there, and then it stays. */
static void seed(struct plan *plan, const char *folder, const char *name, const char *text)
{
    if (!plan->lasting_home) {
        struct spec_entry *entry = plan_add(
            plan, SPEC_FILE, arena_printf(plan->arena, "%s/%s/%s", plan->spec->home, folder, name));
        entry->content = str_from(text);
        entry->writable = true;
        return;
    }
    AUTO_CLOSE int parent = plan_make_folders(plan, plan->lasting_home, str_from(folder));
    AUTO_CLOSE int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd >= 0 && !fd_write_all(fd, str_from(text)))
        unlinkat(parent, name, 0);
}

static void seed_user_sites(struct plan *plan)
{
    const struct programs *programs = plan->programs;
    for (size_t i = 0; programs && i < programs->user_sites.count; i++) {
        const char *site = programs->user_sites.items[i];
        const char *line = arena_printf(plan->arena, "%s/%s\n", programs->home, site);
        if (!strchr(line, '\n')[1])
            seed(plan, site, "host-packages.pth", line);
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

struct spec_entry *plan_add_home_file(struct plan *plan, const char *name)
{
    /* It is this run's alone, and other runs may be using the same home. */
    if (plan->lasting_home) {
        struct str top = str_head(str_from(name), str_find(str_from(name), '/'));
        AUTO_CLOSE int made = plan_make_folders(plan, plan->lasting_home, top);
        if (made >= 0)
            plan_add(plan, SPEC_PRIVATE, in_home(plan, top))->writable = true;
    }
    struct spec_entry *entry = plan_add(plan, SPEC_FILE, in_home(plan, str_from(name)));
    entry->writable = true;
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
