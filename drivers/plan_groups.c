/* The credential groups that a policy grants. Each is shared read-only under its real name, and
 * the sandbox's home has links to that: a second mount would get past deny_read. */
#include "drivers/plan.h"

#include "drivers/home_links.h"
#include "policy/credentials.h"
#include "policy/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct home {
    struct plan *plan;
    const char *path;
    const char *kept; /* the host folder that keeps it; NULL if it is in memory */
};

static bool is_granted(const struct plan *plan, const struct secret *secret)
{
    return !secret->place.error &&
           texts_have(plan->request->policy->filesystem.grant, str_from(secret->known->group)) &&
           plan_secret_around(plan, secret->place.real)->kind != SECRET_STATE;
}

static const char *describe(struct plan *plan, const struct secret *secret)
{
    return arena_printf(plan->arena, "the grant of %s, which is read-only", secret->known->group);
}

static bool share_group(struct plan *plan, struct str group)
{
    bool any = false;
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *secret = &plan->secrets[i];
        if (!str_eq(group, str_from(secret->known->group)) || !is_granted(plan, secret))
            continue;
        plan->cause = describe(plan, secret);
        plan_add_links(plan, &secret->place);
        struct spec_entry *entry = plan_add(plan, SPEC_SHARED, secret->place.real);
        entry->source = entry->path;
        entry->named = any = true;
    }
    return any;
}

bool plan_grant_groups(struct plan *plan, struct err *err)
{
    FOR_EACH(group, plan->request->policy->filesystem.grant) {
        if (plan->spec->image_root)
            return fail(err,
                        "cannot grant %s to a sandbox on an image, which shares only the work "
                        "directory with this machine; use no image, or a provider",
                        group->ptr);
        if (!share_group(plan, *group))
            plan_warn(plan, false,
                      arena_printf(plan->arena,
                                   "the group %s is granted, but you have none of its files",
                                   group->ptr));
    }
    return true;
}

/* The first of a name stands: a file that a variable moved comes before its folder. */
static void add_link(struct plan *plan, const char *path, const char *target)
{
    if (!plan_covers(plan, SPEC_LINK, path))
        plan_add(plan, SPEC_LINK, path)->source = target;
}

static const char *in_home(const struct home *home, const char *name)
{
    return arena_printf(home->plan->arena, "%s/%s", home->path, name);
}

/* A folder of this run's own, so that tools can keep locks and sockets there. */
static bool show_folder(const struct home *home, const struct secret *secret)
{
    struct plan *plan = home->plan;
    const char *name = secret->known->name, *real = secret->place.real, *path = in_home(home, name);
    AUTO_CLOSE int point = home->kept ? plan_make_folders(plan, home->kept, str_from(name)) : -1;
    struct stat st;
    if (home->kept && (point < 0 || fstat(point, &st) < 0 || !S_ISDIR(st.st_mode)))
        return false;
    plan_add(plan, SPEC_PRIVATE, path)->writable = true;
    DIR *folder = opendir(real);
    for (const struct dirent *child; folder && (child = readdir(folder));)
        if (child->d_type != DT_SOCK && str_choice(".|..", str_from(child->d_name)) < 0)
            add_link(plan, arena_printf(plan->arena, "%s/%s", path, child->d_name),
                     arena_printf(plan->arena, "%s/%s", real, child->d_name));
    if (folder)
        closedir(folder);
    return true;
}

/* In a home that lasts the link is a real one, which a later run without the grant removes. */
static bool keep_link(const struct home *home, const struct secret *secret, bool wanted)
{
    struct plan *plan = home->plan;
    const char *name = secret->known->name, *slash = strrchr(name, '/');
    const char *base = slash ? slash + 1 : name, *real = secret->place.real;
    struct str above = {name, slash ? (size_t)(slash - name) : 0};
    AUTO_CLOSE int folder =
        wanted ? plan_make_folders(plan, home->kept, above)
               : path_open_literal(AT_FDCWD,
                                   arena_printf(plan->arena, "%s/%.*s", home->kept, STR_ARG(above)),
                                   O_PATH);
    if (wanted && symlinkat(real, folder, base) == 0)
        return true;
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder, base, target, sizeof target);
    bool ours = length > 0 && str_eq((struct str){target, (size_t)length}, str_from(real));
    AUTO_CLOSE int claim = ours && !wanted ? home_links_claim(home->kept) : -1;
    return wanted ? ours : claim >= 0 && unlinkat(folder, base, 0) == 0;
}

static bool lies_in_shown_folder(const struct plan *plan, const struct secret *secret)
{
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *outer = &plan->secrets[i];
        struct str rest = str_from(secret->known->name);
        if (str_consume(&rest, str_from(outer->known->name)) && str_starts(rest, STR("/")) &&
            is_granted(plan, outer))
            return true;
    }
    return false;
}

static bool show_file(const struct home *home, const struct secret *secret)
{
    if (home->kept && !lies_in_shown_folder(home->plan, secret))
        return keep_link(home, secret, true);
    add_link(home->plan, in_home(home, secret->known->name), secret->place.real);
    return true;
}

static void show_all(const struct home *home, bool folders)
{
    struct plan *plan = home->plan;
    const char *shown = "";
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *secret = &plan->secrets[i];
        if (secret->kind != SECRET_CREDENTIAL || secret->through_link || secret->place.error ||
            S_ISDIR(secret->place.mode) != folders || strcmp(shown, secret->known->name) == 0)
            continue;
        if (!is_granted(plan, secret)) {
            if (home->kept && !folders)
                keep_link(home, secret, false);
            continue;
        }
        shown = secret->known->name;
        plan->cause = describe(plan, secret);
        if (!(folders ? show_folder : show_file)(home, secret))
            plan_warn(plan, false,
                      arena_printf(plan->arena,
                                   "the sandbox's home has its own %s, so yours is only at %s; "
                                   "remove the sandbox's to have yours there",
                                   shown, secret->place.real));
    }
}

void plan_show_groups(struct plan *plan)
{
    const struct spec_request *request = plan->request;
    if (plan->spec->image_root || request->policy->filesystem.host_home)
        return;
    struct home home = {plan, plan->spec->home, plan->lasting_home};
    if (plan->storage && !request->workdir && plan_covers(plan, SPEC_SHARED, SPEC_SANDBOX))
        home = (struct home){plan, SPEC_SANDBOX, plan->storage};
    show_all(&home, false);
    show_all(&home, true);
}
