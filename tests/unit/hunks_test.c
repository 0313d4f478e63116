#include "cli/review/hunks.h"
#include "tests/unit/check.h"

#include <stdio.h>
#include <stdlib.h>

enum { LINES_MAX = 40 };

TEST(hunks_are_as_diff_writes_them)
{
    AUTO_BUF struct buf out = {0};
    hunks_write(&out, STR("1\n2\n3\n4\n5\n6\n7\n8\n9\n10"), STR("2\n3\n4\n5\n6\n7\n8\n9\n10\n"));
    CHECK_STR(buf_str(&out),
              "@@ -1,4 +1,3 @@\n-1\n 2\n 3\n 4\n"
              "@@ -7,4 +6,4 @@\n 7\n 8\n 9\n-10\n\\ No newline at end of file\n+10\n");
    buf_clear(&out);
    hunks_write(&out, STR(""), STR("a\n"));
    CHECK_STR(buf_str(&out), "@@ -0,0 +1,1 @@\n+a\n");
}

static void make_text(struct buf *text, unsigned *seed)
{
    for (int lines = rand_r(seed) % LINES_MAX; lines > 0; lines--)
        buf_printf(text, "%c\n", "aaaaaabc"[rand_r(seed) % 8]);
}

static size_t fewest_edits(struct str a, struct str b)
{
    size_t common[LINES_MAX][LINES_MAX] = {0}, n = a.len / 2, m = b.len / 2;
    for (size_t i = 0; i < n; i++)
        for (size_t k = 0; k < m; k++)
            common[i + 1][k + 1] = a.ptr[2 * i] == b.ptr[2 * k]
                                       ? common[i][k] + 1
                                       : size_max(common[i][k + 1], common[i + 1][k]);
    return n + m - 2 * common[n][m];
}

TEST(hunks_turn_one_text_into_the_other_with_the_fewest_edits)
{
    unsigned seed = 1;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF struct buf a = {0}, b = {0}, hunks = {0}, made = {0};
        make_text(&a, &seed);
        make_text(&b, &seed);
        hunks_write(&hunks, buf_str(&a), buf_str(&b));
        size_t at = 0, edits = 0;
        for (struct str rest = buf_str(&hunks), line; str_next(&rest, '\n', &line);) {
            char mark = line.ptr[0];
            size_t first = mark == '@' ? strtoul(line.ptr + 4, NULL, 10) : 0;
            for (; at + 2 < 2 * first; at++)
                buf_add_char(&made, a.ptr[at]);
            if (mark == ' ' || mark == '-')
                CHECK(a.ptr[(at += 2) - 2] == line.ptr[1]);
            if (mark == ' ' || mark == '+')
                buf_printf(&made, "%c\n", line.ptr[1]);
            edits += mark == '-' || mark == '+';
        }
        buf_add(&made, str_skip(buf_str(&a), at));
        CHECK(str_eq(buf_str(&made), buf_str(&b)));
        CHECK(edits == fewest_edits(buf_str(&a), buf_str(&b)));
    }
}
