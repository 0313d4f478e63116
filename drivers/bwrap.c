/* The default driver: namespaces on this host, finished by bubblewrap. */
#include "base/msg_process.h"
#include "drivers/fence/bubblewrap.h"
#include "drivers/fence/tree.h"
#include "drivers/keeper/custody.h"

static bool bwrap_probe(const struct settings *settings, struct err *err)
{
    (void)settings;
    return landlock_check(err) && bwrap_find(err);
}

static bool bwrap_start(const struct spec *spec, struct sandbox *box, struct err *err)
{
    const char *root = TREE_ROOT;
    /* The tree's mounts already say where devices may be opened. */
    const char *const arguments[] = {"--dev-bind", root,         "/", "--proc",
                                     "/proc",      "--chdir",    "/", TREE_WARDEN,
                                     "warden",     WARDEN_GATED, NULL};
    return landlock_check(err) &&
           custody_start(spec, &(struct keeper_program){.arguments = arguments, .gated = true}, box,
                         err);
}

const struct driver driver_bwrap = {
    .name = "bwrap",
    .probe = bwrap_probe,
    .find_image = image_find,
    .start = bwrap_start,
    .collect = custody_collect,
    .add_late_files = custody_add_late_files,
    .memory_kills = custody_memory_kills,
    .stop = custody_stop,
    .end = custody_end,
};
