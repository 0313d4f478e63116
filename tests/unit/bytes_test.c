#include "tests/unit/check.h"

#ifdef __x86_64__

#define NAME(function) our_##function
#include "dist/bytes.c" /* NOLINT(bugprone-suspicious-include) */

#include <stdlib.h>
#include <sys/mman.h>

enum { LONGEST = 270, AREA = 3 * LONGEST };

static void fill_with_pattern(char *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = (char)(i * 7 + i / 251);
}

TEST(moves_match_the_hosts_at_every_length_and_overlap)
{
    char pattern[AREA], ours[AREA], theirs[AREA];
    fill_with_pattern(pattern, AREA);
    for (size_t len = 0; len <= LONGEST; len++)
        for (size_t to = 0; to <= AREA - LONGEST; to++) {
            memcpy(ours, pattern, AREA);
            memcpy(theirs, pattern, AREA);
            memmove(theirs + to, theirs + LONGEST, len);
            CHECK(our_memmove(ours + to, ours + LONGEST, len) == ours + to);
            CHECK(memcmp(ours, theirs, AREA) == 0);
        }
}

/* Each block is exactly as long as the job, so the sanitizer sees any byte too many. */
static void check_block_of(size_t len)
{
    char *a = malloc(len + !len), *b = malloc(len + !len);
    CHECK(our_memset(a, 0x100 + 'a', len) == a);
    CHECK(our_memcpy(b, a, len) == b);
    CHECK_INT(our_memcmp(a, b, len), 0);
    CHECK(!our_memchr(b, 0xf0, len));
    for (size_t at = len; at-- > 0;) {
        CHECK_INT(b[at], 'a');
        b[at] = (char)0xf0;
        CHECK(our_memchr(b, 0xf0, len) == b + at);
        CHECK(our_memcmp(a, b, len) < 0 && our_memcmp(b, a, len) > 0);
        a[at] = (char)0xff; /* a later difference, the other way, must not count */
    }
    free(a);
    free(b);
}

TEST(filling_comparing_and_searching_stay_inside_their_blocks)
{
    for (size_t len = 0; len <= 100; len++)
        check_block_of(len);
    for (size_t len = LONG_FILL - 1; len <= LONG_FILL + 1; len++)
        check_block_of(len);
}

TEST(a_search_does_not_enter_the_page_after_its_byte)
{
    const size_t page = 4096;
    char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    for (size_t back = 1; back <= 40; back++)
        CHECK(our_memchr(pages + page - back, 0, SIZE_MAX) == pages + page - back);
    munmap(pages, 2 * page);
}

#endif
