#include "base/filter.h"

#include "tests/unit/check.h"
#include "warden/floor.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

enum { CALLS = 200, NO_SUCH_CALL = SECCOMP_RET_ERRNO | ENOSYS };

static struct filter filter;

/* Runs the program as the kernel would. */
static uint32_t verdict(struct seccomp_data call)
{
    uint32_t held = 0;
    for (size_t at = 0;; at++) {
        CHECK(at < filter.length);
        struct sock_filter step = filter.code[at];
        switch (step.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            memcpy(&held, (char *)&call + step.k, sizeof held);
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            held &= step.k;
            break;
        case BPF_JMP | BPF_JA:
            at += step.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += held == step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += held >= step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += held > step.k ? step.jt : step.jf;
            break;
        default:
            CHECK_INT(step.code, BPF_RET | BPF_K);
            return step.k;
        }
    }
}

static struct seccomp_data native_call(int number)
{
    return (struct seccomp_data){.nr = number, .arch = filter.code[1].k};
}

static bool rule_holds(const struct filter_rule *rule, const struct seccomp_data *call)
{
    bool holds = rule->call == (uint32_t)call->nr;
    for (size_t i = 0; i < FILTER_TESTS_MAX && rule->tests[i].mask; i++) {
        const struct filter_test *test = &rule->tests[i];
        holds =
            holds && ((call->args[test->argument] & test->mask) == test->value) != test->differs;
    }
    return holds;
}

static struct filter_rule random_rule(size_t calls, uint32_t action)
{
    struct filter_rule rule = {.call = (uint32_t)check_random_below(calls), .action = action};
    for (size_t i = check_random_below(FILTER_TESTS_MAX + 1); i > 0; i--)
        rule.tests[i - 1] = (struct filter_test){.mask = check_random() % 2 ? UINT32_MAX : 1,
                                                 .value = (uint32_t)check_random_below(2),
                                                 .argument = (uint8_t)check_random_below(6),
                                                 .differs = check_random() % 2};
    return rule;
}

TEST(the_program_agrees_with_its_table)
{
    for (int round = 0; round < 200; round++) {
        struct filter_rule rules[70];
        size_t count = check_random_below(ARRAY_LEN(rules));
        size_t calls = 10 + check_random_below(CALLS - 10);
        for (size_t i = 0; i < count; i++)
            rules[i] = random_rule(calls, SECCOMP_RET_TRACE | (uint32_t)i);
        filter = (struct filter){0};
        filter_add(&filter, rules, count);
        CHECK(filter_compile(&filter, CALLS));

        for (int i = 0; i < 1000; i++) {
            struct seccomp_data call = native_call((int)check_random_below(calls + 1));
            for (size_t n = 0; n < ARRAY_LEN(call.args); n++)
                call.args[n] = check_random() << 32 | check_random_below(3);
            size_t first = 0;
            while (first < count && !rule_holds(&rules[first], &call))
                first++;
            CHECK_INT(verdict(call), first < count ? rules[first].action : SECCOMP_RET_ALLOW);
        }
    }
}

TEST(a_table_that_does_not_fit_is_refused)
{
    struct filter_rule rule = {1, SECCOMP_RET_TRACE, {ARG_IS(0, 1), ARG_IS(1, 1), ARG_IS(2, 1)}};
    for (int i = 0; i < 40; i++)
        filter_add(&filter, &rule, 1);
    CHECK(!filter_compile(&filter, CALLS));

    filter = (struct filter){0};
    for (rule.call = 0; rule.call <= FILTER_RULES_MAX; rule.call++)
        filter_add(&filter, &rule, 1);
    CHECK(!filter_compile(&filter, CALLS));
}

TEST(the_floor_hides_other_entries_and_unknown_calls)
{
    CHECK(floor_build(&filter, 1, true));
    const int x32 = 0x40000000;
    CHECK_INT(verdict(native_call(SYS_getpid)), SECCOMP_RET_ALLOW);
    CHECK_INT(verdict(native_call(SYS_getpid | x32)), NO_SUCH_CALL);
    CHECK_INT(verdict(native_call(600)), NO_SUCH_CALL);
    CHECK_INT(verdict(native_call(-1)), NO_SUCH_CALL);
    for (int number = 0; number < 600; number++) {
        CHECK_INT(verdict(native_call(number | x32)), NO_SUCH_CALL);
        CHECK_INT(verdict((struct seccomp_data){number, .arch = AUDIT_ARCH_I386}), NO_SUCH_CALL);
        CHECK_INT(verdict((struct seccomp_data){number, .arch = AUDIT_ARCH_ARM}), NO_SUCH_CALL);
    }
}

TEST(the_floor_leaves_ordinary_sends_to_the_kernel)
{
    CHECK(floor_build(&filter, 1, true));
    const int sends[] = {SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg};
    for (size_t i = 0; i < ARRAY_LEN(sends); i++)
        CHECK_INT(verdict(native_call(sends[i])), SECCOMP_RET_ALLOW);
}

#ifdef __x86_64__
/* No C library makes these any more. */
TEST(the_floor_covers_the_oldest_calls)
{
    CHECK(floor_build(&filter, 1, true));
    CHECK_INT(verdict(native_call(SYS_uselib)), NO_SUCH_CALL);
    const int makers[] = {SYS_creat, SYS_mknod};
    for (size_t i = 0; i < ARRAY_LEN(makers); i++) {
        struct seccomp_data call = native_call(makers[i]);
        CHECK_INT(verdict(call), SECCOMP_RET_ALLOW);
        call.args[1] = 04755;
        CHECK_INT(verdict(call), SECCOMP_RET_ERRNO | EPERM);
    }
}
#endif
