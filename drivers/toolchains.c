#include "drivers/toolchains.h"

#include "base/pathname.h"
#include "base/paths.h"
#include "base/pathwalk.h"

#include <dirent.h>
#include <glob.h>
#include <unistd.h>

#define WHOLE "."
#define PROGRAM_FOLDERS "bin|sbin|shims|condabin|.bin"
#define USER_BASE ".local"
#define MANAGED_SECRETS "installs/*/*/etc/npmrc|installs/python/*/pip.conf"

/* A manager that keeps its programs in one folder, and finds them through the home. */
static const struct kit {
    const char *place;    /* its folder, from the home */
    const char *parts;    /* as "one|other" */
    const char *variable; /* names the folder instead, here and inside */
    const char *secrets;  /* globs, as "one|other", of the files that may hold a token */
    bool on_host_only;    /* inside, the variable must stay unset, as the tool writes there */
    bool always;          /* the programs that use it may be anywhere */
} kits[] = {
    {".rustup", WHOLE, "RUSTUP_HOME", .always = true},
    {".local/share/uv/python", WHOLE, "UV_PYTHON_INSTALL_DIR", "*/pip.conf", .always = true},
    {".cargo", "bin", "CARGO_HOME", .on_host_only = true},
    {".pyenv", WHOLE, "PYENV_ROOT", .secrets = "versions/*/pip.conf"},
    {".rbenv", WHOLE, .variable = "RBENV_ROOT"},
    {".goenv", WHOLE, .variable = "GOENV_ROOT"},
    {".nodenv", WHOLE, "NODENV_ROOT", .secrets = "versions/*/etc/npmrc"},
    {".asdf", "bin|lib|shims|installs|plugins|../.tool-versions", "ASDF_DATA_DIR",
     .secrets = MANAGED_SECRETS},
    {".local/share/mise", "shims|installs|plugins", "MISE_DATA_DIR", .secrets = MANAGED_SECRETS},
    {".nvm", "", "NVM_DIR", "versions/node/*/etc/npmrc", .on_host_only = true},
    {".volta", WHOLE, "VOLTA_HOME", .secrets = "tools/image/node/*/etc/npmrc"},
    {".bun", "bin|install/global/node_modules", "BUN_INSTALL", .on_host_only = true},
    {".local/share/pnpm", WHOLE, "PNPM_HOME", "global/*/.npmrc", .on_host_only = true},
    {".yarn", .parts = "bin|../.config/yarn/global/node_modules"},
    {".ghcup", .parts = "bin|ghc|hls"},
    {".dotnet", "dotnet|host|sdk|sdk-manifests|shared|packs|templates|tools",
     .variable = "DOTNET_ROOT"},
    {"/home/linuxbrew/.linuxbrew", .parts = "bin|sbin|lib|include|share|opt|Cellar|Caskroom"},
    {USER_BASE "/bin",
     .parts = WHOLE "|../lib|../pipx/venvs|../pipx/shared|../share/pipx/venvs|../share/pipx/shared|"
                    "../share/uv/tools|../share/pypoetry/venv|../share/claude/versions"},
};

/* What an installation has beside its bin folder. Its etc, and a dot file, may hold a token. */
static const struct layout {
    const char *marker; /* a name that only this kind has; NULL for any */
    const char *parts;
} layouts[] = {
    {NULL, "lib|lib64|libexec|include|share|boot|pyvenv.cfg"},
    {"go.env", "go.env|VERSION|api|misc|pkg|src"},
    {"api", "VERSION|api|misc|pkg|src"}, /* Go before 1.21 */
    {"jmods", "jmods|release|conf"},
    {"conda-meta", "x86_64-conda-linux-gnu|aarch64-conda-linux-gnu"},
};

static const char *const version_variables[] = {
    "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "GOENV_VERSION", "RUSTUP_TOOLCHAIN",
};
static const char *const prefix_variables[] = {"VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME",
                                               "GOROOT"};

static void set_variable(struct programs *programs, const char *name, const char *value)
{
    programs_push(programs, &programs->variables,
                  arena_printf(programs->arena, "%s=%s", name, value));
}

/* With the home's own links resolved, so that it compares with real paths. */
static const char *from_real_home(const struct programs *programs, const char *path)
{
    return path_in(path, programs->named_home)
               ? arena_printf(programs->arena, "%s%s", programs->home,
                              path + strlen(programs->named_home))
               : path;
}

