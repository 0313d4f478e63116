#include "base/remove_tree.h"

#include "base/file.h"
#include "tests/unit/check.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const atomic_bool never = false, at_once = true;

/* Each level has a file, an empty folder, a link to `outside` and a closed way down. */
static void grow(int parent, const char *outside, int depth)
{
    AUTO_CLOSE int folder = dup(parent);
    for (int level = 0; level < depth; level++) {
        AUTO_CLOSE int above = fd_take(&folder);
        CHECK(mkdirat(above, "tree", 0700) == 0);
        folder = openat(above, "tree", O_RDONLY | O_DIRECTORY);
        CHECK(mknodat(folder, "file", S_IFREG, 0) == 0 && mkdirat(folder, "empty", 0) == 0);
        CHECK(symlinkat(outside, folder, "link") == 0);
        CHECK(level < 2 || fchmod(above, 0) == 0);
    }
}

TEST(removes_any_tree_and_nothing_that_it_links_to)
{
    char path[] = "/tmp/remove-tree-XXXXXX";
    CHECK(mkdtemp(path));
    AUTO_CLOSE int parent = open(path, O_RDONLY | O_DIRECTORY);
    CHECK(mknodat(parent, "kept", S_IFREG | 0600, 0) == 0);
    grow(parent, path, 1000);

    struct err err;
    CHECK(!remove_tree(parent, "tree", &at_once, &err));
    CHECK(remove_tree(parent, "tree", &never, &err));
    CHECK(remove_tree(parent, "tree", &never, &err));
    CHECK(symlinkat(path, parent, "tree") == 0 && remove_tree(parent, "tree", &never, &err));
    CHECK(unlinkat(parent, "kept", 0) == 0 && rmdir(path) == 0);
}
