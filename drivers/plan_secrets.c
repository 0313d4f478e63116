/* The places that a sandbox is kept out of: Ultari's state, credentials, and the home folder. */
#include "drivers/plan.h"

#include "base/paths.h"

#include <pwd.h>
#include <unistd.h>

/* Relative to a home folder. */
static const struct {
    enum secret_kind kind;
    const char *name;
} known_secrets[] = {
    {SECRET_STATE, ".local/state/ultari"},
    {SECRET_FOLDER, ".ssh"},
    {SECRET_FOLDER, ".gnupg"},
    {SECRET_FOLDER, ".aws"},
    {SECRET_FOLDER, ".azure"},
    {SECRET_FOLDER, ".kube"},
    {SECRET_FOLDER, ".docker"},
    {SECRET_FOLDER, ".password-store"},
    {SECRET_FOLDER, ".mozilla"},
    {SECRET_FOLDER, ".config/gcloud"},
    {SECRET_FOLDER, ".config/gh"},
    {SECRET_FOLDER, ".config/google-chrome"},
    {SECRET_FOLDER, ".config/chromium"},
    {SECRET_FOLDER, ".local/share/keyrings"},
    {SECRET_FILE, ".netrc"},
    {SECRET_FILE, ".git-credentials"},
    {SECRET_FILE, ".npmrc"},
    {SECRET_FILE, ".pypirc"},
    {SECRET_FILE, ".cargo/credentials.toml"},
};

static void add_secret(struct plan *plan, enum secret_kind kind, const char *path)
{
    struct secret secret = {kind, plan_locate(plan, path)};
    *ARENA_PUSH(plan->arena, plan->secrets, plan->secret_count) = secret;
}

static const char *add_home(struct plan *plan, const char *home)
{
    if (!home || home[0] != '/')
        return NULL;
    const char *real = plan_locate(plan, home).real;
    if (plan->homes[0] && strcmp(real, plan->homes[0]) == 0)
        return NULL;
    for (size_t i = 0; i < ARRAY_LEN(known_secrets); i++)
        add_secret(plan, known_secrets[i].kind,
                   arena_printf(plan->arena, "%s/%s", home, known_secrets[i].name));
    return real;
}

bool plan_find_secrets(struct plan *plan, struct err *err)
{
    const char *state;
    if (!paths_state(plan->arena, &state, err))
        return false;
    add_secret(plan, SECRET_STATE, state);
    plan->homes[0] = add_home(plan, paths_user_home());
    const struct passwd *account = getpwuid(geteuid());
    plan->homes[1] = add_home(plan, account ? account->pw_dir : NULL);
    return true;
}

const struct secret *plan_secret_around(const struct plan *plan, const char *real)
{
    for (size_t i = 0; i < plan->secret_count; i++)
        if (path_in(real, plan->secrets[i].place.real))
            return &plan->secrets[i];
    return NULL;
}

bool plan_check_writable(const struct plan *plan, const char *real, struct err *err)
{
    if (strcmp(real, "/") == 0)
        return fail(err, "it is the whole file system");
    if (strcmp(real, "/etc") == 0)
        return fail(err, "it holds this machine's accounts and keys");
    for (size_t i = 0; i < ARRAY_LEN(plan->homes); i++) {
        const char *home = plan->homes[i];
        if (home && path_in(home, real))
            return fail(err, "it %s your whole home folder, with its keys and start-up files",
                        strcmp(home, real) == 0 ? "is" : "holds");
    }
    return true;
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
    if (!plan_check_writable(plan, real, err))
        return false;
    if (plan_is_private(real))
        return fail(err, "a sandbox always has its own %s", real);
    if (is_system_folder(real))
        return fail(err, "it is a system folder");

    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct secret *secret = &plan->secrets[i];
        bool inside = path_in(real, secret->place.real);
        bool in_use = i == 0 || !secret->place.error; /* the first is the state folder */
        if (secret->kind != SECRET_FILE && in_use && (inside || path_in(secret->place.real, real)))
            return fail(err, "it %s %s %s", inside ? "lies in" : "holds",
                        secret->kind == SECRET_STATE ? "Ultari's state," : "the credential folder",
                        secret->place.real);
    }
    return true;
}

static bool is_listed(const struct plan *plan, const char *real)
{
    for (size_t i = 0; i < plan->spec->entry_count; i++) {
        const struct spec_entry *entry = &plan->spec->entries[i];
        if (entry->kind == SPEC_SHARED && strcmp(entry->path, real) == 0)
            return true;
    }
    return false;
}

void plan_hide_secrets(struct plan *plan)
{
    for (size_t i = 0; i < plan->secret_count; i++) {
        const struct place *place = &plan->secrets[i].place;
        if (plan_covers(plan, SPEC_SHARED, place->real) && !is_listed(plan, place->real))
            plan_add(plan, SPEC_HIDDEN, place->real);
        plan_protect_links(plan, place);
    }
}
