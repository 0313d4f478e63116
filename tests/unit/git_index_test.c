#include "drivers/git/index.h"

#include "tests/unit/check.h"

enum { MODE_AT = 24, FLAGS_AT = 60, FIXED = 62, HEADER = 12 };

/* Version 2, with one entry named "a". */
static struct buf make_index(unsigned mode, char time)
{
    char bytes[HEADER + FIXED + 2 + GIT_SHA1_SIZE] = "DIRC\0\0\0\2\0\0\0\1";
    char *entry = bytes + HEADER;
    entry[0] = time;
    entry[MODE_AT + 2] = (char)(mode >> 8);
    entry[MODE_AT + 3] = (char)mode;
    entry[FLAGS_AT + 1] = 1;
    entry[FIXED] = 'a';
    struct buf text = {0};
    buf_add(&text, (struct str){bytes, sizeof bytes});
    return text;
}

static void mark(void *text, const struct git_index_entry *entry)
{
    git_index_mark(text, entry, true);
}

TEST(times_and_the_marks_of_submodules_are_not_staged)
{
    static const unsigned modes[] = {0160000, 0100644};
    for (size_t i = 0; i < ARRAY_LEN(modes); i++) {
        AUTO_BUF struct buf one = make_index(modes[i], 1), later = make_index(modes[i], 2);
        AUTO_BUF struct buf other = make_index(0100755, 1);
        struct git_index index;
        CHECK(git_index_same(buf_str(&one), buf_str(&later)));
        CHECK(!git_index_same(buf_str(&one), buf_str(&other)));
        CHECK(git_index_parse(buf_str(&later), &index));
        CHECK_INT(index.submodules, i == 0);
        git_index_each(&index, mark, &later);
        CHECK_INT(git_index_same(buf_str(&one), buf_str(&later)), i == 0);
    }
}

TEST(an_index_that_git_would_read_otherwise_is_refused)
{
    AUTO_BUF struct buf text = make_index(0160000, 0);
    struct git_index index;
    for (size_t length = 0; length < text.len; length++)
        CHECK(!git_index_parse(str_head(buf_str(&text), length), &index));
    text.ptr[HEADER + FLAGS_AT + 1] = 2;
    CHECK(!git_index_parse(buf_str(&text), &index));
}

TEST(a_sparse_index_is_partial)
{
    AUTO_BUF struct buf text = make_index(0040000, 0);
    struct git_index index;
    CHECK(git_index_parse(buf_str(&text), &index) && index.is_partial);
}
