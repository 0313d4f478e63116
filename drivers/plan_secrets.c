/* The places that a sandbox is kept out of: Ultari's state, credentials, and start-up files. */
#include "drivers/plan.h"

#include "base/pathname.h"
#include "base/paths.h"
#include "drivers/wsl.h"
#include "policy/credentials.h"
#include "policy/policy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct credential_place state_place = {"", ".local/state/ultari", .folder = true};

static const struct {
    struct str prefix;
    const char *variable;
} xdg_folders[] = {
    {STR_INIT(".config/"), "XDG_CONFIG_HOME"},
    {STR_INIT(".local/share/"), "XDG_DATA_HOME"},
    {STR_INIT(".local/state/"), "XDG_STATE_HOME"},
    {STR_INIT(".cache/"), "XDG_CACHE_HOME"},
};

struct home {
    const char *named;
    struct place place;
    int fd;
    struct map folders; /* to an enum presence, by name */
};

static bool holds_a_home(const struct plan *plan, const char *real)
{
    return (plan->homes[0] && path_in(plan->homes[0], real)) ||
           (plan->homes[1] && path_in(plan->homes[1], real));
}

/* A variable or link may lead to / or to the home itself, which no group means. */
static bool push(struct plan *plan, struct secret secret)
{
    if (secret.kind != SECRET_STATE &&
        (holds_a_home(plan, secret.place.real) || path_in(secret.place.real, "/dev/null")))
        return false;
    *ARENA_PUSH(plan->arena, plan->secrets, plan->secret_count) = secret;
    return true;
}

/* Dotfile managers fill a real folder with links to files that are kept elsewhere. The links in a
 * folder of programs lead to what is being worked on, which is no start-up file. */
static void add_link_targets(struct plan *plan, struct secret secret)
{
    const char *real = secret.place.real;
    DIR *folder = str_ends(str_from(real), STR("/bin")) ? NULL : opendir(real);
    secret.through_link = true;
    for (const struct dirent *child; folder && (child = readdir(folder));) {
        if (child->d_type != DT_LNK && child->d_type != DT_UNKNOWN)
            continue;
        secret.place = plan_locate(plan, arena_printf(plan->arena, "%s/%s", real, child->d_name));
        if (!secret.place.error && !path_in(secret.place.real, real) &&
            (S_ISREG(secret.place.mode) || S_ISDIR(secret.place.mode)))
            push(plan, secret);
    }
    if (folder)
        closedir(folder);
}

static void add(struct plan *plan, struct secret secret, struct place place)
{
    secret.place = place;
    if (push(plan, secret) && secret.kind != SECRET_STATE && !place.error && S_ISDIR(place.mode))
        add_link_targets(plan, secret);
}

/* UNCLEAR stands for anything else, and for a link on the way. */
enum presence { UNCLEAR, ABSENT, FOLDER };

