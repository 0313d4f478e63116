/* Finds the repositories of the writable shares as git would, by name and with no walk, and
 * protects what their configuration has the host's git read or run (docs/git.md). */
#include "drivers/plan.h"

#include "base/listing.h"
#include "base/map.h"
#include "base/pathname.h"
#include "base/small_file.h"
#include "drivers/git/config.h"
#include "drivers/git/files.h"
#include "drivers/git/layout.h"
#include "policy/policy.h"

#include <dirent.h>
#include <fcntl.h>

enum { INCLUDE_DEPTH_MAX = 10, CHECKOUTS_MAX = 1024 };

struct survey {
    struct plan *plan;
    struct map seen; /* checkouts, and configuration files */
    size_t checkout_count;
    const char **global_programs; /* named by the user's and the system's configuration */
    size_t global_count;
    bool read_globals;
    const char *unprotectable;
};

struct checkout {
    struct survey *survey;
    const char *top;    /* NULL for the user's and the system's configuration */
    const char *own;    /* its git folder */
    const char *common; /* the same, but for a linked worktree */
};

static const char *join(struct plan *plan, const char *folder, const char *path)
{
    if (str_starts(str_from(path), STR("~/")) && plan->homes[0])
        return arena_printf(plan->arena, "%s%s", plan->homes[0], path + 1);
    return path[0] == '/' ? path : arena_printf(plan->arena, "%s/%s", folder, path);
}

static const char *folder_of(struct plan *plan, const char *path)
{
    return arena_cstr(plan->arena, pathname_folder(str_from(path)));
}

static mode_t mode_of(struct plan *plan, const char *folder, const char *name)
{
    return git_stamp_at(AT_FDCWD, join(plan, folder, name)).mode;
}

static bool is_git_folder(struct plan *plan, const char *path)
{
    return S_ISREG(mode_of(plan, path, "HEAD")) && mode_of(plan, path, "objects") &&
           mode_of(plan, path, "refs");
}

static bool is_writable(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++)
        if (spec_is_writable_in_place(&plan->spec->entries[i]) &&
            path_in(path, plan->spec->entries[i].path))
            return true;
    return false;
}

/* An earlier run may have left a pipe under the name. */
static struct str read_text(struct plan *plan, const char *path)
{
    AUTO_BUF struct buf text = {0};
    bool read = small_file_read(AT_FDCWD, path, GIT_CONFIG_MAX, &text);
    return read ? arena_str(plan->arena, buf_str(&text)) : STR("");
}

static struct git_config read_config(struct plan *plan, const char *path)
{
    struct git_config config;
    (void)!git_config_parse(plan->arena, read_text(plan, path), &config); /* keeps what it could */
    return config;
}

/* The real path that a file in `folder` names, or NULL. */
static const char *follow(struct plan *plan, const char *folder, const char *name,
                          struct str prefix)
{
    const char *named =
        git_named_folder(plan->arena, read_text(plan, join(plan, folder, name)), prefix);
    if (!named)
        return NULL;
    struct place place = plan_locate(plan, join(plan, folder, named));
    plan_protect_links(plan, &place);
    return place.error ? NULL : place.real;
}

static const char *protect(struct survey *survey, const char *path)
{
    struct plan *plan = survey->plan;
    struct place place = plan_locate(plan, path);
    plan_protect_links(plan, &place);
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        struct spec_entry *entry = &plan->spec->entries[i];
        if (!spec_is_writable_in_place(entry) || !path_in(entry->path, place.real))
            continue;
        entry->writable = false;
        entry->denied = true;
        entry->cause = plan->cause;
        if (plan->spec->workdir && strcmp(entry->path, plan->spec->workdir) == 0)
            survey->unprotectable = place.real;
    }
    plan_add(plan, SPEC_PROTECTED, place.real);
    return place.real;
}

struct listing {
    struct survey *survey;
    const char *folder;
};

