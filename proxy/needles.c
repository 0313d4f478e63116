#include "proxy/needles.h"

#include "base/encode.h"
#include "net/http.h"
#include "providers/placeholder.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { ROLE_PUNCTUATION = 1, ROLE_FIRST = 2 };
enum { NARROW = 16, WIDE = 128 };
enum { CORE_MIN = 12 }; /* base64 digits: too many to guess */

static uint16_t pair_at(const char *bytes)
{
    uint16_t pair;
    memcpy(&pair, bytes, sizeof pair);
    return pair;
}

static bool is_opening(const struct needles *needles, const char *bytes)
{
    if (!(needles->roles[(uint8_t)bytes[0]] & ROLE_FIRST))
        return false;
    for (size_t i = 0; i < needles->opening_count; i++)
        if (needles->openings[i] == pair_at(bytes))
            return true;
    return false;
}

/* Takes as long wherever they differ. */
static bool starts_with(struct str text, struct str needle)
{
    if (text.len < needle.len || pair_at(text.ptr) != pair_at(needle.ptr))
        return false;
    uint64_t difference = 0, a, b;
    size_t i = 0;
    for (; i + sizeof a <= needle.len; i += sizeof a) {
        memcpy(&a, text.ptr + i, sizeof a);
        memcpy(&b, needle.ptr + i, sizeof b);
        difference |= a ^ b;
    }
    for (; i < needle.len; i++)
        difference |= (uint8_t)(text.ptr[i] ^ needle.ptr[i]);
    return difference == 0;
}

static void add_opening(struct needles *needles, const char *bytes)
{
    uint8_t group = (uint8_t)(1U << needles->opening_count % 8);
    for (size_t i = 0; i < 2; i++) {
        needles->groups[i][0][(uint8_t)bytes[i] % 16] |= group;
        needles->groups[i][1][(uint8_t)bytes[i] / 16] |= group;
    }
    *ARENA_PUSH(&needles->arena, needles->openings, needles->opening_count) = pair_at(bytes);
}

void needles_add(struct needles *needles, struct str text, struct str replacement)
{
    if (text.len < NEEDLE_MIN || !http_is_text(text))
        return;
    size_t place = 0;
    for (; place < needles->count && needles->items[place].text.len >= text.len; place++)
        if (starts_with(text, needles->items[place].text))
            return;
    struct arena *arena = &needles->arena;
    (void)ARENA_PUSH(arena, needles->items, needles->count);
    struct needle *slot = &needles->items[place];
    memmove(slot + 1, slot, (needles->count - 1 - place) * sizeof *slot);
    *slot = (struct needle){arena_str(arena, text), arena_str(arena, replacement)};

    if (!is_opening(needles, text.ptr))
        add_opening(needles, text.ptr);
    needles->roles[(uint8_t)text.ptr[0]] |= ROLE_FIRST;
    for (size_t i = 0; i < text.len; i++)
        if (!ascii_is_alnum(text.ptr[i]))
            needles->roles[(uint8_t)text.ptr[i]] |= ROLE_PUNCTUATION;
}

/* The digits that the bytes alone decide, when `shift` other bytes come before them. */
static struct str base64_inside(struct buf *out, struct str bytes, size_t shift, bool for_url)
{
    AUTO_BUF struct buf shifted = {.secret = true};
    buf_add(&shifted, str_head(STR("  "), shift));
    buf_add(&shifted, bytes);
    buf_clear(out);
    (for_url ? base64url_encode : base64_encode)(out, buf_str(&shifted));
    return str_skip(str_head(buf_str(out), shifted.len * 4 / 3), (shift * 4 + 2) / 3);
}

/* As other encoders write it: "\/" in JSON, and small letters in percent escapes. */
static void add_dialect(struct needles *needles, struct str form, struct str replacement,
                        enum key_spelling spelling)
{
    AUTO_BUF struct buf other = {.secret = true};
    for (size_t i = 0; i < form.len; i++) {
        char c = form.ptr[i];
        if (spelling == SPELL_JSON && c == '/')
            buf_add_char(&other, '\\');
        bool escape = (i > 0 && form.ptr[i - 1] == '%') || (i > 1 && form.ptr[i - 2] == '%');
        buf_add_char(&other, spelling == SPELL_QUERY && escape ? ascii_lower(c) : c);
    }
    needles_add(needles, buf_str(&other), replacement);
}

/* Encoders of JSON and HTML escape base64's + / and = in more ways than can be listed, but all
 * leave what is between them alone. Keys of other shapes may have long parts that are no secret. */
static void add_core(struct needles *needles, struct str key, struct str placeholder)
{
    struct str core = {0};
    for (size_t i = 0, start = 0; i < key.len; i++)
        if (str_has(STR("+/="), key.ptr[i]))
            start = i + 1;
        else if (i + 1 - start > core.len)
            core = str_skip(str_head(key, i + 1), start);
    if (core.len >= CORE_MIN && str_consists_of(key, "+/=-_.~"))
        needles_add(needles, core, placeholder);
}

