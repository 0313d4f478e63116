#include "base/buf.h"
#include "cli/term/keys.h"
#include "cli/term/layout.h"
#include "tests/unit/check.h"

#include <locale.h>

/* The widths are the C library's. glibc, unlike musl, knows them only in a UTF-8 locale. */
static bool know_widths(void)
{
    return setlocale(LC_CTYPE, "C.UTF-8");
}

TEST(term_keys_wait_for_the_rest_of_a_sequence)
{
    const struct str whole = STR("\033[200~");
    struct key key;
    for (size_t len = 0; len < whole.len; len++) {
        struct str part = str_head(whole, len);
        CHECK(!key_next(&part, &key));
    }
    struct str input = STR("\033[200~\033OA\033[1;5a울");
    static const uint32_t codes[] = {KEY_PASTE_BEGIN, KEY_UP, KEY_UNKNOWN, 0xc6b8};
    for (size_t i = 0; i < ARRAY_LEN(codes); i++) {
        CHECK(key_next(&input, &key));
        CHECK_INT(key.code, codes[i]);
    }
    CHECK_INT(input.len, 0);
}

TEST(term_layout_counts_columns)
{
    CHECK(know_widths());
    AUTO_ARENA struct arena arena = {0};
    CHECK_INT(layout_width(STR("a울e\u0301")), 4);
    CHECK_STR(layout_head(STR("울타리"), 3), "울");
    CHECK_STR(layout_head(STR("e\u0301x"), 1), "e\u0301");
    CHECK_STR(layout_escape(&arena, STR("\u0301e\u0301\u0301\u0301\u0301")),
              "\\u{301}e\u0301\u0301\u0301\\u{301}");
}

TEST(term_wrapping_loses_nothing_and_fits)
{
    static const struct str text =
        STR_INIT("울타리 is a fence, cafe\u0301 울타리울타리울타리울타리 "
                 "/a/very/long/path/that/has/no/space/in/it end");
    CHECK(know_widths());
    for (size_t width = 16; width < 100; width++) {
        AUTO_ARENA struct arena arena = {0};
        AUTO_BUF struct buf joined = {0};
        struct sheet sheet = {.arena = &arena, .width = width};
        sheet_quote(&sheet, STYLE_PLAIN, text);
        for (size_t i = 0; i < sheet.count; i++) {
            struct str line = sheet.lines[i].text;
            CHECK(layout_width(line) <= width);
            CHECK(str_consume(&line, STR("  │ ")));
            buf_add(&joined, line);
        }
        CHECK(str_eq(buf_str(&joined), text));
    }
}
