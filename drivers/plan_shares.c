/* The work directory and the paths that a policy lists: the host's, or else the image's. */
#include "drivers/plan.h"

#include "drivers/program.h"
#include "drivers/programs.h"
#include "drivers/wsl.h"
#include "net/trust.h"
#include "policy/policy.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the work directory: these decide what the next run may do, and what an agent runs unasked. */
static const char *const project_controls[] = {
    SPEC_PROJECT_FOLDER,  ".claude/settings.json", ".claude/settings.local.json", ".mcp.json",
    ".codex/config.toml", ".codex/hooks.json",     ".gemini/settings.json",       ".claude/hooks",
};
/* The dynamic loader may be in any of these, though policies list only /lib or /usr/lib. */
static const char *const library_folders[] = {"/lib32", "/lib64", "/libx32"};
/* With a merged /usr these are links into it. */
static const char *const merged_folders[] = {"/bin", "/sbin", "/lib", "/lib32", "/lib64"};

struct listing {
    struct place place;
    bool writable, implied;
    bool named; /* by the user */
    const char *cause;
    const char *loose_link; /* one on the way that a sandbox could have written */
};

struct shares {
    struct plan *plan;
    struct listing *listings;
    size_t count;
    const char **protected_paths;
    size_t protected_count;
    const char **sockets;
    size_t socket_count;
    bool naming;  /* the paths being listed are the user's own words */
    bool by_root; /* outside writable folders, the workload then has only the rights of "others" */
};

/* Leaves a listed path out, unless the policy insists on all of them. */
static bool skip(struct plan *plan, const char *path, bool missing, const char *why,
                 struct err *err)
{
    if (plan->request->policy->landlock.compatibility == LANDLOCK_HARD_REQUIREMENT)
        return fail(err,
                    "the policy lists %s, which %s; correct the entry, or set "
                    "landlock.compatibility to best_effort",
                    path, why);
    plan_warn(plan, missing, arena_printf(plan->arena, "skipped %s, which %s", path, why));
    return true;
}

static void protect(struct shares *shares, const char *folder, const char *name)
{
    struct plan *plan = shares->plan;
    const char *path = name[0] == '/' ? name : arena_printf(plan->arena, "%s/%s", folder, name);
    struct place place = plan_locate(plan, path);
    plan_protect_links(plan, &place);
    plan_add(plan, SPEC_PROTECTED, place.real);
    *ARENA_PUSH(plan->arena, shares->protected_paths, shares->protected_count) = place.real;
}

static bool in_shared_workdir(const struct plan *plan, const char *path)
{
    return plan->spec->workdir && plan->request->policy->filesystem.include_workdir &&
           path_in(path, plan->spec->workdir);
}

static bool is_hosts_tmp(const struct plan *plan, const char *path)
{
    return plan->request->policy->filesystem.host_tmp && strcmp(path, "/tmp") == 0;
}

static enum private_listing list_if_private(struct plan *plan, const char *path, bool writable)
{
    return is_hosts_tmp(plan, path) ? NOT_PRIVATE : plan_list_private(plan, path, writable);
}

static bool list_path(struct shares *shares, const char *path, bool writable, bool implied,
                      struct err *err)
{
    struct plan *plan = shares->plan;
    /* The policy may be the image's own, so all that it can do to the host is to protect. */
    if (plan->spec->image_root && in_shared_workdir(plan, path)) {
        if (!writable && strcmp(path, plan->spec->workdir) != 0)
            protect(shares, "", path);
        return true;
    }
    enum private_listing private = list_if_private(plan, path, writable);
    if (private == PRIVATE_ABSENT && !implied)
        return skip(plan, path, true, "no sandbox has", err);
    if (private == NOT_PRIVATE) {
        struct listing listing = {plan_locate_system(plan, path), writable,    implied,
                                  shares->naming && !implied,     plan->cause, NULL};
        *ARENA_PUSH(plan->arena, shares->listings, shares->count) = listing;
    }
    return true;
}

/* The root is the fence's own, so listing it stands for listing all that is in the system's. */
static bool list_root(struct shares *shares, struct err *err)
{
    struct plan *plan = shares->plan;
    for (const char *const *path = plan_children(plan, "/"); *path; path++) {
        bool from_image = plan->spec->image_root && strcmp(*path, SPEC_SANDBOX) == 0;
        if ((from_image || is_hosts_tmp(plan, *path) || !plan_is_private(*path)) &&
            !list_path(shares, *path, false, true, err))
            return false;
    }
    return true;
}