static void list(struct survey *survey, const char *folder, folder_visitor *visit)
{
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    folder_visit(fd, visit, &(struct listing){survey, folder});
}

static void protect_if_link(void *context, const char *name, unsigned type)
{
    const struct listing *l = context;
    struct plan *plan = l->survey->plan;
    if (type == DT_LNK || (type == DT_UNKNOWN && S_ISLNK(mode_of(plan, l->folder, name))))
        protect(l->survey, join(plan, l->folder, name));
}

/* Husky's hooks in .husky/_ run their namesakes in .husky, and each `npm install` writes them anew.
 */
static void protect_program(const struct checkout *checkout, const char *named)
{
    struct survey *survey = checkout->survey;
    if (!checkout->top) {
        *ARENA_PUSH(survey->plan->arena, survey->global_programs, survey->global_count) = named;
        return;
    }
    struct plan *plan = survey->plan;
    struct spec_git *git = &plan->spec->git;
    struct place place = plan_locate(plan, join(plan, checkout->top, named));
    bool is_husky = str_ends(str_from(place.real), STR("/.husky/_"));
    plan_protect_links(plan, &place);
    protect(survey, is_husky ? folder_of(plan, place.real) : place.real);
    list(survey, place.real, protect_if_link);
    if (is_husky && is_writable(plan, place.real))
        *ARENA_PUSH(plan->arena, git->copies, git->copy_count) = place.real;
}

/* Whatever an include's condition, the workload may be able to make it true. */
static void follow_config(const struct checkout *checkout, const char *path, unsigned depth)
{
    struct survey *survey = checkout->survey;
    struct plan *plan = survey->plan;
    const char *visit =
        arena_printf(plan->arena, "%s:%s", checkout->top ? checkout->top : "", path);
    if (depth > INCLUDE_DEPTH_MAX || map_get(&survey->seen, str_from(visit)))
        return;
    map_put(&survey->seen, str_from(visit), survey);
    struct git_config config = read_config(plan, path);
    for (size_t i = 0; i < config.count; i++) {
        struct str key = config.items[i].key;
        const char *value = config.items[i].value;
        if (!value || !*value)
            continue;
        if (str_eq(key, STR("include.path")) ||
            (str_starts(key, STR("includeif.")) && str_ends(key, STR(".path")))) {
            const char *included = join(plan, folder_of(plan, path), value);
            protect(survey, included);
            follow_config(checkout, included, depth + 1);
        } else if (str_eq(key, STR("core.hookspath")) ||
                   (str_eq(key, STR("core.fsmonitor")) && strchr(value, '/'))) {
            protect_program(checkout, value);
        }
    }
}

static void follow_global_config(struct survey *survey)
{
    static const char *const files[] = {"/etc/gitconfig", "~/.gitconfig", "~/.config/git/config"};
    struct plan *plan = survey->plan;
    const struct checkout global = {.survey = survey};
    const char *xdg = getenv("XDG_CONFIG_HOME"), *chosen = getenv("GIT_CONFIG_GLOBAL");
    survey->read_globals = true;
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        follow_config(&global, join(plan, "", files[i]), 0);
    if (xdg && xdg[0] == '/')
        follow_config(&global, join(plan, xdg, "git/config"), 0);
    if (chosen && chosen[0] == '/')
        follow_config(&global, chosen, 0);
}

static void add_checkout(struct survey *survey, const char *top);

static void add_linked(void *context, const char *name, unsigned type)
{
    (void)type;
    const struct listing *l = context;
    struct plan *plan = l->survey->plan;
    const char *file = follow(plan, join(plan, l->folder, name), "gitdir", STR(""));
    if (file && is_writable(plan, file))
        add_checkout(l->survey, folder_of(plan, file));
}

