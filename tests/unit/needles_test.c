#include "tests/unit/check.h"

/* So that one machine tries the search with AVX2 and without. */
static bool lacks_avx2;
#define __builtin_cpu_supports(feature) \
    (!lacks_avx2 && __builtin_cpu_supports(feature)) /* NOLINT */
#include "proxy/needles.c"                           /* NOLINT(bugprone-suspicious-include) */

static const struct needle *find_plainly(const struct needles *needles, struct str text, size_t *at)
{
    for (*at = 0; *at < text.len; ++*at)
        for (size_t i = 0; i < needles->count; i++)
            if (str_starts(str_skip(text, *at), needles->items[i].text))
                return &needles->items[i];
    return NULL;
}

static void check_both_searches(const struct needles *needles, struct str text)
{
    size_t wanted_at, at;
    const struct needle *wanted = find_plainly(needles, text, &wanted_at);
    for (int lacks = 0; lacks < 2; lacks++) {
        lacks_avx2 = lacks;
        CHECK(needles_find(needles, text, &at) == wanted);
        CHECK(!wanted || at == wanted_at);
    }
}

static void add_random_needle(struct needles *needles)
{
    char text[NEEDLE_MIN + 20];
    for (size_t i = 0; i < sizeof text; i++)
        text[i] = (char)('!' + check_random_below(94) + 0x80 * check_random_below(2));
    needles_add(needles, (struct str){text, NEEDLE_MIN + check_random_below(20)}, STR("x"));
}

/* Each text is a block of its own, so that a read past either end is reported. */
TEST(the_search_agrees_with_a_plain_one)
{
    for (size_t round = 0; round < 2000; round++) {
        struct needles needles = {0};
        for (size_t count = 1 + check_random_below(20); needles.count < count;)
            add_random_needle(&needles);
        size_t length = 1 + check_random_below(5 * (size_t)WIDE);
        AUTO_FREE char *text = memset(mem_resize(NULL, length, 1), ' ', length);
        if (round % 2)
            check_random_bytes(text, length);
        for (size_t parts = check_random_below(5); parts > 0; parts--) {
            struct str part = needles.items[check_random_below(needles.count)].text;
            size_t at = check_random_below(length);
            memcpy(text + at, part.ptr, size_min(part.len - check_random_below(2), length - at));
        }
        check_both_searches(&needles, (struct str){text, length});
        needles_free(&needles);
    }
}

TEST(a_needle_is_found_at_every_offset_and_at_the_very_end)
{
    struct needles needles = {0};
    while (needles.opening_count < 20)
        add_random_needle(&needles);
    for (size_t at = 0; at < 3 * (size_t)WIDE; at++) {
        struct str needle = needles.items[at % needles.count].text;
        for (size_t after = 0; after <= WIDE; after += WIDE) {
            size_t length = at + needle.len + after;
            AUTO_FREE char *text = memset(mem_resize(NULL, length, 1), ' ', length);
            memcpy(text + at, needle.ptr, needle.len);
            check_both_searches(&needles, (struct str){text, length});
        }
    }
    needles_free(&needles);
}
