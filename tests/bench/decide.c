/* decide POLICY BINARY COUNT: prints the CPU microseconds of one decision, through both gates. The
 * questions go round the first COUNT hosts and paths that measures/many_rules.py lists. */
#include "base/mem.h"
#include "policy/gates.h"

#include <stdio.h>
#include <time.h>

enum { DECISIONS = 100000, STRIDE = 7919 /* a prime, so that neighbours are not asked in turn */ };

static double cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

struct question {
    char host[32], path[32];
};

/* Two for each number: one for the host with many paths, and one for a host of its own. */
static struct question *write_questions(size_t count)
{
    struct question *questions = mem_alloc(2 * count, sizeof *questions);
    for (size_t i = 0; i < 2 * count; i++) {
        unsigned n = (unsigned)(i / 2 * STRIDE % count);
        struct question *each = &questions[i];
        *each = (struct question){.host = "api.example.com"};
        if (i % 2)
            (void)snprintf(each->host, sizeof each->host, "a.h%u.example.com", n);
        (void)snprintf(each->path, sizeof each->path, "/v%u/a/items/b", n);
    }
    return questions;
}

static bool is_allowed(const struct gates *gates, struct str binary, const struct question *asked)
{
    static struct target_space space;
    static struct err err;
    struct host host;
    struct target target;
    struct gate_call call = {&binary, 1, &host, 443};
    return host_parse(str_from(asked->host), &host, &err) &&
           target_parse(str_from(asked->path), &space, &target, &err) &&
           gate_connect(gates, &call).reason == CONNECT_ALLOWED &&
           gate_request(gates, &call, STR("GET"), &target).pass;
}

static bool measure(char **arguments, struct err *err)
{
    uint64_t count;
    if (!str_to_u64(str_from(arguments[2]), UINT32_MAX, &count) || count == 0)
        return fail(err, "COUNT must be a positive number");
    AUTO_POLICY const struct policy *policy = NULL;
    if (!policy_load(arguments[0], &policy, err))
        return false;
    AUTO_GATES struct gates *gates = gates_compile(policy, NULL, 0);
    AUTO_FREE struct question *questions = write_questions(count);
    double start = cpu_microseconds();
    for (size_t turn = 0; turn < DECISIONS; turn++)
        if (!is_allowed(gates, str_from(arguments[1]), &questions[turn % (2 * count)]))
            return fail(err, "question %zu was denied", turn);
    printf("%f\n", (cpu_microseconds() - start) / DECISIONS);
    return true;
}

int main(int argc, char **argv)
{
    struct err err;
    if (argc == 4 ? measure(argv + 1, &err) : fail(&err, "give POLICY, BINARY and COUNT"))
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "decide: %s\n", err.text);
    return EXIT_FAILURE;
}
