/* Takes the place of gcov's library: all processes add to the same counters, in the tally. */
#include "tests/tally/tally.h"

extern char counters_start[], counters_end[];

__attribute__((constructor(101))) static void share_counters(void)
{
    tally_map(counters_start, (size_t)(counters_end - counters_start));
}

void __gcov_init(void)
{
}

void __gcov_exit(void)
{
}

void __gcov_merge_add(void)
{
}