/* A folder within another is mirrored as a part of that. */
static void add_folder(struct survey *survey, const char *folder)
{
    struct plan *plan = survey->plan;
    struct spec_git *git = &plan->spec->git;
    for (size_t i = 0; i < git->folder_count; i++) {
        if (path_in(folder, git->folders[i]))
            return;
        if (path_in(git->folders[i], folder))
            git->folders[i--] = git->folders[--git->folder_count];
    }
    *ARENA_PUSH(plan->arena, git->folders, git->folder_count) = folder;
    list(survey, join(plan, folder, "worktrees"), add_linked);
}

static void add_repository(const struct checkout *checkout)
{
    struct survey *survey = checkout->survey;
    struct plan *plan = survey->plan;
    if (!survey->read_globals)
        follow_global_config(survey);
    for (size_t i = 0; i < survey->global_count; i++)
        protect_program(checkout, survey->global_programs[i]);
    const char *config = join(plan, checkout->common, "config");
    const char *hooks = join(plan, checkout->common, "hooks");
    follow_config(checkout, config, 0);
    follow_config(checkout, join(plan, checkout->own, "config.worktree"), 0);
    protect_if_link(&(struct listing){survey, checkout->common}, "config", DT_UNKNOWN);
    protect_if_link(&(struct listing){survey, checkout->common}, "hooks", DT_UNKNOWN);
    list(survey, hooks, protect_if_link);
    add_folder(survey, checkout->common);
    add_folder(survey, checkout->own);
}

static void add_submodules(struct survey *survey, const char *top)
{
    struct plan *plan = survey->plan;
    struct git_config modules = read_config(plan, join(plan, top, ".gitmodules"));
    for (size_t i = 0; i < modules.count; i++) {
        const struct git_setting *item = &modules.items[i];
        if (!item->value || !str_ends(item->key, STR(".path")))
            continue;
        struct place place = plan_locate(plan, join(plan, top, item->value));
        if (!place.error && S_ISDIR(place.mode) && path_in(place.real, top))
            add_checkout(survey, place.real);
    }
}

/* `own` is NULL if it has no repository. */
static struct checkout find_checkout(struct survey *survey, const char *top)
{
    struct plan *plan = survey->plan;
    struct checkout checkout = {.survey = survey, .top = top};
    if (!mode_of(plan, top, ".git"))
        return checkout;
    struct place place = plan_locate(plan, join(plan, top, ".git"));
    plan_protect_links(plan, &place);
    bool is_folder = !place.error && S_ISDIR(place.mode);
    if (!is_folder)
        plan_add(plan, SPEC_PROTECTED, place.real);
    checkout.own = is_folder ? place.real : follow(plan, top, ".git", STR("gitdir: "));
    checkout.common = checkout.own ? follow(plan, checkout.own, "commondir", STR("")) : NULL;
    checkout.common = checkout.common ? checkout.common : checkout.own;
    return checkout;
}

static void add_checkout(struct survey *survey, const char *top)
{
    struct plan *plan = survey->plan;
    struct spec_git *git = &plan->spec->git;
    if (map_get(&survey->seen, str_from(top)) || survey->checkout_count++ >= CHECKOUTS_MAX)
        return;
    map_put(&survey->seen, str_from(top), survey);
    struct checkout checkout = find_checkout(survey, top);
    if (checkout.own) {
        add_repository(&checkout);
        add_submodules(survey, top);
    } else {
        *ARENA_PUSH(plan->arena, git->vacancies, git->vacancy_count) = top;
    }
}

/* A .git file may be an earlier run's work, so the repository must name this checkout in turn. */
static bool points_back(const struct checkout *checkout)
{
    struct plan *plan = checkout->survey->plan;
    const char *git = join(plan, checkout->top, ".git"), *named;
    if (strcmp(checkout->own, checkout->common) != 0)
        return strcmp(folder_of(plan, checkout->own), join(plan, checkout->common, "worktrees")) ==
                   0 &&
               (named = follow(plan, checkout->own, "gitdir", STR(""))) && strcmp(named, git) == 0;
    struct git_config config = read_config(plan, join(plan, checkout->own, "config"));
    named = git_config_get(&config, "core.worktree");
    return strcmp(checkout->own, git) == 0 ||
           (named &&
            strcmp(plan_locate(plan, join(plan, checkout->own, named)).real, checkout->top) == 0);
}

