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

static void add_number(struct buf *text, size_t value)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        buf_add_char(text, (char)(value >> shift));
}

static bool takes_path(const char *path)
{
    AUTO_BUF struct buf text = make_index(0100644, 0);
    text.ptr[HEADER + FLAGS_AT + 1] = (char)strlen(path);
    text.len = HEADER + FIXED;
    buf_add(&text, str_from(path));
    for (int i = 0; i < 8 + GIT_SHA1_SIZE; i++)
        buf_add_char(&text, '\0');
    return git_index_parse_as(buf_str(&text), GIT_SHA1_SIZE, &(struct git_index){0});
}

TEST(a_path_stays_in_the_work_tree)
{
    CHECK(takes_path(".github/..a/.gitignore") && takes_path("sparse/"));
    static const char *const paths[] = {"../a", "/a", "a/../../b", "a//b", "./a", "a/.GIT/config"};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        CHECK(!takes_path(paths[i]));
}

static bool takes_offsets(size_t block, size_t count, size_t end)
{
    AUTO_BUF struct buf text = make_index(0100644, 0);
    text.len -= GIT_SHA1_SIZE;
    const size_t table[] = {12, 1, block, count}, last[] = {24, end, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
    buf_add(&text, STR("IEOT"));
    for (size_t i = 0; i < ARRAY_LEN(table); i++)
        add_number(&text, table[i]);
    buf_add(&text, STR("EOIE"));
    for (size_t i = 0; i < ARRAY_LEN(last); i++)
        add_number(&text, last[i]);
    return git_index_parse_as(buf_str(&text), GIT_SHA1_SIZE, &(struct git_index){0});
}

TEST(offsets_lead_to_the_entries_that_were_read)
{
    enum { END = HEADER + FIXED + 2 };
    CHECK(takes_offsets(HEADER, 1, END));
    CHECK(!takes_offsets(END, 1, END));
    CHECK(!takes_offsets(HEADER, 2, END));
    CHECK(!takes_offsets(HEADER, 1, HEADER));
}

TEST(wide_hashes_count_only_where_git_heeds_the_extension)
{
    CHECK_INT(git_hash_size(STR("")), GIT_SHA1_SIZE);
    CHECK_INT(git_hash_size(STR("[extensions]objectFormat=sha256")), 0);
    CHECK_INT(
        git_hash_size(STR("[core]repositoryFormatVersion=1\n[extensions]objectFormat=sha256")),
        GIT_SHA256_SIZE);
}

TEST(a_sparse_index_is_partial)
{
    AUTO_BUF struct buf text = make_index(0040000, 0);
    struct git_index index;
    CHECK(git_index_parse(buf_str(&text), &index) && index.is_partial);
}

TEST(the_offset_at_the_end_cannot_lie_in_an_entry)
{
    enum { MODE = 38, SIGNATURE = 48, OFFSET = 59, NAME_LENGTH = 73, ENTRIES_END = 76 };
    char bytes[ENTRIES_END + 4 + GIT_SHA1_SIZE] = "DIRC\0\0\0\2\0\0\0\1";
    struct str text = {bytes, sizeof bytes};
    bytes[MODE] = (char)(0100000 >> 8);
    bytes[OFFSET] = ENTRIES_END;
    bytes[NAME_LENGTH] = 1;
    bytes[NAME_LENGTH + 1] = 'a';
    CHECK(git_index_parse_as(text, GIT_SHA1_SIZE, &(struct git_index){0}));
    for (const char *const *word = (const char *[]){"EOIE", "EOI\xc5", NULL}; *word; word++) {
        memcpy(bytes + SIGNATURE, *word, 4);
        CHECK(!git_index_parse_as(text, GIT_SHA1_SIZE, &(struct git_index){0}));
    }
}

/* Version 4: after the first, each entry takes all of a long path from the one before. */
static bool takes_repeats(size_t count)
{
    enum { LENGTH = 4000 };
    AUTO_BUF struct buf model = make_index(0100644, 0), text = {0};
    buf_add(&text, STR("DIRC"));
    add_number(&text, 4);
    add_number(&text, count);
    for (size_t i = 0; i < count; i++) {
        buf_add(&text, (struct str){model.ptr + HEADER, FLAGS_AT});
        buf_add(&text, (struct str){(char[]){LENGTH >> 8, (char)(LENGTH & 0xff), 0}, 3});
        buf_printf(&text, "%.*d", i ? 0 : LENGTH, 0);
        buf_add_char(&text, '\0');
    }
    buf_add(&text, (struct str){(char[GIT_SHA1_SIZE]){0}, GIT_SHA1_SIZE});
    return git_index_parse_as(buf_str(&text), GIT_SHA1_SIZE, &(struct git_index){0});
}

TEST(paths_are_in_proportion_to_the_text)
{
    CHECK(takes_repeats(4000));
    CHECK(!takes_repeats(5000));
}
