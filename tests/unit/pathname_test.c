#include "base/pathname.h"
#include "tests/unit/check.h"

TEST(splits_at_the_last_slash)
{
    CHECK_STR(pathname_folder(STR("/a/b/c")), "/a/b");
    CHECK_STR(pathname_folder(STR("/a")), "");
    CHECK_STR(pathname_folder(STR("a")), "a");
    CHECK_STR(pathname_last(STR("/a/b/c")), "c");
    CHECK_STR(pathname_last(STR("/a/")), "");
    CHECK_STR(pathname_last(STR("a")), "a");
}

TEST(tidying_stops_at_the_root)
{
    AUTO_ARENA struct arena arena = {0};
    CHECK_STR(str_from(pathname_tidy(&arena, STR("//a/./b/../c/"))), "/a/c");
    CHECK_STR(str_from(pathname_tidy(&arena, STR("/a/../../.."))), "/");
    CHECK_STR(str_from(pathname_tidy(&arena, STR("/../.../..a"))), "/.../..a");
}
