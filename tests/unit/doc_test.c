#include "tests/unit/policy_support.h"

static struct arena arena;
static struct doc_node root;
static struct err err;

static const char *error_of(struct str text)
{
    return doc_parse(&arena, "d", text, &root, &err) ? "" : err.text;
}

TEST(keeps_order_positions_and_aliases)
{
    CHECK_STR(error_of(STR("---\nb: &x [1, 'null']\na:\n  c: *x\n  d: ~\n---\n")), "");
    CHECK_STR(root.items[0].key, "b");
    struct doc_node a = doc_copy(&arena, doc_get(&root, "a"));
    const struct doc_node *c = doc_get(&a, "c");
    CHECK(c->key_at.line == 4 && c->key_at.column == 3 && c->at.column == 6);
    CHECK(c->count == 2 && c->items[1].kind == DOC_SCALAR);
    CHECK_INT(doc_get(&a, "d")->kind, DOC_NULL);
    CHECK(!doc_get(c, "c"));
}

TEST(reads_json_as_editors_save_it)
{
    CHECK_STR(error_of(STR("\xef\xbb\xbf{\r\n\t\"a\":\"\\/\\u00e9\"\r\n}")), "");
    CHECK_STR(doc_get(&root, "a")->text, "/\xc3\xa9");
}

TEST(json_keeps_what_yaml_would_fold_or_refuse)
{
#define ODD "a \xe2\x80\xa8 \xe2\x80\xa9 \xc2\x85 \x7f\xc2\x9f\xef\xbf\xbf"
    CHECK_STR(error_of(STR("\xef\xbb\xbf{\"" ODD "\":\n\"" ODD "\"}")), "");
    CHECK_STR(doc_get(&root, ODD)->text, ODD);
    CHECK_INT(doc_get(&root, ODD)->at.line, 2);
}

TEST(names_the_place_and_the_cause)
{
    static const char *const cases[][2] = {
        {"a: 1\n'a': 2", "d:2:1: duplicate key 'a'"},
        {"a: &x {}\nb: {<<: *x}", "d:2:5: '<<' merges"},
        {"a: 1\n---\nb: 2", "d:3:1: a second document"},
        {"a: !!binary x", "d:1:4: tags"},
        {"a: !x [1]", "d:1:4: tags"},
        {"[a]: 1", "d:1:1: a key must be text"},
        {"a: &x [*x]", "d:1:8: no anchor '&x'"},
        {"host: *.example.com", "put quotes around"},
        {"```yaml\na: 1", "Markdown fence"},
        {"v:\xc2\xa0x\nw: 1", "non-breaking spaces"},
        {"a:\n\tb: 1", "indent with spaces"},
        {"a: 1\nb: \xff", "d:2:4: invalid leading UTF-8 octet"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        CHECK_CONTAINS(error_of(str_from(cases[i][0])), cases[i][1]);
}

static const char *error_of_repeated(const char *start, const char *part, int count,
                                     const char *end)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, str_from(start));
    while (count--)
        buf_add(&text, str_from(part));
    buf_add(&text, str_from(end));
    return error_of(buf_str(&text));
}

TEST(stops_at_its_limits)
{
    CHECK_STR(error_of_repeated("", "- ", DOC_DEPTH_MAX, "a"), "");
    CHECK_CONTAINS(error_of_repeated("", "[", 1000000, ""), "levels deep");
    CHECK_CONTAINS(error_of_repeated("- &x [[a]]\n", "- ", DOC_DEPTH_MAX - 1, "*x"), "levels deep");
    CHECK_STR(error_of_repeated("[", "a,", DOC_ENTRIES_MAX, "]"), "");
    CHECK_CONTAINS(error_of_repeated("[", "a,", DOC_ENTRIES_MAX, "a]"), "entries");
    CHECK_STR(error_of_repeated("[&x a,", "*x,", DOC_ALIASES_MAX, "]"), "");
    CHECK_CONTAINS(error_of_repeated("[&x a,&y [*x,*x,*x,*x],", "*y,", 20, "]"),
                   "alias expansions");
    CHECK_CONTAINS(error_of_repeated("", "########", DOC_BYTES_MAX / 8, "#"), "larger than 4 MiB");

    AUTO_BUF struct buf large = {0};
    buf_add(&large, STR("[&x ["));
    for (int i = 0; i < DOC_ENTRIES_MAX; i++)
        buf_add(&large, STR("a,"));
    buf_add(&large, STR("],"));
    CHECK_CONTAINS(error_of_repeated(buf_cstr(&large), "*x,", 50, "]"), "keys and values");
}