static bool list_policy(struct shares *shares, struct err *err)
{
    struct plan *plan = shares->plan;
    const struct policy_filesystem *files = &plan->request->policy->filesystem;
    if (plan->spec->image_root && (files->host_tmp || files->host_home))
        return fail(err, "a sandbox on an image cannot have this machine's /tmp or home; use no "
                         "image, or remove filesystem_policy.host_tmp and host_home");
    shares->naming = true;
    FOR_EACH(listed, plan->request->policy->paths) {
        plan->cause =
            arena_printf(plan->arena, "%s%s entry %s", listed->implied ? "the built-in " : "",
                         listed->writable ? "read_write" : "read_only", listed->path.ptr);
        bool ok = str_eq(listed->path, STR("/"))
                      ? list_root(shares, err)
                      : list_path(shares, listed->path.ptr, listed->writable, listed->implied, err);
        if (str_eq(listed->path, STR("/lib")) || str_eq(listed->path, STR("/usr/lib")))
            for (size_t i = 0; ok && i < ARRAY_LEN(library_folders); i++)
                ok = list_path(shares, library_folders[i], false, true, err);
        if (!ok)
            return false;
    }
    shares->naming = false;
    plan->cause = "the programs that the command needs";
    return true;
}

static bool list_programs(struct shares *shares, struct err *err)
{
    struct plan *plan = shares->plan;
    if (plan->spec->image_root)
        return true;
    struct programs *programs = ARENA_NEW(plan->arena, struct programs);
    *programs =
        (struct programs){plan->arena, plan->request->policy, plan->spec->workdir,
                          plan->request->search_path, .with_toolchains = plan->request->toolchains};
    programs_find(programs, plan->request->command);
    plan_take_programs(plan, programs);
    for (size_t i = 0; i < programs->toolchains.count; i++)
        if (!list_path(shares, programs->toolchains.items[i], false, true, err))
            return false;
    for (size_t i = 0; i < programs->shares.count; i++)
        if (!list_path(shares, programs->shares.items[i], false, false, err))
            return false;
    return true;
}

static bool add_workdir(struct shares *shares, struct err *err)
{
    struct plan *plan = shares->plan;
    const char *workdir = plan->request->workdir;
    struct place place = plan_locate(plan, workdir);
    if (place.error || !S_ISDIR(place.mode))
        return fail(err, "cannot use %s as the work directory: %s", workdir,
                    strerror(place.error ? place.error : ENOTDIR));
    plan->spec->workdir = place.real;
    if (!plan->request->policy->filesystem.include_workdir)
        return true;

    struct err why;
    if (!plan_check_workdir(plan, place.real, &why))
        return fail(err,
                    "will not share %s as the work directory: %s; start from a project's "
                    "own folder",
                    place.real, why.text);
    plan->cause = "the work directory";
    struct spec_entry *entry = plan_add(plan, SPEC_SHARED, place.real);
    entry->source = entry->path;
    entry->writable = entry->named = true;
    return true;
}

static bool lies_in_writable(const struct shares *shares, const char *path, bool linked_too)
{
    const struct plan *plan = shares->plan;
    if (in_shared_workdir(plan, path) || (plan->spec->image_root && path_in(path, SPEC_SANDBOX)))
        return true;
    for (size_t i = 0; i < shares->count; i++) {
        const struct listing *other = &shares->listings[i];
        if (other->writable && !other->loose_link && (linked_too || !other->place.link_count) &&
            path_in(path, other->place.real))
            return true;
    }
    return false;
}

/* A link in a writable folder may be an earlier sandbox's work. Folders reached without links are
 * considered first, so that such a link has no say in which folders count as writable. */
static void find_loose_links(struct shares *shares, bool linked_too)
{
    for (size_t i = 0; i < shares->count; i++) {
        struct listing *listing = &shares->listings[i];
        for (size_t k = 0; !listing->loose_link && k < listing->place.link_count; k++)
            if (lies_in_writable(shares, listing->place.links[k].path, linked_too))
                listing->loose_link = listing->place.links[k].path;
    }
}

/* The program, also under the name that it was started by, its bwrap, and the roots that it
 * verifies servers against: a workload that could change these would own this run or the next. */