static void share(struct programs *programs, const char *path)
{
    if (!programs_lists(programs, path, false))
        programs_push(programs, &programs->toolchains, path);
}

static struct str folder_of(const char *path)
{
    return pathname_folder(str_from(path));
}

static const char *join(struct arena *arena, const char *folder, struct str part)
{
    struct str base = str_consume(&part, STR("../")) ? folder_of(folder) : str_from(folder);
    return str_eq(part, STR(WHOLE))
               ? folder
               : arena_printf(arena, "%.*s/%.*s", STR_ARG(base), STR_ARG(part));
}

static glob_t matches_in(struct programs *programs, const char *folder, const char *pattern)
{
    AUTO_BUF struct buf text = {0};
    for (; *folder; folder++)
        buf_printf(&text, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
    glob_t found = {0};
    (void)glob(arena_printf(programs->arena, "%s/%s", buf_cstr(&text), pattern), 0, NULL, &found);
    return found;
}

/* Kits */

static void hide_secrets(struct programs *programs, const char *root, const char *pattern)
{
    glob_t found = matches_in(programs, root, pattern);
    for (size_t i = 0; i < found.gl_pathc; i++)
        programs_push(programs, &programs->secrets,
                      arena_cstr(programs->arena, str_from(found.gl_pathv[i])));
    globfree(&found);
}

/* Python looks for what `pip install --user` put there in the sandbox's home, which must lead on
 * to the host's. */
static void link_user_packages(struct programs *programs)
{
    glob_t found = matches_in(programs, programs->home, USER_BASE "/lib/python*/site-packages");
    for (size_t i = 0; i < found.gl_pathc; i++)
        programs_push(
            programs, &programs->user_sites,
            arena_cstr(programs->arena, str_from(found.gl_pathv[i] + strlen(programs->home) + 1)));
    globfree(&found);
}

static const char *root_of(const struct programs *programs, const struct kit *kit)
{
    struct str given = str_from(kit->variable ? getenv(kit->variable) : NULL);
    while (str_ends(given, STR("/")))
        given.len--;
    if (!str_starts(given, STR("/")))
        return kit->place[0] == '/' ? kit->place
                                    : join(programs->arena, programs->home, str_from(kit->place));
    const char *root = from_real_home(programs, arena_cstr(programs->arena, given));
    return path_in(programs->home, root) ? NULL : root;
}

static void add_kit(struct programs *programs, size_t index)
{
    const struct kit *kit = &kits[index];
    const char *root = programs->kit_roots[index];
    programs->kit_roots[index] = NULL;
    if (access(root, F_OK) < 0)
        return;
    for (struct str parts = str_from(kit->parts), part; str_next(&parts, '|', &part);) {
        const char *path = join(programs->arena, root, part);
        if (path == root || access(path, F_OK) == 0)
            share(programs, path);
    }
    for (struct str rest = str_from(kit->secrets), pattern; str_next(&rest, '|', &pattern);)
        hide_secrets(programs, root, arena_cstr(programs->arena, pattern));
    if (kit->variable && !kit->on_host_only)
        set_variable(programs, kit->variable, root);
    if (strcmp(kit->place, USER_BASE "/bin") == 0)
        link_user_packages(programs);
}

static void add_kits_around(struct programs *programs, const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(kits); i++)
        if (programs->kit_roots[i] && path_in(path, programs->kit_roots[i]))
            add_kit(programs, i);
}

/* Installations */

static bool is_part(struct str name, const char *names)
{
    for (size_t i = 0; i < ARRAY_LEN(layouts); i++)
        if (str_choice(layouts[i].parts, name) >= 0 &&
            (!layouts[i].marker || str_choice(names, str_from(layouts[i].marker)) >= 0))
            return true;
    return false;
}

/* A sandbox of another project may have written a link here, so one must not lead out. */
static void add_part(struct programs *programs, const char *prefix, const char *name, bool is_plain)
{
    const char *path = join(programs->arena, prefix, str_from(name));
    struct pathwalk walk = {0};
    if (is_plain || (pathwalk(&walk, path) && str_eq(folder_of(walk.real), str_from(prefix)) &&
                     is_part(str_from(walk.real + strlen(prefix) + 1), "")))
        share(programs, path);
}

