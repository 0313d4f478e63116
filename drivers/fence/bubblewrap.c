#include "drivers/fence/bubblewrap.h"

#include "base/file.h"
#include "drivers/program.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    LARGEST_BWRAP = 16 << 20,
    ABOVE_HANDED_DOWN = 32, /* the descriptors that bwrap inherits at fixed numbers */
};

/* Looks for the newest option that the keeper passes, which came with version 0.8.0. */
static bool is_new_enough(const char *path)
{
    AUTO_BUF struct buf program = {0};
    struct err ignored;
    return file_read(path, LARGEST_BWRAP, &program, &ignored) &&
           str_contains(buf_str(&program), STR("--disable-userns"));
}

static const char *choose(void)
{
    static struct arena arena;
    const char *hosts = program_find(&arena, "bwrap");
    const char *shipped = program_shipped_bwrap();
    if (!shipped || access(shipped, X_OK) < 0)
        return hosts;
    return hosts && is_new_enough(hosts) ? hosts : shipped;
}

const char *bwrap_find(struct err *err)
{
    static const char *path;
    if (!path)
        path = choose();
    if (!path)
        err_set(err, "there is no bwrap in /usr/bin or /usr/local/bin; install the bubblewrap "
                     "package, as with 'apt install bubblewrap', or all of Ultari's tarball");
    return path;
}

bool bwrap_hold(const char **path, struct err *err)
{
    static struct fd_name name;
    if (!*path || *path != program_shipped_bwrap())
        return true;
    AUTO_CLOSE int opened = open(*path, O_PATH | O_CLOEXEC);
    int held = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, ABOVE_HANDED_DOWN);
    if (held < 0)
        return fail_errno(err, "cannot open %s", *path);
    name = fd_name(held);
    *path = name.text;
    return true;
}
