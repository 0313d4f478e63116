#include "base/file.h"
#include "drivers/file_search.h"
#include "tests/unit/check.h"

#include <unistd.h>

static bool count(void *context, const char *path, bool unlisted)
{
    (void)path, (void)unlisted;
    ++*(int *)context;
    return true;
}

/* Searches share one count, so the test starts where those before it would have left off. */
TEST(the_last_name_is_searched_and_the_next_is_refused)
{
    AUTO_ARENA struct arena arena = {0};
    struct file_pattern pattern;
    struct err err;
    CHECK(file_pattern_parse(&arena, STR("/**/*.key"), &pattern, &err));
    CHECK(chdir(check_tmpdir()) == 0 && dir_create("a/b.key", 0700, &err));

    int found = 0;
    struct file_search search = {.found = count, .context = &found, .names = 5000000 - 2};
    CHECK(file_search(&search, &pattern, check_tmpdir(), &err));
    CHECK_INT(found, 1);
    CHECK(!file_search(&search, &pattern, check_tmpdir(), &err));
    CHECK_CONTAINS(err.text, "over 5000000 names to search; start the glob in a narrower folder");
    CHECK_INT(found, 1);
}