static enum presence look_in_home(struct plan *plan, struct home *home, struct str name);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as our own names. */
static enum presence look_at_folder(struct plan *plan, struct home *home, struct str name)
{
    enum presence *known = map_get(&home->folders, name);
    if (!known) {
        known = arena_alloc(plan->arena, 1, sizeof *known);
        *known = look_in_home(plan, home, name);
        map_put(&home->folders, name, known);
    }
    return *known;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static enum presence look_in_home(struct plan *plan, struct home *home, struct str name)
{
    enum presence above = home->place.error == ENOENT ? ABSENT : FOLDER;
    if (str_has(name, '/'))
        above = look_at_folder(plan, home, pathname_folder(name));
    struct stat st;
    if (above != FOLDER)
        return above;
    if (fstatat(home->fd, arena_cstr(plan->arena, name), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? ABSENT : UNCLEAR;
    return S_ISDIR(st.st_mode) ? FOLDER : UNCLEAR;
}

/* Every start asks for all the names, and most are absent: at most one call tells. */
static struct place locate_in_home(struct plan *plan, struct home *home, const char *name)
{
    const char *named = arena_printf(plan->arena, "%s/%s", home->named, name);
    if (look_in_home(plan, home, str_from(name)) != ABSENT)
        return plan_locate(plan, named);
    struct place place = home->place;
    place.named = named;
    place.real = place.link_count ? arena_printf(plan->arena, "%s/%s", place.real, name) : named;
    place.error = ENOENT;
    place.mode = 0;
    return place;
}

/* KUBECONFIG is a list. A relative name starts from where the user's tools would run. */
static void add_moved(struct plan *plan, struct secret secret, const char *variable,
                      const char *below)
{
    const char *value = getenv(variable), *workdir = plan->request->workdir;
    char separator = strcmp(variable, "KUBECONFIG") == 0 ? ':' : '\0';
    for (struct str rest = str_from(value), one; str_next(&rest, separator, &one);) {
        const char *from = str_starts(one, STR("/"))      ? ""
                           : str_consume(&one, STR("~/")) ? plan->homes[0]
                                                          : workdir;
        if (one.len && from)
            add(plan, secret,
                plan_locate(plan,
                            arena_printf(plan->arena, "%s%s%.*s%s%s", from, from[0] ? "/" : "",
                                         STR_ARG(one), below ? "/" : "", below ?: "")));
    }
}

/* The place that the user's tools would take comes first. */
static void add_everywhere(struct plan *plan, struct home homes[2], enum secret_kind kind,
                           const struct credential_place *known)
{
    struct secret secret = {.kind = kind, .known = known};
    if (known->variable)
        add_moved(plan, secret, known->variable, known->below);
    for (size_t i = 0; i < ARRAY_LEN(xdg_folders); i++)
        if (str_starts(str_from(known->name), xdg_folders[i].prefix))
            add_moved(plan, secret, xdg_folders[i].variable,
                      known->name + xdg_folders[i].prefix.len);
    for (size_t i = 0; i < 2; i++)
        if (plan->homes[i])
            add(plan, secret, locate_in_home(plan, &homes[i], known->name));
}

static const char *open_home(struct plan *plan, const char *path, struct home *home)
{
    home->fd = -1;
    home->folders = (struct map){0};
    if (!path || path[0] != '/')
        return NULL;
    home->place = plan_locate(plan, path);
    if (plan->homes[0] && strcmp(home->place.real, plan->homes[0]) == 0)
        return NULL;
    const char *tidy = home->place.link_count ? path : home->place.real;
    home->named = tidy[1] ? tidy : "";
    home->fd = open(home->place.real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return home->place.real;
}

bool plan_find_secrets(struct plan *plan, struct err *err)
{
    const char *state;
    if (!paths_state(plan->arena, &state, err))
        return false;
    add(plan, (struct secret){.kind = SECRET_STATE, .known = &state_place},
        plan_locate(plan, state));

    struct home homes[2];
    const struct passwd *account = getpwuid(geteuid());
    const char *account_home = account ? arena_cstr(plan->arena, str_from(account->pw_dir)) : NULL;
    plan->homes[0] = open_home(plan, paths_user_home(), &homes[0]);
    plan->homes[1] = open_home(plan, account_home, &homes[1]);
    add_everywhere(plan, homes, SECRET_STATE, &state_place);
    for (const struct credential_place *known = credential_places; known->group; known++)
        add_everywhere(plan, homes, SECRET_CREDENTIAL, known);
    for (const struct credential_place *known = startup_places; known->group; known++)
        add_everywhere(plan, homes, SECRET_STARTUP, known);
    for (size_t i = 0; i < ARRAY_LEN(homes); i++) {
        fd_close(&homes[i].fd);
        map_free(&homes[i].folders);
    }
    return true;
}

const struct secret *plan_secret_around(const struct plan *plan, const char *real)
{
    for (size_t i = 0; i < plan->secret_count && plan->secrets[i].kind != SECRET_STARTUP; i++)
        if (path_in(real, plan->secrets[i].place.real))
            return &plan->secrets[i];
    return NULL;
}

static bool lies_in_group(const struct plan *plan, const char *real, const struct secret *member)
{
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *secret = &plan->secrets[i];
        if (path_in(real, secret->place.real) &&
            strcmp(secret->known->group, member->known->group) == 0)
            return true;
    }
    return false;
}

bool plan_is_kept_from(const struct plan *plan, const char *real, const char *folder, bool writing)
{
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *secret = &plan->secrets[i];
        if ((writing || secret->kind != SECRET_STARTUP) && path_in(real, secret->place.real) &&
            !lies_in_group(plan, folder, secret))
            return true;
    }
    return false;
}

static bool check_breadth(const struct plan *plan, const char *real, bool home_too, struct err *err)
{
    if (strcmp(real, "/") == 0)
        return fail(err, "it is the whole file system");
    if (strcmp(real, "/etc") == 0)
        return fail(err, "it holds this machine's accounts and keys");
    for (size_t i = 0; !home_too && i < ARRAY_LEN(plan->homes); i++)
        if (plan->homes[i] && path_in(plan->homes[i], real))
            return fail(err, "it %s your whole home folder, with its keys and start-up files",
                        strcmp(plan->homes[i], real) == 0 ? "is" : "holds");
    return true;
}

bool plan_check_writable(const struct plan *plan, const char *real, struct err *err)
{
    return check_breadth(plan, real, plan->request->policy->filesystem.host_home, err);
}

/* Those in the list hold the host's programs, bwrap among them; projects may lie beneath them. */
static bool is_system_folder(const char *real)
{
    static const char folders[] = "/usr|/var|/boot|/bin|/sbin|/lib|/lib64|/usr/bin|/usr/sbin|"
                                  "/usr/lib|/usr/lib64|/usr/local|/usr/local/bin|/usr/local/sbin";
    return str_choice(folders, str_from(real)) >= 0 || path_in(real, "/proc") ||
           path_in(real, "/sys") || (path_in(real, "/dev") && !path_in(real, "/dev/shm"));
}

bool plan_check_workdir(const struct plan *plan, const char *real, struct err *err)
{
    if (!check_breadth(plan, real, false, err))
        return false;
    if (plan_is_private(real))
        return fail(err, "a sandbox always has its own %s", real);
    if (is_system_folder(real))
        return fail(err, "it is a system folder");

    for (size_t i = 0; i < plan->secret_count && plan->secrets[i].kind != SECRET_STARTUP; i++) {
        const struct secret *secret = &plan->secrets[i];
        bool inside = path_in(real, secret->place.real);
        bool holds = !secret->through_link && path_in(secret->place.real, real);
        /* The first is the state folder, which may be about to be made. */
        bool in_use = i == 0 || (!secret->place.error && S_ISDIR(secret->place.mode));
        if (in_use && (inside || holds))
            return fail(err, "it %s %s %s", inside ? "lies in" : "holds",
                        secret->kind == SECRET_STATE ? "Ultari's state," : "the credential folder",
                        secret->place.real);
    }
    return true;
}

/* Does a listing name this very path? */
static bool is_named(const struct plan *plan, const char *real, bool writable)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        const struct spec_entry *entry = &plan->spec->entries[i];
        if (entry->named && (entry->writable || !writable) && strcmp(entry->path, real) == 0)
            return true;
    }
    return false;
}