static void add_prefix(struct programs *programs, const char *prefix)
{
    DIR *folder = opendir(prefix);
    if (!folder)
        return;
    AUTO_BUF struct buf names = {0};
    for (struct dirent *entry; (entry = readdir(folder));)
        if (!strchr(entry->d_name, '|'))
            buf_printf(&names, "%s|", entry->d_name);
    rewinddir(folder);
    for (struct dirent *entry; (entry = readdir(folder));)
        if (is_part(str_from(entry->d_name), buf_cstr(&names)))
            add_part(programs, prefix, entry->d_name,
                     entry->d_type == DT_DIR || entry->d_type == DT_REG);
    closedir(folder);
}

static bool holds_programs(const char *folder)
{
    return str_choice(PROGRAM_FOLDERS, str_from(strrchr(folder, '/') + 1)) >= 0;
}

/* False if it is no folder of programs, such as ~/Downloads. */
static bool add_folder(struct programs *programs, const char *real)
{
    add_kits_around(programs, real);
    if (programs_lists(programs, real, false))
        return true;
    if (!holds_programs(real))
        return false;
    share(programs, real);
    const char *prefix = arena_cstr(programs->arena, folder_of(real));
    bool is_users = path_in(programs->home, prefix) ||
                    strcmp(prefix, join(programs->arena, programs->home, STR(USER_BASE))) == 0;
    if (!is_users && strcmp(real + strlen(prefix), "/bin") == 0)
        add_prefix(programs, prefix);
    return true;
}

void toolchains_add_owner(struct programs *programs, const char *real)
{
    if (programs->home && path_in(real, programs->home))
        add_folder(programs, arena_cstr(programs->arena, folder_of(real)));
}

/* A virtual environment's links may be a sandbox's work, so they bring in nothing but a Python. */
static void add_python_of(struct programs *programs, const char *folder)
{
    const char *python = join(programs->arena, folder, STR("python"));
    struct pathwalk walk = {0};
    if (access(python, X_OK) == 0 && pathwalk(&walk, python) &&
        str_starts(str_from(strrchr(walk.real, '/')), STR("/python")))
        toolchains_add_owner(programs, walk.real);
}

static void add_entry(struct programs *programs, const char *named)
{
    const char *path = from_real_home(programs, named);
    add_kits_around(programs, path);
    /* fnm puts a link to its installation in the user's run-time folder. */
    if (!path_in(path, programs->home) && !strstr(path, "/fnm_multishells/"))
        return;
    struct pathwalk walk = {0};
    bool writable = programs_lists(programs, path, true);
    if (!writable && programs_lists(programs, named, false))
        return;
    if (!writable && pathwalk(&walk, named) &&
        add_folder(programs, arena_cstr(programs->arena, str_from(walk.real))))
        share(programs, named); /* for the links on the way */
    add_python_of(programs, named);
}

static bool find_home(struct programs *programs)
{
    struct pathwalk walk = {0};
    struct str named = str_from(paths_user_home());
    while (str_ends(named, STR("/")))
        named.len--;
    programs->named_home = arena_cstr(programs->arena, named);
    if (!named.len || !pathwalk(&walk, programs->named_home) || strcmp(walk.real, "/") == 0)
        return false;
    programs->home = arena_cstr(programs->arena, str_from(walk.real));
    return true;
}

void toolchains_find(struct programs *programs)
{
    if (!find_home(programs))
        return;
    programs->kit_roots = arena_alloc(programs->arena, ARRAY_LEN(kits), sizeof(const char *));
    for (size_t i = 0; i < ARRAY_LEN(kits); i++) {
        programs->kit_roots[i] = root_of(programs, &kits[i]);
        if (programs->kit_roots[i] && kits[i].always)
            add_kit(programs, i);
    }
    for (struct str rest = str_from(programs->search_path), entry; str_next(&rest, ':', &entry);) {
        while (str_ends(entry, STR("/")))
            entry.len--;
        if (str_starts(entry, STR("/")))
            add_entry(programs, arena_cstr(programs->arena, entry));
    }
    if (programs->workdir)
        add_python_of(programs, join(programs->arena, programs->workdir, STR(".venv/bin")));
}

void toolchains_pass_variables(struct programs *programs)
{
    for (size_t i = 0; i < ARRAY_LEN(version_variables); i++)
        if (getenv(version_variables[i]))
            set_variable(programs, version_variables[i], getenv(version_variables[i]));
    for (size_t i = 0; i < ARRAY_LEN(prefix_variables); i++) {
        const char *prefix = getenv(prefix_variables[i]);
        if (prefix && prefix[0] == '/' &&
            programs_lists(programs, join(programs->arena, prefix, STR("bin")), false))
            set_variable(programs, prefix_variables[i], prefix);
    }
}
