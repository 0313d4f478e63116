#include "base/small_file.h"
#include "tests/unit/check.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

TEST(replaces_whole_and_reads_within_the_limit)
{
    AUTO_BUF struct buf text = {0};
    struct stat st;
    CHECK(chdir(check_tmpdir()) == 0);
    CHECK(small_file_replace(AT_FDCWD, "record", STR("the longer one")));
    CHECK(small_file_replace(AT_FDCWD, "record", STR("short")));
    CHECK(stat("record.new", &st) < 0 && stat("record", &st) == 0 && !(st.st_mode & 077));
    CHECK(small_file_read(AT_FDCWD, "record", 5, &text));
    CHECK_STR(buf_str(&text), "short");
    text.len = 0;
    CHECK(!small_file_read(AT_FDCWD, "record", 4, &text) && errno == EFBIG);
}

TEST(waits_for_no_pipe_and_makes_no_setting)
{
    AUTO_BUF struct buf text = {0};
    CHECK(chdir(check_tmpdir()) == 0 && mkfifo("pipe", 0600) == 0);
    CHECK(!small_file_read(AT_FDCWD, "pipe", 100, &text) && errno == EINVAL);
    CHECK(!small_file_set(AT_FDCWD, "absent", "1") && errno == ENOENT);
}
