/* Lets the processes that start inside a fence reach the tally. The linker's --wrap puts these
 * around the product's own functions. */
#include "base/file.h"
#include "base/landlock.h"
#include "drivers/fence/mounts.h"
#include "drivers/fence/tree.h"
#include "tests/tally/tally.h"

#include <fcntl.h>

__typeof__(tree_build) __real_tree_build;
__typeof__(tree_fill) __real_tree_fill;
__typeof__(landlock_enforce) __real_landlock_enforce;

/* Fills the tree before the warden starts, since a sanitized one needs the loader in it. */
bool __wrap_tree_build(struct tree *tree, const struct spec *spec, struct err *err)
{
    if (!__real_tree_build(tree, spec, err) || !__real_tree_fill(tree, err))
        return false;
    AUTO_CLOSE int tally = open(TALLY_PATH, O_PATH | O_CLOEXEC);
    for (size_t i = 0; tally >= 0 && i < spec->entry_count; i++) {
        if (strcmp(spec->entries[i].path, "/run") != 0)
            continue;
        bool made = tree_make_file(tree_stored(tree, &spec->entries[i], TALLY_PATH), STR(""));
        AUTO_CLOSE int place = made ? open(TREE_ROOT TALLY_PATH, O_PATH | O_CLOEXEC) : -1;
        return (place >= 0 && mount_bind(tally, place, MOUNT_WRITABLE)) ||
               fail_errno(err, "cannot mount the tally");
    }
    return true;
}

bool __wrap_tree_fill(struct tree *tree, struct err *err)
{
    (void)tree, (void)err;
    return true;
}

bool __wrap_landlock_enforce(int ruleset)
{
    /* This fails for a ruleset that leaves files alone. */
    (void)!landlock_allow(ruleset, TALLY_PATH, LANDLOCK_WRITE, &(struct err){""});
    return __real_landlock_enforce(ruleset);
}