/* One that is absent has no entry, though the workload may be meant to make it. */
static bool is_awaited(const struct plan *plan, const struct place *place)
{
    FOR_EACH(listed, plan->request->policy->paths)
        if (listed->writable && place->error == ENOENT &&
            str_eq(listed->path, str_from(place->named)))
            return true;
    return false;
}

/* To name a folder is to name the group's files in it, and those that its links lead to. */
static bool is_opened(const struct plan *plan, const struct secret *secret, bool writable)
{
    if (secret->kind == SECRET_STATE)
        return false;
    if (is_named(plan, secret->place.real, writable) || is_awaited(plan, &secret->place))
        return true;
    for (size_t i = 0; secret->kind == SECRET_CREDENTIAL && i < plan->secret_count; i++) {
        const struct secret *outer = &plan->secrets[i];
        if (strcmp(outer->known->group, secret->known->group) == 0 &&
            path_in(secret->through_link ? secret->place.named : secret->place.real,
                    outer->place.real) &&
            is_named(plan, outer->place.real, writable))
            return true;
    }
    return false;
}

static const char *describe(struct plan *plan, const struct secret *secret)
{
    const char *group = secret->known->group, *real = secret->place.real;
    if (secret->kind == SECRET_STATE)
        return "Ultari's own state, which nothing opens";
    if (secret->kind == SECRET_STARTUP)
        return arena_printf(plan->arena, "the host's start-up files; only --write %s opens it",
                            real);
    return arena_printf(plan->arena,
                        "the credential group %s; only --grant %s or the exact path "
                        "opens it",
                        group, group);
}

static bool is_within_reach(const struct plan *plan, const struct place *place)
{
    for (size_t i = 0; i < place->link_count; i++)
        if (plan_covers(plan, SPEC_SHARED, place->links[i].path))
            return true;
    return plan_meets(plan, SPEC_SHARED, place->real);
}

/* Tools take an empty file in a home for no settings. In a checkout, git would commit it. */
static void hide(struct plan *plan, const char *real)
{
    struct spec_entry *entry = plan_hide(plan, real);
    entry->unwanted = strcmp(real, plan->secrets[0].place.real) != 0;
    entry->unreadable = plan->spec->workdir && path_in(real, plan->spec->workdir);
}

/* So that a denial names the group, which is the smaller grant. */
static void note_closed(struct plan *plan, const struct secret *secret)
{
    if (secret->kind != SECRET_STARTUP && !secret->place.error)
        *ARENA_PUSH(plan->arena, plan->spec->closed, plan->spec->closed_count) =
            (struct spec_entry){
                .kind = SPEC_HIDDEN, .path = secret->place.real, .cause = describe(plan, secret)};
}

void plan_hide_secrets(struct plan *plan)
{
    plan->cause = "Windows' home folders; only the exact path, or one beneath it, opens them";
    if (plan_covers(plan, SPEC_SHARED, WSL_USERS) && !is_named(plan, WSL_USERS, false) &&
        access(WSL_SOCKETS, F_OK) == 0)
        plan_hide(plan, WSL_USERS);
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *secret = &plan->secrets[i];
        const char *real = secret->place.real;
        bool in_reach = is_within_reach(plan, &secret->place);
        if (!in_reach)
            note_closed(plan, secret);
        if (!in_reach || is_opened(plan, secret, true))
            continue;
        plan->cause = describe(plan, secret);
        plan_protect_links(plan, &secret->place);
        if (secret->kind == SECRET_STARTUP || is_opened(plan, secret, false))
            plan_add(plan, SPEC_PROTECTED, real);
        else
            hide(plan, real);
    }
}
