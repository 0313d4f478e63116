/* The unit test harness. Each tests/unit/NAME_test.c becomes a program; every other .c file here
 * is support code that any of them may use.
 *
 *     TEST(trims_spaces)
 *     {
 *         CHECK_STR(str_trim(STR(" a ")), "a");
 *     }
 *
 * A test runs in a process of its own, from the root of the checkout. It fails at the first
 * check that does not hold (in a process it forked, too), on a sanitizer report or a leak, or
 * after CHECK_TIMEOUT_SECONDS. What it printed is shown only then. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"

enum { CHECK_TIMEOUT_SECONDS = 60 };

#define TEST(name) \
    static void test_##name(void); \
    __attribute__((constructor)) static void register_##name(void) \
    { \
        static struct check_test test = {__FILE__, #name, test_##name, NULL}; \
        check_register(&test); \
    } \
    static void test_##name(void)

/* Ends the test with a printf-style message. */
#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)

/* Ends the test as skipped; the reason is always shown. */
#define SKIP(reason) check_skip(reason)

/* For a test of a system call that qemu-user does not pass on to the kernel. */
#define SKIP_IF_EMULATED(calls) \
    (str_from(getenv("EMULATOR")).len ? SKIP("qemu-user lacks " calls) : (void)0)

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : FAIL("%s is false", #__VA_ARGS__))

#define CHECK_INT(actual, expected) \
    check_int(__FILE__, __LINE__, #actual, (intmax_t)(actual), (intmax_t)(expected))

/* Either side of these two may be a struct str or a C string. */
#define CHECK_STR(actual, expected) \
    check_str(__FILE__, __LINE__, #actual, CHECK_SLICE(actual), CHECK_SLICE(expected))
#define CHECK_CONTAINS(actual, part) \
    check_contains(__FILE__, __LINE__, #actual, CHECK_SLICE(actual), CHECK_SLICE(part))

/* Pseudo-random values. Each test starts from the same seed, which CHECK_SEED=N replaces. */
uint64_t check_random(void);
size_t check_random_below(size_t limit);
void check_random_bytes(void *out, size_t len);

/* The absolute path of an empty folder that is removed, with its contents, after this test. */
const char *check_tmpdir(void);

/* The rest serves the macros. */

struct check_test {
    const char *file;
    const char *name;
    void (*run)(void);
    struct check_test *next;
};

void check_register(struct check_test *test);
__attribute__((noreturn, format(printf, 3, 4))) void check_fail(const char *file, int line,
                                                                const char *format, ...);
__attribute__((noreturn)) void check_skip(const char *reason);
void check_int(const char *file, int line, const char *what, intmax_t actual, intmax_t expected);
void check_str(const char *file, int line, const char *what, struct str actual,
               struct str expected);
void check_contains(const char *file, int line, const char *what, struct str actual,
                    struct str part);

struct str check_slice_of_text(const char *text);
struct str check_slice_of_slice(struct str slice);
#define CHECK_SLICE(value) \
    _Generic((value), struct str : check_slice_of_slice, default : check_slice_of_text)(value)
