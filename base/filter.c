#include "base/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "the floor is written for x86-64 and little-endian aarch64"
#endif

/* Up to this many rules are tried in turn; more are halved first. */
enum { LINEAR_RULES = 4 };

void filter_add(struct filter *filter, const struct filter_rule *rules, size_t count)
{
    if (count > FILTER_RULES_MAX - filter->rule_count) {
        filter->overflowed = true;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        size_t at = filter->rule_count++;
        for (; at > 0 && filter->rules[at - 1].call > rules[i].call; at--)
            filter->rules[at] = filter->rules[at - 1];
        filter->rules[at] = rules[i];
    }
}

void filter_add_calls(struct filter *filter, const uint32_t *calls, size_t count, uint32_t action)
{
    for (size_t i = 0; i < count; i++)
        filter_add(filter, &(struct filter_rule){.call = calls[i], .action = action}, 1);
}

void filter_allow_fcntl(struct filter *filter)
{
    const struct filter_rule rules[] = {
        {SYS_fcntl, SECCOMP_RET_ALLOW, {ARG_IS(1, F_SETOWN), ARG_IS(2, (uint32_t)getpid())}},
        {SYS_fcntl,
         SECCOMP_RET_ALLOW,
         {ARG_IS_NOT(1, F_SETOWN), ARG_IS_NOT(1, F_SETOWN_EX), ARG_IS_NOT(1, F_SETSIG)}},
    };
    filter_add(filter, rules, sizeof rules / sizeof rules[0]);
}

/* Returns the instruction's place, for land_here(). */
static size_t emit(struct filter *filter, uint16_t code, uint32_t operand)
{
    if (filter->length == FILTER_CODE_MAX) {
        filter->overflowed = true;
        return 0;
    }
    filter->code[filter->length] = (struct sock_filter){.code = code, .k = operand};
    return filter->length++;
}

/* Points one branch of an earlier jump at the next instruction; the other falls through. */
static void land_here(struct filter *filter, size_t jump, bool branch)
{
    size_t distance = filter->length - jump - 1;
    if (distance > UINT8_MAX)
        filter->overflowed = true;
    *(branch ? &filter->code[jump].jt : &filter->code[jump].jf) = (uint8_t)distance;
}

/* Returns whether the rule had tests, and so may fall through. */
static bool emit_rule(struct filter *filter, const struct filter_rule *rule)
{
    size_t jumps[FILTER_TESTS_MAX];
    size_t count = 0;
    for (; count < FILTER_TESTS_MAX && rule->tests[count].mask; count++) {
        const struct filter_test *test = &rule->tests[count];
        emit(filter, BPF_LD | BPF_W | BPF_ABS,
             (uint32_t)(offsetof(struct seccomp_data, args) + test->argument * sizeof(uint64_t)));
        if (test->mask != UINT32_MAX)
            emit(filter, BPF_ALU | BPF_AND | BPF_K, test->mask);
        jumps[count] =
            emit(filter, BPF_JMP | (test->or_more ? BPF_JGE : BPF_JEQ) | BPF_K, test->value);
    }
    emit(filter, BPF_RET | BPF_K, rule->action);
    for (size_t i = 0; i < count; i++)
        land_here(filter, jumps[i], rule->tests[i].differs);
    return count > 0;
}

static uint32_t otherwise(const struct filter *filter)
{
    return filter->allow_list ? SECCOMP_RET_ERRNO | ENOSYS : SECCOMP_RET_ALLOW;
}

static void emit_in_turn(struct filter *filter, const struct filter_rule *rules, size_t count)
{
    for (size_t i = 0; i < count;) {
        uint32_t call = rules[i].call;
        size_t jump = emit(filter, BPF_JMP | BPF_JEQ | BPF_K, call);
        bool falls_through = true;
        for (; i < count && rules[i].call == call; i++)
            falls_through = falls_through && emit_rule(filter, &rules[i]);
        if (falls_through)
            emit(filter, BPF_RET | BPF_K, otherwise(filter));
        land_here(filter, jump, false);
    }
    emit(filter, BPF_RET | BPF_K, otherwise(filter));
}

/* NOLINTNEXTLINE(misc-no-recursion): each level halves a table of bounded size. */
static void emit_search(struct filter *filter, const struct filter_rule *rules, size_t count)
{
    size_t split = count / 2;
    while (split > 0 && split < count && rules[split].call == rules[split - 1].call)
        split++;
    if (count <= LINEAR_RULES || split == count) {
        emit_in_turn(filter, rules, count);
        return;
    }
    /* A conditional jump reaches only 255 instructions, so the far half takes a plain one. */
    size_t test = emit(filter, BPF_JMP | BPF_JGE | BPF_K, rules[split].call);
    size_t far = emit(filter, BPF_JMP | BPF_JA, 0);
    land_here(filter, test, false);
    emit_search(filter, rules, split);
    filter->code[far].k = (uint32_t)(filter->length - far - 1);
    emit_search(filter, rules + split, count - split);
}

static void emit_gate(struct filter *filter, uint32_t field, uint16_t comparison, uint32_t value,
                      bool passes)
{
    emit(filter, BPF_LD | BPF_W | BPF_ABS, field);
    size_t jump = emit(filter, BPF_JMP | comparison | BPF_K, value);
    emit(filter, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
    land_here(filter, jump, passes);
}

bool filter_compile(struct filter *filter, uint32_t last_call)
{
    filter->length = 0;
    emit_gate(filter, offsetof(struct seccomp_data, arch), BPF_JEQ, NATIVE_ARCH, true);
    emit_gate(filter, offsetof(struct seccomp_data, nr), BPF_JGT, last_call, false);
    emit_search(filter, filter->rules, filter->rule_count);
    return !filter->overflowed;
}

bool filter_enforce(struct filter *filter)
{
    struct sock_fprog program = {filter->length, filter->code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
           prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) == 0;
}