static void protect_own(struct shares *shares)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    struct trust trust = trust_find(&shares->plan->request->settings);
    const char *started_as =
        (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    const char *const files[] = {"/proc/self/exe", started_as, program_shipped_bwrap(), trust.file,
                                 trust.extra};
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        if (files[i])
            protect(shares, here ? here : "", files[i]);
    for (struct str rest = str_from(trust.directories), folder; str_next(&rest, ':', &folder);)
        if (folder.len)
            protect(shares, here ? here : "", arena_cstr(shares->plan->arena, folder));
}

static void protect_all(struct shares *shares)
{
    const struct spec_request *request = shares->plan->request;
    shares->plan->cause = "the files that Ultari itself relies on, which nothing opens";
    for (const char *const *path = request->protect; path && *path; path++)
        protect(shares, request->workdir ? request->workdir : "", *path);
    protect_own(shares);
    const char *kernel = request->settings.values[SETTING_VM_KERNEL];
    if (kernel && kernel[0] == '/')
        protect(shares, "", kernel);
    shares->plan->cause = "the project's policy and its agents' hooks, which nothing opens";
    for (size_t i = 0; request->workdir && i < ARRAY_LEN(project_controls); i++)
        protect(shares, request->workdir, project_controls[i]);
}

static bool is_protected(const struct shares *shares, const char *real)
{
    for (size_t i = 0; i < shares->protected_count; i++)
        if (path_in(real, shares->protected_paths[i]))
            return true;
    return false;
}

/* Only a name beneath the work directory can be made read-only. */
static bool check_workdir_unprotected(const struct shares *shares, struct err *err)
{
    const char *workdir = shares->plan->spec->workdir;
    if (!workdir || !shares->plan->request->policy->filesystem.include_workdir)
        return true;
    for (size_t i = 0; i < shares->protected_count; i++)
        if (strcmp(workdir, shares->protected_paths[i]) == 0)
            return fail(err,
                        "will not share %s as the work directory: it must stay read-only, as the "
                        "folder of trusted certificates (SSL_CERT_DIR); start "
                        "from another folder",
                        workdir);
    return true;
}

/* Why a path that exists is not shared, to follow "which"; NULL if it is. */
static const char *objection(const struct shares *shares, const struct listing *listing)
{
    struct plan *plan = shares->plan;
    const struct place *place = &listing->place;
    const struct secret *secret =
        plan->spec->image_root ? NULL : plan_secret_around(plan, place->real);
    if (secret && secret->kind == SECRET_STATE)
        return "is Ultari's own state";
    if (!plan->spec->image_root && path_in(place->real, WSL_SOCKETS))
        return "would let the sandbox start Windows programs, outside the fence";
    if (listing->loose_link)
        return arena_printf(plan->arena,
                            "passes through %s, a link that a sandbox can write (if you mean %s, "
                            "list that)",
                            listing->loose_link, place->real);
    if (secret && place->link_count && !path_in(place->named, secret->place.named))
        return arena_printf(plan->arena, "leads to credentials (if you mean %s, list that)",
                            place->real);
    if (shares->by_root && !(place->mode & S_IROTH) && !lies_in_writable(shares, place->real, true))
        return "is not readable by other users (a sandbox started by root reads only what they "
               "can)";
    return strcmp(place->real, "/") == 0 ? "leads to the whole file system" : NULL;
}

static bool is_in_git_hooks(const char *real)
{
    return strstr(real, "/.git/hooks/") || str_ends(str_from(real), STR("/.git/hooks"));
}

static bool share(struct shares *shares, const struct listing *listing, struct err *err)
{
    struct plan *plan = shares->plan;
    const struct place *place = &listing->place;
    struct err why;
    if (listing->writable && !plan->spec->image_root &&
        !plan_check_writable(plan, place->real, &why))
        return fail(err,
                    "will not share %s as writable: %s; list only the folders that the "
                    "workload needs",
                    place->named, why.text);
    plan_add_links(plan, place);
    if (list_if_private(plan, place->real, listing->writable) != NOT_PRIVATE)
        return true;
    if (plan->spec->image_root) {
        plan_add(plan, SPEC_IMAGE, place->real)->writable = listing->writable;
        return true;
    }

    struct spec_entry *entry = plan_add(plan, SPEC_SHARED, place->real);
    entry->source = entry->path;
    entry->named = listing->named;
    entry->writable = listing->writable && !is_protected(shares, place->real);
    if (entry->writable && is_in_git_hooks(place->real)) {
        entry->writable = false;
        entry->denied = true;
        entry->cause = "git's hooks, which nothing opens";
    }
    if (S_ISSOCK(place->mode))
        *ARENA_PUSH(plan->arena, shares->sockets, shares->socket_count) = place->real;
    return true;
}

