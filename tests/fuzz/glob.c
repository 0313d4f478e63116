/* The input is a pattern, a text and perhaps a second pattern, with spaces between. The automaton
 * agrees with a matcher that reads the pattern as it goes, with the overlap test and the index. */
#include "policy/glob_index.h"
#include "tests/fuzz/fuzz.h"

/* Bit N stands for "the pattern so far can match the first N bytes of the text". */
typedef uint64_t places;
enum { NAIVE_TEXT_MAX = 63 };

struct naive {
    struct str pattern, text;
    char separator;
};

enum after { AFTER_NOTHING, AFTER_SEPARATOR, AFTER_OTHER };

/* Over one byte that is `byte` or, unless `wanted`, is not. */
static places advance(const struct naive *n, places from, char byte, bool wanted)
{
    places to = 0;
    for (size_t i = 0; i < n->text.len; i++)
        if (from >> i & 1 && (n->text.ptr[i] == byte) == wanted)
            to |= 2ULL << i;
    return to;
}

static bool is_listed(struct str members, uint8_t byte)
{
    while (members.len) {
        size_t last = members.len > 2 && members.ptr[1] == '-' ? 2 : 0;
        if (byte >= (uint8_t)members.ptr[0] && byte <= (uint8_t)members.ptr[last])
            return true;
        members = str_skip(members, last + 1);
    }
    return false;
}

static places match_class(struct naive *n, places from)
{
    bool negated = str_consume(&n->pattern, STR("!")) || str_consume(&n->pattern, STR("^"));
    struct str members = str_head(n->pattern, 1 + str_find(str_skip(n->pattern, 1), ']'));
    n->pattern = str_skip(n->pattern, members.len + 1);
    places to = 0;
    for (size_t i = 0; i < n->text.len; i++)
        if (from >> i & 1 && is_listed(members, (uint8_t)n->text.ptr[i]) != negated)
            to |= 2ULL << i;
    return negated ? to & advance(n, from, n->separator, false) : to;
}

static bool at_end(const struct naive *n, bool in_braces)
{
    return !n->pattern.len || (in_braces && str_has(STR(",}"), n->pattern.ptr[0]));
}

/* The first star has been taken. */
static places match_stars(struct naive *n, places from, enum after *after, bool in_braces)
{
    bool deep = false;
    while (str_consume(&n->pattern, STR("*")))
        deep = *after != AFTER_OTHER;
    bool separator_follows = n->pattern.len && n->pattern.ptr[0] == n->separator;
    deep &= separator_follows || at_end(n, in_braces);
    places to = from;
    for (size_t i = 0; i < n->text.len; i++)
        if (to >> i & 1 && (deep || n->text.ptr[i] != n->separator))
            to |= 2ULL << i;
    if (deep && separator_follows && *after == AFTER_SEPARATOR) {
        n->pattern = str_skip(n->pattern, 1);
        return from | advance(n, to, n->separator, true);
    }
    *after = AFTER_OTHER;
    return to;
}

static places match_sequence(struct naive *n, places at, enum after after, bool in_braces)
{
    while (!at_end(n, in_braces)) {
        char c = n->pattern.ptr[0];
        n->pattern = str_skip(n->pattern, 1);
        if (c == '*') {
            at = match_stars(n, at, &after, in_braces);
            continue;
        }
        if (c == '{') {
            places any = 0;
            do
                any |= match_sequence(n, at, after, true);
            while (str_consume(&n->pattern, STR(",")));
            CHECK(str_consume(&n->pattern, STR("}")));
            at = any;
        } else if (c == '[') {
            at = match_class(n, at);
        } else if (c == '\\') {
            at = advance(n, at, n->pattern.ptr[0], true);
            n->pattern = str_skip(n->pattern, 1);
        } else {
            at = c == '?' ? advance(n, at, n->separator, false) : advance(n, at, c, true);
        }
        after = c == n->separator ? AFTER_SEPARATOR : AFTER_OTHER;
    }
    return at;
}

static void check_naively(struct naive n, bool matches)
{
    if (n.text.len <= NAIVE_TEXT_MAX)
        CHECK_INT(matches, match_sequence(&n, 1, AFTER_NOTHING, false) >> n.text.len & 1);
}

static void count_visit(UNUSED const void *item, void *count)
{
    ++*(int *)count;
}

/* An index looks up only what follows its first few entries. */
static void check_indexed(const struct glob *a, const struct glob *b, struct str text)
{
    enum { COPIES = 3 };
    CLEANUP(glob_store_free) struct glob_store store = {0};
    struct glob_index index = {0};
    int visits = 0;
    for (int i = 0; i < 2 * COPIES; i++)
        glob_index_add(&store, &index, i % 2 ? a : b, NULL);
    glob_index_find(&store, &index, text, count_visit, &visits);
    CHECK_INT(visits, COPIES * (glob_match(a, text) + glob_match(b, text)));
}

static void seed_patterns(void)
{
    fuzz_seed(STR("/a/**/{b,c*}?[!x-z] /a/1/2/cde /*/[0-9]/**"));
    fuzz_seed(STR("**.{a,b}.test c.a.test c*.test"));
}

FUZZ(glob, "tests/unit/glob_test.c", seed_patterns)
{
    struct str pattern, text, second;
    str_cut(input, ' ', &pattern, &text);
    str_cut(text, ' ', &text, &second);
    text = str_head(text, 3 * (size_t)NAIVE_TEXT_MAX);
    for (enum glob_dialect dialect = 0; dialect <= GLOB_LITERAL; dialect++) {
        AUTO_ARENA struct arena arena = {0};
        struct glob glob, other;
        if (!glob_compile(&arena, pattern, dialect, &glob, &(struct err){""}))
            continue;
        bool matches = glob_match(&glob, text);
        if (dialect == GLOB_DOTTED)
            check_naively((struct naive){pattern, text, '.'}, matches);
        if (dialect == GLOB_BINARY && str_has(pattern, '*'))
            check_naively((struct naive){pattern, text, '/'}, matches);

        if (!second.len || !glob_compile(&arena, str_head(second, NAIVE_TEXT_MAX), dialect, &other,
                                         &(struct err){""}))
            other = (struct glob){.prefix = text};
        bool overlap = glob_overlap(&glob, &other);
        CHECK_INT(glob_overlap(&other, &glob), overlap);
        CHECK(overlap || !matches || !glob_match(&other, text));
        CHECK(other.step_count || overlap == glob_match(&glob, other.prefix));
        check_indexed(&glob, &other, text);
    }
}
