/* The comparisons and random values of check.h. */
#include "tests/unit/check.h"

#include <stdio.h>
#include <stdlib.h>

enum { SHOWN_BYTES = 1000 };

struct str check_slice_of_text(const char *text)
{
    if (!text)
        text = "(null pointer)";
    return (struct str){text, strlen(text)};
}

struct str check_slice_of_slice(struct str slice)
{
    return slice;
}

static void show(const char *label, struct str text)
{
    printf("%9s \"", label);
    for (size_t i = 0; i < text.len && i < SHOWN_BYTES; i++) {
        unsigned char byte = (unsigned char)text.ptr[i];
        if (byte == '\n' || byte == '\r')
            printf("\\%c", byte == '\n' ? 'n' : 'r');
        else if (byte < ' ' || byte > '~')
            printf("\\x%02x", byte);
        else
            putchar(byte);
    }
    printf("\"%s (%zu bytes)\n", text.len > SHOWN_BYTES ? "..." : "", text.len);
}

void check_int(const char *file, int line, const char *what, intmax_t actual, intmax_t expected)
{
    if (actual != expected)
        check_fail(file, line, "%s is %jd, not %jd", what, actual, expected);
}

void check_str(const char *file, int line, const char *what, struct str actual, struct str expected)
{
    if (actual.len == expected.len &&
        (actual.len == 0 || memcmp(actual.ptr, expected.ptr, actual.len) == 0))
        return;
    show("got", actual);
    show("expected", expected);
    check_fail(file, line, "%s differs", what);
}

void check_contains(const char *file, int line, const char *what, struct str actual,
                    struct str part)
{
    if (part.len == 0 || (actual.len > 0 && memmem(actual.ptr, actual.len, part.ptr, part.len)))
        return;
    show("got", actual);
    show("lacking", part);
    check_fail(file, line, "%s lacks a part", what);
}

uint64_t check_random(void)
{
    static unsigned short state[3];
    static bool seeded;
    if (!seeded) {
        const char *text = getenv("CHECK_SEED");
        unsigned long seed = text ? strtoul(text, NULL, 0) : 1;
        memcpy(state, &seed, sizeof state);
        seeded = true;
        printf("CHECK_SEED=%lu\n", seed);
    }
    /* Only the high bits of this generator are good. */
    uint64_t value = 0;
    for (int i = 0; i < 4; i++)
        value = value << 16 | (uint32_t)jrand48(state) >> 16;
    return value;
}

size_t check_random_below(size_t limit)
{
    CHECK(limit > 0);
    return check_random() % limit;
}

void check_random_bytes(void *out, size_t len)
{
    unsigned char *bytes = out;
    for (size_t i = 0; i < len; i++)
        bytes[i] = (unsigned char)check_random();
}
