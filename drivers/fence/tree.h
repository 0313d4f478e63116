/* The fence's file tree, assembled in the keeper's mount namespace and handed to bwrap as one
 * mount. bwrap would reread the mount table for each part, and would find sources by name.
 *
 * All that is the fence's own lives in one tmpfs, the store, in a file or folder for each entry.
 * What the keeper mounts in the tree later propagates into the running fence. */
#pragma once

#include "drivers/fence/identity.h"
#include "drivers/spec.h"

#define TREE_STORE "/tmp"
#define TREE_ROOT TREE_STORE "/root"
#define TREE_WARDEN SPEC_EXECUTABLE /* this executable, as the fence sees it */

struct tree {
    const struct spec *spec;
    struct arena arena;
    int *shares; /* by entry: the mount of a SPEC_SHARED */
    struct extras *extras;
    dev_t store;
    unsigned pins, folders;
};

/* Enters the namespaces and builds as much as bwrap and the warden need to start: the root, /proc
 * and TREE_WARDEN. The tree lasts as long as the process. */
MUST_USE bool tree_build(struct tree *tree, const struct spec *spec, struct err *err);
/* Adds all the rest. Until it has, no workload may run. */
MUST_USE bool tree_fill(struct tree *tree, struct err *err);

/* The mount of a SPEC_SHARED entry. */
int tree_share(const struct tree *tree, const struct spec_entry *share);

/* Opens a path in that share from its own mount, since the workload may have moved the folders
 * above that. Follows no link. */
int tree_open_below(const struct tree *tree, const struct spec_entry *share, const char *path,
                    int flags);

/* For a SPEC_FILE, SPEC_HIDDEN or SPEC_PROTECTED in a shared folder, given a descriptor of what is
 * at its path now: is the entry in force, and put it in force. The latter sets errno. */
bool tree_is_covered(const struct tree *tree, const struct spec_entry *entry, int target);
MUST_USE bool tree_cover(struct tree *tree, const struct spec_entry *entry, int target);

/* Where a path in the SPEC_PRIVATE `parent`, or for NULL in the root, is in the store, which is
 * writable even if that folder's mount is not. Makes the folders that lead there. */
const char *tree_stored(struct tree *tree, const struct spec_entry *parent, const char *path);
/* A new file under such a name. Sets errno. */
MUST_USE bool tree_make_file(const char *name, struct str content);

/* Opens a new folder in the store. Sets errno. */
int tree_make_folder(struct tree *tree);

/* Stops the fence from renaming or removing a folder. Sets errno. */
MUST_USE bool tree_pin(struct tree *tree, int folder);
