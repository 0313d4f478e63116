#include "policy/glob_index.h"
#include "tests/unit/policy_support.h"

#include <regex.h>

static struct arena arena;

static struct glob compile(enum glob_dialect dialect, struct str pattern)
{
    struct glob glob;
    struct err err;
    if (!glob_compile(&arena, pattern, dialect, &glob, &err))
        FAIL("%.*s: %s", STR_ARG(pattern), err.text);
    return glob;
}

static void check_texts(const struct glob *glob, const char *pattern, const char *texts, bool match)
{
    for (struct str rest = str_from(texts), text; str_next(&rest, ' ', &text);)
        if (glob_match(glob, text) != match)
            FAIL("%s %s %.*s", pattern, match ? "misses" : "matches", STR_ARG(text));
}

TEST(matches_as_documented)
{
    static const struct {
        enum glob_dialect dialect;
        const char *pattern, *hits, *misses;
    } cases[] = {
        {GLOB_PATH, "/a/*", "/a/ /a/b", "/a /a/b/ /a/b/c"},
        {GLOB_PATH, "/a/**", "/a/ /a/b/c", "/a /ab"},
        {GLOB_PATH, "/a/**/z", "/a/z /a/b/z /a/b/c/z", "/az /a/bz /a/z/"},
        {GLOB_PATH, "/**/**/z", "/z /a/z /a/b/z", "/az"},
        {GLOB_PATH, "/a**b", "/ab /axb", "/a/b"},
        {GLOB_PATH, "**", "/ /a/b", ""},
        {GLOB_PATH, "/?[a-c][!x]", "/zay", "//ay /zdy /zax /za/"},
        {GLOB_PATH, "/{a,b/**,c{1,}}", "/a /b/ /b/x/y /c /c1", "/ /b /ab"},
        {GLOB_PATH, "/\\*", "/*", "/a"},
        {GLOB_PATH, "/%40s/caf\xc3\xa9%2f%2a", "/@s/caf%C3%A9%2F*", "/@s/caf%C3%A9%2Fx"},
        {GLOB_DOTTED, "*", "a a/b", "a.b"},
        {GLOB_HOST, "*.x.com", "a.x.com", "x.com a.b.x.com ax.com"},
        {GLOB_HOST, "**.x.com", "a.x.com a.b.x.com", "x.com ax.com"},
        {GLOB_BINARY, "/bin/[", "/bin/[", "/bin/"},
        {GLOB_BINARY, "/bin/a?", "/bin/a?", "/bin/ab"},
        {GLOB_BINARY, "**/gh", "/gh /usr/bin/gh", "/usr/bin/ugh"},
        {GLOB_SELECTOR, "/v1/**", "/v1 /v1/ /v1/a/b", "/v11"},
        {GLOB_SELECTOR, "/v1/*/x", "/v1/a/b/x", "/v1/x"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct glob glob = compile(cases[i].dialect, str_from(cases[i].pattern));
        check_texts(&glob, cases[i].pattern, cases[i].hits, true);
        check_texts(&glob, cases[i].pattern, cases[i].misses, false);
    }
}

TEST(refuses_malformed_patterns)
{
    struct glob glob;
    struct err err;
    struct str rest = STR("[ [] [! [z-a] {a a} a\\ {{{{{{{{{{{{{{{{{a}}}}}}}}}}}}}}}}}"), pattern;
    while (str_next(&rest, ' ', &pattern))
        CHECK(!glob_compile(&arena, pattern, GLOB_PATH, &glob, &err));
}

TEST(many_stars_do_not_backtrack)
{
    AUTO_BUF struct buf pattern = {0}, text = {0};
    for (int i = 0; i < 300; i++)
        buf_add(&pattern, STR("*a"));
    buf_add(&pattern, STR("*b?"));
    for (int i = 0; i < 1000; i++)
        buf_add_char(&text, 'a');
    struct glob glob = compile(GLOB_PATH, buf_str(&pattern));
    CHECK(!glob_match(&glob, buf_str(&text)));
    buf_add(&text, STR("bc"));
    CHECK(glob_match(&glob, buf_str(&text)));
}

/* Writes a random pattern, and the same as a regular expression. */
static struct glob random_glob(struct buf *pattern, struct buf *regex, size_t most)
{
    static const char *const parts[][2] = {
        {"a", "a"},           {"b", "b"},         {"/", "/"},
        {"?", "[^/]"},        {"a*", "a[^/]*"},   {"[!a]", "[^a/]"},
        {"{a,b/}", "(a|b/)"}, {"{,ab}", "(ab)?"}, {"/**/", "/(.*/)?"},
    };
    pattern->len = regex->len = 0;
    buf_add_char(regex, '^');
    for (size_t n = check_random_below(most + 1); n; n--) {
        const char *const *part = parts[check_random_below(ARRAY_LEN(parts))];
        buf_add(pattern, str_from(part[0]));
        buf_add(regex, str_from(part[1]));
    }
    buf_add_char(regex, '$');
    return compile(GLOB_PATH, buf_str(pattern));
}

TEST(agrees_with_regular_expressions)
{
    AUTO_BUF struct buf pattern = {0}, source = {0}, text = {0};
    size_t hits = 0;
    for (int round = 0; round < 400; round++) {
        struct glob glob = random_glob(&pattern, &source, 5);
        regex_t regex;
        CHECK_INT(regcomp(&regex, buf_cstr(&source), REG_EXTENDED | REG_NOSUB), 0);
        for (int i = 0; i < 60; i++, text.len = 0) {
            add_random_words(&text, "a b /", 6);
            bool expected = !regexec(&regex, buf_cstr(&text), 0, NULL, 0);
            if (glob_match(&glob, buf_str(&text)) != expected)
                FAIL("%s against %s", buf_cstr(&pattern), buf_cstr(&text));
            hits += expected;
        }
        regfree(&regex);
    }
    CHECK(hits > 200);
}

static bool share_a_text(const struct glob *a, const struct glob *b, char *text, size_t length)
{
    if (glob_match(a, (struct str){text, length}) && glob_match(b, (struct str){text, length}))
        return true;
    for (const char *c = "ab/"; *c && length < 6; c++) {
        text[length] = *c;
        if (share_a_text(a, b, text, length + 1))
            return true;
    }
    return false;
}

TEST(overlap_agrees_with_brute_force)
{
    AUTO_BUF struct buf left = {0}, right = {0}, unused = {0};
    for (int round = 0; round < 400; round++) {
        struct glob a = random_glob(&left, &unused, 2), b = random_glob(&right, &unused, 3);
        char text[6];
        if (glob_overlap(&a, &b) != share_a_text(&a, &b, text, 0))
            FAIL("%s and %s", buf_cstr(&left), buf_cstr(&right));
    }
}

static void count_visit(const void *item, void *context)
{
    ((int *)context)[*(const size_t *)item]++;
}

TEST(an_index_finds_exactly_what_matches)
{
    enum { COUNT = 200 };
    AUTO_BUF struct buf text = {0}, unused = {0};
    CLEANUP(glob_store_free) struct glob_store store = {0};
    struct glob_index index = {0};
    struct glob globs[COUNT];
    size_t numbers[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        globs[i] = random_glob(&text, &unused, 5);
        numbers[i] = i;
        glob_index_add(&store, &index, &globs[i], &numbers[i]);
    }
    for (int round = 0; round < 500; round++) {
        text.len = 0;
        add_random_words(&text, "a b /", 6);
        int visits[COUNT] = {0};
        glob_index_find(&store, &index, buf_str(&text), count_visit, visits);
        for (size_t i = 0; i < COUNT; i++)
            CHECK_INT(visits[i], glob_match(&globs[i], buf_str(&text)));
    }
}
