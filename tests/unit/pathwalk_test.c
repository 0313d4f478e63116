#include "base/mem.h"
#include "base/pathwalk.h"
#include "tests/unit/check.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void make_tree(void)
{
    CHECK(chdir(check_tmpdir()) == 0 && mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0);
    CHECK(mknod("a/file", S_IFREG | 0600, 0) == 0);
    CHECK(symlink("a/b", "down") == 0 && symlink("..", "a/b/up") == 0);
    CHECK(symlink(check_tmpdir(), "a/top") == 0 && symlink("loop", "loop") == 0);
    CHECK(symlink("nowhere/else", "dangling") == 0);
}

TEST(agrees_with_realpath)
{
    static const char *const parts[] = {"a", "b", "down", "up", "top", "..", ".", "", "loop", "no"};
    make_tree();
    AUTO_ARENA struct arena arena = {0};
    struct pathwalk_memory memory = {.arena = &arena};
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF struct buf path = {0};
        buf_add(&path, str_from(check_tmpdir()));
        for (size_t n = check_random_below(6); n; n--)
            buf_printf(&path, "/%s", parts[check_random_below(ARRAY_LEN(parts))]);
        struct pathwalk walk = {.memory = round % 2 ? &memory : NULL};
        AUTO_FREE char *expected = realpath(buf_cstr(&path), NULL);
        int error = expected ? 0 : errno;
        pathwalk(&walk, buf_cstr(&path));
        CHECK_INT(walk.error, error);
        if (expected)
            CHECK_STR(walk.real, expected);
    }
    CHECK(memory.seen.count > 0);
    map_free(&memory.seen);
}

static void collect(void *context, const char *link, const char *target)
{
    buf_printf(context, "%s>%s ", link + strlen(check_tmpdir()), target);
}

TEST(shows_links_and_where_a_missing_path_would_be)
{
    make_tree();
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf links = {0};
    struct pathwalk walk = {.on_link = collect, .context = &links};
    CHECK(!pathwalk(&walk, arena_printf(&arena, "%s/down/up/../dangling/x", check_tmpdir())));
    CHECK_STR(buf_str(&links), "/down>a/b /a/b/up>.. /dangling>nowhere/else ");
    CHECK_STR(walk.real + strlen(check_tmpdir()), "/nowhere/else/x");

    CHECK(!pathwalk(&walk, arena_printf(&arena, "%s/a/file/x/y", check_tmpdir())));
    CHECK_INT(walk.error, ENOTDIR);
    CHECK_STR(walk.real + strlen(check_tmpdir()), "/a/file");
}

TEST(a_folder_sorts_right_before_its_contents)
{
    CHECK(path_compare("/a", "/a/z") < 0 && path_compare("/a/z", "/a b") < 0);
    CHECK(path_compare("/a/z", "/a.b") < 0 && path_compare("/a", "/a") == 0);
}

TEST(literal_open_follows_no_link)
{
    SKIP_IF_EMULATED("openat2");
    make_tree();
    CHECK(path_open_literal(AT_FDCWD, "down/.", O_PATH) < 0 && errno == ELOOP);
    AUTO_CLOSE int link = path_open_literal(AT_FDCWD, "down", O_PATH | O_NOFOLLOW);
    CHECK(link >= 0);
}
