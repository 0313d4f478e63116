#include "base/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

enum { LONGEST_NAME = 63 };

static const char *if_absolute(const char *path)
{
    return path && path[0] == '/' ? path : NULL;
}

const char *paths_user_home(void)
{
    const char *home = if_absolute(getenv("HOME"));
    if (home)
        return home;
    const struct passwd *account = getpwuid(getuid());
    return account ? if_absolute(account->pw_dir) : NULL;
}

bool paths_state(struct arena *arena, const char **out, struct err *err)
{
    const char *base = getenv("ULTARI_HOME");
    if (base && base[0] == '/')
        *out = arena_cstr(arena, str_from(base));
    else if (base && base[0])
        return fail(err, "ULTARI_HOME is the relative path '%s'; set it to an absolute one", base);
    else if ((base = if_absolute(getenv("XDG_STATE_HOME"))))
        *out = arena_printf(arena, "%s/ultari", base);
    else if ((base = paths_user_home()))
        *out = arena_printf(arena, "%s/.local/state/ultari", base);
    else
        return fail(err, "there is no home folder to keep state in; set HOME or ULTARI_HOME");
    return true;
}

static bool is_label(struct str name)
{
    if (name.len == 0 || name.len > LONGEST_NAME || name.ptr[0] == '-' || str_ends(name, STR("-")))
        return false;
    return strspn(name.ptr, "abcdefghijklmnopqrstuvwxyz0123456789-") == name.len;
}

bool paths_sandboxes(struct arena *arena, const char **out, struct err *err)
{
    if (!paths_state(arena, out, err))
        return false;
    *out = arena_printf(arena, "%s/sandboxes", *out);
    return true;
}

bool paths_sandbox(struct arena *arena, const char *name, const char **out, struct err *err)
{
    if (!is_label(str_from(name)))
        return fail(
            err,
            "'%s' is not a sandbox name; use up to %d lower-case letters, digits and inner hyphens",
            name, LONGEST_NAME);
    if (!paths_sandboxes(arena, out, err))
        return false;
    *out = arena_printf(arena, "%s/%s", *out, name);
    return true;
}

int paths_open_sandbox(const char *name, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    const char *path;
    if (!paths_sandbox(&arena, name, &path, err)) {
        errno = EINVAL;
        return -1;
    }
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        err_set_errno(err, "cannot open %s", path);
    return folder;
}