static bool add_listing(struct shares *shares, const struct listing *listing, struct err *err)
{
    struct plan *plan = shares->plan;
    const struct place *place = &listing->place;
    plan->cause = listing->cause;
    if (!listing->writable && plan->spec->image_root) {
        if (place->error == ENOENT && lies_in_writable(shares, place->real, true))
            plan_add(plan, SPEC_IMAGE, place->real); /* the layer may have it */
    } else if (!listing->writable) {
        plan_protect_links(plan, place);
        if (place->error == ENOENT || (listing->loose_link && !place->error))
            plan_add(plan, SPEC_PROTECTED, place->real);
    }
    if (place->error) {
        bool absent = place->error == ENOENT || place->error == ENOTDIR;
        const char *why =
            absent ? "does not exist"
                   : arena_printf(plan->arena, "cannot be reached (%s)", strerror(place->error));
        return listing->implied || skip(plan, place->named, absent, why, err);
    }
    if (listing->loose_link && lies_in_writable(shares, place->real, true))
        return true; /* the target is there anyway */
    const char *why = objection(shares, listing);
    if (why)
        return listing->implied || skip(plan, place->named, false, why, err);
    return share(shares, listing, err);
}

/* A folder that the workload cannot enter must not bar the way to a share beneath it. */
static void clear_way(struct shares *shares, const char *path)
{
    struct plan *plan = shares->plan;
    AUTO_FREE char *folder = mem_cstr(str_from(path));
    for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
        *slash = '\0';
        struct stat st;
        if (plan_covers(plan, SPEC_SHARED, folder) && !lies_in_writable(shares, folder, true) &&
            stat(folder, &st) == 0 && !(st.st_mode & S_IXOTH))
            plan_add(plan, SPEC_HIDDEN, folder);
    }
}

static void add_merged_links(struct plan *plan)
{
    for (size_t i = 0; i < ARRAY_LEN(merged_folders); i++) {
        if (plan_covers(plan, SPEC_LINK, merged_folders[i]))
            continue;
        struct place place = plan_locate_system(plan, merged_folders[i]);
        if (!place.error && plan_covers(plan, plan_system_kind(plan), place.real))
            plan_add_links(plan, &place);
    }
}

static void check_start_folder(struct plan *plan)
{
    struct spec *spec = plan->spec;
    if (spec->workdir && !plan_covers(plan, SPEC_SHARED, spec->workdir)) {
        plan_warn(
            plan, false,
            arena_printf(plan->arena,
                         "the policy does not share %s, so commands start in the sandbox's own "
                         "home; to share it, set filesystem_policy.include_workdir to true",
                         spec->workdir));
        spec->workdir = NULL;
    }
}

bool plan_add_shares(struct plan *plan, struct err *err)
{
    struct stat etc;
    struct shares shares = {
        .plan = plan,
        .by_root =
            !plan->spec->image_root && geteuid() == 0 && stat("/etc", &etc) == 0 && etc.st_uid == 0,
    };
    if ((plan->request->workdir && !add_workdir(&shares, err)) || !list_policy(&shares, err) ||
        !list_programs(&shares, err))
        return false;
    find_loose_links(&shares, false);
    find_loose_links(&shares, true);
    protect_all(&shares);
    if (!check_workdir_unprotected(&shares, err))
        return false;
    for (size_t i = 0; i < shares.count; i++)
        if (!add_listing(&shares, &shares.listings[i], err))
            return false;
    add_merged_links(plan);

    struct spec *spec = plan->spec;
    for (size_t i = 0; shares.by_root && i < spec->entry_count; i++)
        if (spec->entries[i].kind == SPEC_SHARED)
            clear_way(&shares, spec->entries[i].path);
    *ARENA_PUSH(plan->arena, shares.sockets, shares.socket_count) = NULL;
    spec->setup.sockets = shares.sockets;
    check_start_folder(plan);
    return true;
}
