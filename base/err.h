/* An error is one sentence for a person: the cause, then "; " and the remedy.
 * The text may quote hostile input, so it is escaped where it is shown. */
#pragma once

#include "base/compiler.h"

struct err {
    char text[1024];
};

/* In all of these the arguments may point into err. */
PRINTF(2, 3) void err_set(struct err *err, const char *format, ...);
/* Appends ": " and the description of errno, which it preserves. */
PRINTF(2, 3) void err_set_errno(struct err *err, const char *format, ...);
/* Puts context and ": " in front of the error already there. */
PRINTF(2, 3) void err_prefix(struct err *err, const char *format, ...);

/* The same, yielding false, for `return fail(err, ...)`. */
#define fail(...) (err_set(__VA_ARGS__), err_false())
#define fail_errno(...) (err_set_errno(__VA_ARGS__), err_false())
#define fail_prefix(...) (err_prefix(__VA_ARGS__), err_false())

static inline bool err_false(void)
{
    return false;
}

/* Writes "ultari: ", the escaped text and a newline to stderr. */
PRINTF(1, 2) void report(const char *format, ...);