void needles_add_key(struct needles *needles, struct str key, struct str placeholder)
{
    if (key.len < NEEDLE_MIN)
        return;
    AUTO_BUF struct buf form = {.secret = true};
    AUTO_BUF struct buf replacement = {0};
    for (enum key_spelling spelling = SPELL_PLAIN; spelling < SPELLINGS; spelling++) {
        buf_clear(&form);
        buf_clear(&replacement);
        key_spell(&form, key, spelling);
        key_spell(&replacement, placeholder, spelling);
        needles_add(needles, buf_str(&form), buf_str(&replacement));
        add_dialect(needles, buf_str(&form), buf_str(&replacement), spelling);
    }
    add_core(needles, key, placeholder);
    for (size_t variant = 0; variant < 6; variant++)
        needles_add(needles, base64_inside(&form, key, variant % 3, variant >= 3),
                    base64_inside(&replacement, placeholder, variant % 3, variant >= 3));
}

void needles_free(struct needles *needles)
{
    arena_wipe(&needles->arena);
    explicit_bzero(needles, sizeof *needles);
}

/* Steps from `at` over each block of `size` bytes in which nothing opens, while one ends before
 * `end`. It compares many bytes at once, as pairs at even offsets and at odd ones. */
static inline size_t skip_blocks(const struct needles *needles, const char *text, size_t at,
                                 size_t end, size_t size)
{
    typedef uint16_t pairs __attribute__((vector_size(NARROW), aligned(1), may_alias));
    typedef uint64_t words __attribute__((vector_size(NARROW)));
    for (; at + size < end; at += size) {
        words even = {0}, odd = {0};
        for (size_t i = 0; i < needles->opening_count; i++) {
#pragma GCC unroll 8
            for (size_t k = 0; k < size; k += NARROW) {
                even |= (words)(*(const pairs *)(text + at + k) == needles->openings[i]);
                odd |= (words)(*(const pairs *)(text + at + k + 1) == needles->openings[i]);
            }
        }
        even |= odd;
        if (even[0] | even[1])
            break;
    }
    return at;
}

#ifdef __x86_64__
/* For each of 32 bytes, the groups of openings that both its halves allow. */
__attribute__((target("avx2"))) static inline __m256i groups_at(const char *bytes,
                                                                const uint8_t halves[2][16])
{
    __m256i text = _mm256_loadu_si256((const void *)bytes), half = _mm256_set1_epi8(15);
    __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)halves[0]));
    __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)halves[1]));
    return _mm256_shuffle_epi8(low, text & half) &
           _mm256_shuffle_epi8(high, _mm256_srli_epi16(text, 4) & half);
}

/* The same by table, at a cost that does not grow with the openings. It may stop for nothing. */
__attribute__((target("avx2"))) static size_t skip_wide_avx2(const struct needles *needles,
                                                             struct str text, size_t at)
{
    for (; at + WIDE < text.len; at += WIDE) {
        __m256i groups = {0};
#pragma GCC unroll 4
        for (size_t k = 0; k < WIDE; k += sizeof groups)
            groups |= groups_at(text.ptr + at + k, needles->groups[0]) &
                      groups_at(text.ptr + at + k + 1, needles->groups[1]);
        if (!_mm256_testz_si256(groups, groups))
            break;
    }
    return at;
}
#endif

static size_t skip_wide(const struct needles *needles, struct str text, size_t at)
{
#ifdef __x86_64__
    if (at + WIDE < text.len && __builtin_cpu_supports("avx2"))
        return skip_wide_avx2(needles, text, at);
#endif
    return skip_blocks(needles, text.ptr, at, text.len, WIDE);
}

static const struct needle *needle_at(const struct needles *needles, struct str text)
{
    for (size_t i = 0; i < needles->count; i++)
        if (starts_with(text, needles->items[i].text))
            return &needles->items[i];
    return NULL;
}

const struct needle *needles_find(const struct needles *needles, struct str text, size_t *at)
{
    if (!needles->count || text.len < needles->items[needles->count - 1].text.len)
        return NULL;
    for (size_t i = 0, block_end = 0; i + 1 < text.len;) {
        if (i >= block_end) {
            i = skip_wide(needles, text, i);
            block_end = i + WIDE;
        }
        i = skip_blocks(needles, text.ptr, i, size_min(text.len, block_end + 1), NARROW);
        for (size_t end = size_min(size_min(i + NARROW, block_end), text.len - 1); i < end; i++) {
            const struct needle *found =
                is_opening(needles, text.ptr + i) ? needle_at(needles, str_skip(text, i)) : NULL;
            if (found) {
                *at = i;
                return found;
            }
        }
    }
    return NULL;
}

size_t needles_undecided(const struct needles *needles, struct str text)
{
    size_t undecided = text.len;
    for (size_t i = text.len; i-- > 0 && text.len - i < needles_longest(needles);) {
        uint8_t roles = needles->roles[(uint8_t)text.ptr[i]];
        if (!ascii_is_alnum(text.ptr[i]) && !(roles & ROLE_PUNCTUATION))
            break;
        if (i + 1 == text.len ? roles & ROLE_FIRST : is_opening(needles, text.ptr + i))
            undecided = i;
    }
    return undecided;
}
