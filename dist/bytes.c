/* The C library's functions on bytes, for x86-64. musl's copy and fill with string instructions,
 * which take longer to start than most of our jobs take in all, and it compares a byte at a time.
 * These work on many bytes at once, and let the last piece overlap the one before.
 * Unit tests define NAME, to have them beside the host's. */
#ifdef __x86_64__

#include <emmintrin.h>
#include <stdint.h>
#include <string.h>

/* Or the compiler would turn a loop into a call of the function that it is in. */
#ifndef __clang__
#pragma GCC optimize("no-tree-loop-distribute-patterns")
#endif

#ifndef NAME
#define NAME(function) function
#endif

typedef __m128i_u piece;
typedef uint64_t eight __attribute__((aligned(1), may_alias));
typedef uint32_t four __attribute__((aligned(1), may_alias));

/* From here on, the processor's own filling is the faster. */
enum { LONG_FILL = 2048 };

#define AT(type, address) (*(type *)(address))

/* Reads both ends before it writes either, so `to` and `from` may overlap. */
#define MOVE_ENDS(type, to, from, len) \
    do { \
        type first = AT(const type, from), last = AT(const type, (from) + (len) - sizeof(type)); \
        AT(type, to) = first; \
        AT(type, (to) + (len) - sizeof(type)) = last; \
    } while (0)

struct line {
    piece a, b, c, d;
} __attribute__((packed, may_alias));

static inline struct line load_line(const char *from)
{
    const piece *pieces = (const piece *)from;
    return (struct line){pieces[0], pieces[1], pieces[2], pieces[3]};
}

static inline void store_line(char *to, struct line line)
{
    piece *pieces = (piece *)to;
    pieces[0] = line.a, pieces[1] = line.b, pieces[2] = line.c, pieces[3] = line.d;
}

static inline void move_short(char *to, const char *from, size_t len)
{
    if (len > 32) {
        piece second = AT(const piece, from + 16), third = AT(const piece, from + len - 32);
        MOVE_ENDS(piece, to, from, len);
        AT(piece, to + 16) = second;
        AT(piece, to + len - 32) = third;
    } else if (len >= 16) {
        MOVE_ENDS(piece, to, from, len);
    } else if (len >= 8) {
        MOVE_ENDS(eight, to, from, len);
    } else if (len >= 4) {
        MOVE_ENDS(four, to, from, len);
    } else if (len > 0) {
        char middle = from[len / 2];
        MOVE_ENDS(char, to, from, len);
        to[len / 2] = middle;
    }
}

static inline void move_long(char *to, const char *from, size_t len)
{
    const size_t step = sizeof(struct line);
    struct line first = load_line(from), last = load_line(from + len - step);
    if ((uintptr_t)to - (uintptr_t)from >= len)
        for (size_t at = step - (uintptr_t)to % step; at < len - step; at += step)
            store_line(to + at, load_line(from + at));
    else
        for (size_t end = len - step; end > step; end -= step)
            store_line(to + end - step, load_line(from + end - step));
    store_line(to, first);
    store_line(to + len - step, last);
}

void *NAME(memmove)(void *to, const void *from, size_t len)
{
    if (len <= sizeof(struct line))
        move_short(to, from, len);
    else
        move_long(to, from, len);
    return to;
}

#define QUOTE(name) #name
#define ALIAS(name) __attribute__((alias(QUOTE(name))))
void *NAME(memcpy)(void *to, const void *from, size_t len) ALIAS(NAME(memmove));

void *NAME(memset)(void *block, int byte, size_t len)
{
    char *to = block;
    piece fill = _mm_set1_epi8((char)byte);
    if (len >= LONG_FILL) {
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(len) : "a"(byte) : "memory");
    } else if (len >= sizeof fill) {
        for (size_t at = 0; at < len - sizeof fill; at += sizeof fill)
            AT(piece, to + at) = fill;
        AT(piece, to + len - sizeof fill) = fill;
    } else {
        move_short(to, (const char *)&fill, len);
    }
    return block;
}

int NAME(memcmp)(const void *left, const void *right, size_t len)
{
    const unsigned char *a = left, *b = right;
    size_t at = 0;
    while (len - at >= sizeof(eight) && AT(const eight, a + at) == AT(const eight, b + at))
        at += sizeof(eight);
    while (at < len && a[at] == b[at])
        at++;
    return at < len ? a[at] - b[at] : 0;
}

/* The caller may give a length beyond its object if the byte is in it, as strnlen does. So a
 * piece that would cross into another page is searched a byte at a time. */
void *NAME(memchr)(const void *block, int byte, size_t len)
{
    enum { PAGE = 4096 };
    const char *at = block;
    piece wanted = _mm_set1_epi8((char)byte);
    while (len > 0) {
        size_t step = len < sizeof wanted ? len : sizeof wanted;
        if (step == sizeof wanted && (uintptr_t)at % PAGE <= PAGE - sizeof wanted) {
            int found = _mm_movemask_epi8(_mm_cmpeq_epi8(AT(const piece, at), wanted));
            if (found)
                return (char *)at + __builtin_ctz((unsigned)found);
        } else {
            for (size_t i = 0; i < step; i++)
                if (at[i] == (char)byte)
                    return (char *)at + i;
        }
        at += step;
        len -= step;
    }
    return NULL;
}

#endif