static void share(struct plan *plan, const char *path, bool writable)
{
    struct spec_entry *entry = plan_add(plan, SPEC_SHARED, path);
    entry->source = entry->path;
    entry->writable = writable;
    entry->cause = "the checkout that the work directory belongs to";
    entry->lent = true; /* git refuses another user's repository */
}

static bool has_same_owner(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_uid == second.st_uid &&
           first.st_dev == second.st_dev;
}

static bool is_listed(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++)
        if (plan->spec->entries[i].kind == SPEC_SHARED &&
            strcmp(plan->spec->entries[i].path, path) == 0)
            return true;
    return false;
}

/* Shares what git needs beyond the work directory. Without the rest of its checkout, git would
 * take every other file for deleted. */
static void reach_out(struct survey *survey, const char *workdir)
{
    struct plan *plan = survey->plan;
    struct err why;
    const char *top = workdir;
    while (*top && !mode_of(plan, top, ".git"))
        top = folder_of(plan, top);
    if (!*top ||
        (top != workdir && (!plan_check_workdir(plan, top, &why) || !has_same_owner(top, workdir))))
        return;
    struct checkout checkout = find_checkout(survey, top);
    if (!checkout.own ||
        (!is_writable(plan, checkout.common) && !is_git_folder(plan, checkout.common)))
        return;
    if (!is_writable(plan, checkout.common) && !is_listed(plan, checkout.common)) {
        if (!points_back(&checkout) || !plan_check_workdir(plan, checkout.common, &why)) {
            plan_warn(plan, false,
                      arena_printf(plan->arena,
                                   "git will not work here: its folder %s is not shared, since it "
                                   "does not name this checkout; if you trust it, add --write %s",
                                   checkout.common, checkout.common));
            return;
        }
        share(plan, checkout.common, true);
    }
    if (!plan_covers(plan, SPEC_SHARED, top)) {
        share(plan, top, false);
        plan_warn(plan, false,
                  arena_printf(plan->arena,
                               "the rest of the checkout %s is shared read-only, so that git works",
                               top));
    }
    add_checkout(survey, top);
}

/* A share in a git folder would pass its mirror by. */
static void add_share(struct survey *survey, const char *path)
{
    struct plan *plan = survey->plan;
    if (is_git_folder(plan, path))
        add_repository(&(struct checkout){survey, path, path, path});
    else if (strstr(path, "/.git/") && !mode_of(plan, path, ".git"))
        protect(survey, path);
    else if (S_ISDIR(mode_of(plan, "", path)))
        add_checkout(survey, path);
}

bool plan_protect_git(struct plan *plan, struct err *err)
{
    struct survey survey = {.plan = plan};
    const struct spec *spec = plan->spec;
    size_t count = spec->entry_count;
    plan->cause = SPEC_GIT_CAUSE;
    if (spec->workdir && is_writable(plan, spec->workdir))
        reach_out(&survey, spec->workdir);
    for (size_t i = 0; i < count; i++)
        if (spec_is_writable_in_place(&spec->entries[i]))
            add_share(&survey, spec->entries[i].path);
    map_free(&survey.seen);
    if (survey.checkout_count > CHECKOUTS_MAX)
        return fail(err,
                    "the shared folders have more than %d worktrees and submodules; start from "
                    "one of them",
                    CHECKOUTS_MAX);
    return !survey.unprotectable ||
           fail(err,
                "will not share %s as the work directory: %s must stay read-only, as git runs or "
                "obeys what is there; start from another folder",
                spec->workdir, survey.unprotectable);
}
