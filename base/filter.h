/* Compiles a table of system-call rules to a seccomp program, in microseconds and without
 * allocating. The program finds a call by binary search and reads an argument only where a rule
 * tests it, so the kernel can cache the verdict for every other call and skip the program. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FILTER_RULES_MAX = 160, FILTER_TESTS_MAX = 3, FILTER_CODE_MAX = 1024 };

/* Looks at an argument's low 32 bits, which is all that the kernel reads of an int. */
struct filter_test {
    uint32_t mask; /* 0 ends a rule's tests */
    uint32_t value;
    uint8_t argument;
    bool differs;
    bool or_more; /* a greater argument counts as equal */
};

#define ARG_MASKED_IS(n, bits, wanted) \
    { \
        .argument = (n), .mask = (bits), .value = (wanted) \
    }
#define ARG_IS(n, wanted) ARG_MASKED_IS(n, UINT32_MAX, wanted)
#define ARG_HAS_ANY(n, bits) \
    { \
        .argument = (n), .mask = (bits), .differs = true \
    }
#define ARG_IS_NOT(n, other) \
    { \
        .argument = (n), .mask = UINT32_MAX, .value = (other), .differs = true \
    }
#define ARG_AT_LEAST(n, least) \
    { \
        .argument = (n), .mask = UINT32_MAX, .value = (least), .or_more = true \
    }
#define ARG_BELOW(n, bound) \
    { \
        .argument = (n), .mask = UINT32_MAX, .value = (bound), .or_more = true, .differs = true \
    }

/* Of a call's rules, the first whose tests all hold gives the action; with none, it is allowed. */
struct filter_rule {
    uint32_t call;
    uint32_t action; /* SECCOMP_RET_* */
    struct filter_test tests[FILTER_TESTS_MAX];
};

/* Zeroed means empty. */
struct filter {
    bool allow_list; /* a call that no rule decides gives ENOSYS instead */
    struct filter_rule rules[FILTER_RULES_MAX]; /* by call, then in the order added */
    size_t rule_count;
    struct sock_filter code[FILTER_CODE_MAX];
    unsigned short length;
    bool overflowed;
};

void filter_add(struct filter *filter, const struct filter_rule *rules, size_t count);
/* A rule with no tests for each call. */
void filter_add_calls(struct filter *filter, const uint32_t *calls, size_t count, uint32_t action);
/* For an allow list: fcntl(), except to have a descriptor signal another process, which Landlock
 * stops only from ABI 6. */
void filter_allow_fcntl(struct filter *filter);

/* Fills `code`. Calls numbered above `last_call` (x32's among them) and calls through another
 * architecture's entry give ENOSYS. False if the rules did not fit. */
bool filter_compile(struct filter *filter, uint32_t last_call);
/* Puts a compiled one on this thread, with no_new_privs. Sets errno. */
bool filter_enforce(struct filter *filter);
