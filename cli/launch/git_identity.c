#include "cli/launch/git_identity.h"

#include "base/paths.h"
#include "base/pathwalk.h"
#include "base/small_file.h"
#include "drivers/git/config.h"
#include "policy/glob.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Git stops at this depth too. */
enum { INCLUDE_DEPTH_MAX = 10, FILES_MAX = 100 };

struct search {
    struct arena *arena;
    const char *home, *project;
    const char *name, *email;
    unsigned files;
};

/* A sandbox may have written a repository's, so nothing is waited for. */
static struct str read_text(struct search *s, const char *path)
{
    AUTO_BUF struct buf text = {.secret = true};
    bool read = small_file_read(AT_FDCWD, path, GIT_CONFIG_MAX, &text);
    return read ? arena_str(s->arena, buf_str(&text)) : STR("");
}

static struct git_config read_config(struct search *s, const char *path)
{
    struct git_config config = {0};
    return git_config_parse(s->arena, read_text(s, path), &config) ? config
                                                                   : (struct git_config){0};
}

static const char *beside(struct search *s, const char *file, struct str name)
{
    if (str_consume(&name, STR("~/")))
        return arena_printf(s->arena, "%s/%.*s", s->home, STR_ARG(name));
    const char *slash = str_starts(name, STR("/")) ? NULL : strrchr(file, '/');
    return arena_printf(s->arena, "%.*s%.*s", slash ? (int)(slash + 1 - file) : 0, file,
                        STR_ARG(name));
}

static const char *real_path(struct search *s, const char *path)
{
    struct pathwalk walk = {0};
    pathwalk(&walk, path);
    return arena_cstr(s->arena, str_from(walk.real));
}

/* Where there is none, the one that `git init` would make. */
static const char *git_folder(struct search *s)
{
    for (struct str folder = str_from(s->project); folder.len;
         folder.len = str_find_last(folder, '/')) {
        const char *path = arena_printf(s->arena, "%.*s/.git", STR_ARG(folder));
        struct str text = str_trim(read_text(s, path));
        struct stat st;
        if (str_consume(&text, STR("gitdir: ")))
            return real_path(s, beside(s, path, text));
        if (stat(path, &st) == 0)
            return path;
    }
    return arena_printf(s->arena, "%s/.git", s->project);
}

static bool matches(struct search *s, const char *pattern, const char *text)
{
    struct glob glob;
    struct err malformed;
    return glob_compile(s->arena, str_from(pattern), GLOB_BINARY, &glob, &malformed) &&
           glob_match(&glob, str_from(text));
}

static bool is_in_folder(struct search *s, const char *file, struct str wanted, bool any_case)
{
    const char *all_below = str_ends(wanted, STR("/")) ? "**" : "";
    const char *start = str_starts(wanted, STR("/")) ? "" : "**/";
    if (str_consume(&wanted, STR("~/")))
        start = arena_printf(s->arena, "%s/", real_path(s, s->home));
    else if (str_consume(&wanted, STR("./")))
        start = beside(s, real_path(s, file), STR(""));
    const char *pattern = arena_printf(s->arena, "%s%.*s%s", start, STR_ARG(wanted), all_below);
    const char *folder = git_folder(s);
    return any_case ? matches(s, arena_lower(s->arena, str_from(pattern)),
                              arena_lower(s->arena, str_from(folder)))
                    : matches(s, pattern, folder);
}

static bool has_remote(struct search *s, struct str pattern)
{
    const char *folder = git_folder(s);
    struct str common = str_trim(read_text(s, arena_printf(s->arena, "%s/commondir", folder)));
    if (common.len)
        folder = beside(s, arena_printf(s->arena, "%s/", folder), common);
    struct git_config config = read_config(s, arena_printf(s->arena, "%s/config", folder));
    for (const struct git_setting *each = config.items; each < config.items + config.count; each++)
        if (each->value && str_starts(each->key, STR("remote.")) &&
            str_ends(each->key, STR(".url")) &&
            matches(s, arena_cstr(s->arena, pattern), each->value))
            return true;
    return false;
}

static bool includes(struct search *s, const char *file, struct str key)
{
    if (!str_ends(key, STR(".path")))
        return false;
    key.len -= strlen(".path");
    if (str_consume(&key, STR("includeif.gitdir:")))
        return is_in_folder(s, file, key, false);
    if (str_consume(&key, STR("includeif.gitdir/i:")))
        return is_in_folder(s, file, key, true);
    if (str_consume(&key, STR("includeif.hasconfig:remote.*.url:")))
        return has_remote(s, key);
    return str_eq(key, STR("include"));
}

static void read_identity(struct search *s, const char *file, unsigned depth)
{
    if (depth > INCLUDE_DEPTH_MAX || ++s->files > FILES_MAX)
        return;
    struct git_config config = read_config(s, file);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_setting *each = &config.items[i];
        if (str_eq(each->key, STR("user.name")))
            s->name = each->value;
        else if (str_eq(each->key, STR("user.email")))
            s->email = each->value;
        else if (each->value && includes(s, file, each->key))
            read_identity(s, beside(s, file, str_from(each->value)), depth + 1);
    }
}

static void add_setting(struct buf *out, const char *key, const char *value)
{
    if (!value)
        return;
    buf_printf(out, "\t%s = \"", key);
    for (; *value; value++)
        buf_printf(out, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
                   *value == '\n' ? 'n' : *value);
    buf_add(out, STR("\"\n"));
}

struct str git_identity_config(struct arena *arena, const char *project)
{
    /* The files may hold tokens, and the supervisor is forked from this process. */
    AUTO_SECRET_ARENA struct arena scratch = {0};
    struct search s = {&scratch, paths_user_home(), .project = project};
    const char *only = getenv("GIT_CONFIG_GLOBAL"), *xdg = getenv("XDG_CONFIG_HOME");
    if (!s.home)
        return STR("");
    if (!only)
        read_identity(&s,
                      xdg && xdg[0] ? arena_printf(&scratch, "%s/git/config", xdg)
                                    : beside(&s, "", STR("~/.config/git/config")),
                      0);
    read_identity(&s, only ? only : beside(&s, "", STR("~/.gitconfig")), 0);
    if (!s.name && !s.email)
        return STR("");
    AUTO_BUF struct buf text = {0};
    buf_add(&text, STR("[include]\n\tpath = /etc/gitconfig\n[user]\n"));
    add_setting(&text, "name", s.name);
    add_setting(&text, "email", s.email);
    return arena_str(arena, buf_str(&text));
}
