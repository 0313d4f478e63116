#include "tests/unit/policy_support.h"

static struct target_space space;
static struct err err;

static struct target parsed(const char *text)
{
    struct target target;
    if (!target_parse(str_from(text), &space, &target, &err))
        FAIL("%s: %s", text, err.text);
    return target;
}

TEST(reduces_the_path_and_keeps_escapes)
{
    static const char *const cases[][4] = {
        /* sent, forwarded, matched, decoded */
        {"/", "/", "/", ""},
        {"//a///b//", "/a/b/", "/a/b/", ""},
        {"/a/./b/../c", "/a/c", "/a/c", ""},
        {"/a/b/..", "/a/", "/a/", ""},
        {"/a/%2e%2E/b", "/b", "/b", ""},
        {"/a/..;x/b;y=1", "/b", "/b", ""},
        {"/.../..a", "/.../..a", "/.../..a", ""},
        {"/%61%40%2b%c3%a9%20%252e", "/%61%40%2b%c3%a9%20%252e", "/a@+%C3%A9%20%252e", ""},
        {"/a|[b]", "/a%7C%5Bb%5D", "/a%7C%5Bb%5D", ""},
        {"/@s%2fp", "/@s%2fp", "/@s%2Fp", "/@s/p"},
        {"/a%3Bx/b%2F%2Fc\\d", "/a%3Bx/b%2F%2Fc%5Cd", "/a%3Bx/b%2F%2Fc%5Cd", "/a/b/c/d"},
        {"http://h:1", "/", "/", ""},
        {"https://h/a/../b?c=/../d", "/b", "/b", ""},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct target target = parsed(cases[i][0]);
        CHECK_STR(target.forward, cases[i][1]);
        CHECK_STR(target.path, cases[i][2]);
        CHECK_STR(target.decoded, cases[i][3]);
    }
}

TEST(splits_the_absolute_form)
{
    struct target target = parsed("http://[::1]:80?u=http://x/");
    CHECK_STR(target.scheme, "http");
    CHECK_STR(target.authority, "[::1]:80");
    CHECK_STR(target.query, "?u=http://x/");
    CHECK_STR(parsed("/http://x/").authority, "");
}

TEST(refuses_what_servers_read_differently)
{
    static const char *const cases[] = {
        "",        "*",         "a/b",       "?a",         "/a b",       "/a#b",
        "/\x7f",   "/\xc3\xa9", "/%",        "/%4",        "/%zz",       "/%00",
        "/%0d",    "/..",       "/a/../..",  "/%2e%2e/",   "/?\t",       "/a;%",
        "/..%2Fa", "/a/b%2F..", "/a/..%5Cb", "/a/..%3B/b", "/a%2F%2e/b",
    };
    struct target target;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (target_parse(str_from(cases[i]), &space, &target, &err))
            FAIL("%s passes", cases[i]);
    CHECK(!target_parse(STR("/a\0b"), &space, &target, &err));
}

TEST(has_room_up_to_its_limits)
{
    AUTO_BUF struct buf text = {0};
    buf_add_char(&text, '/');
    while (text.len < TARGET_PATH_MAX)
        buf_add_char(&text, '|');
    buf_add_char(&text, '?');
    while (text.len < TARGET_PATH_MAX + TARGET_QUERY_MAX)
        buf_add_char(&text, text.len % 2 ? 'k' : '&');
    struct target target = parsed(buf_cstr(&text));
    CHECK_INT(target.path.len, 3 * TARGET_PATH_MAX - 2);
    CHECK(target.query_is_text);
    buf_add_char(&text, 'x');
    CHECK(!target_parse(buf_str(&text), &space, &target, &err));
    text.ptr[TARGET_PATH_MAX] = 'x';
    CHECK(!target_parse(str_head(buf_str(&text), TARGET_PATH_MAX + 1), &space, &target, &err));
}

TEST(decodes_the_query_only_for_matching)
{
    struct target target = parsed("/?a+b=%41=%26&&flag");
    CHECK_STR(target.query, "?a+b=%41=%26&&flag");
    AUTO_BUF struct buf pairs = {0};
    for (struct str rest = target.parameters, key, value;
         target_next_parameter(&rest, &key, &value);)
        buf_printf(&pairs, "[%.*s|%.*s]", STR_ARG(key), STR_ARG(value));
    CHECK_STR(buf_str(&pairs), "[a b|A=&][flag|]");
    CHECK(!parsed("/?a=%zz").query_is_text);
    CHECK(!parsed("/?a=%c0%af").query_is_text);
    CHECK(!parsed("/?a=%00").query_is_text);
}

TEST(what_is_forwarded_reads_as_what_was_matched)
{
    static struct target_space second_space;
    AUTO_BUF struct buf text = {0};
    size_t accepted = 0;
    for (int round = 0; round < 20000; round++, text.len = 0) {
        buf_add_char(&text, '/');
        add_random_words(&text, "/ / / a a . .. %2e %2F %2f %3B ; %5C \\ %25 %61 | % 2 e", 9);
        struct target first, again;
        if (!target_parse(buf_str(&text), &space, &first, &err))
            continue;
        accepted++;
        CHECK(target_parse(first.forward, &second_space, &again, &err));
        CHECK_STR(again.forward, first.forward);
        CHECK_STR(again.path, first.path);
        CHECK_STR(again.decoded, first.decoded);
        for (struct str rest = STR("// /./ /../ ;"), bad; str_next(&rest, ' ', &bad);)
            CHECK(!str_contains(first.path, bad) && !str_contains(first.decoded, bad));
    }
    CHECK(accepted > 5000);
}
