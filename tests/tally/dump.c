/* With gcov's own library, which writes the tally's counts as .gcda files when this ends. */
#include "tests/tally/tally.h"

#include <stdlib.h>

extern char counters_start[], counters_end[];

int main(void)
{
    return tally_map(counters_start, (size_t)(counters_end - counters_start)) ? EXIT_SUCCESS
                                                                              : EXIT_FAILURE;
}
