/* Bounds the time and memory of a proof. Once it is spent, everything that draws on it returns
 * early with results that mean nothing, so ask `spent` before believing one. */
#pragma once

#include "base/compiler.h"

/* Some tens of milliseconds: for a process that has others to serve. */
enum { PROVE_STEPS_QUICK = 8 * 1000 * 1000 };
enum { PROVE_BYTES_MAX = 256 << 20 };

struct prove_limits {
    uint64_t steps;              /* each a few nanoseconds; 0 for no limit */
    bool (*stop)(void *context); /* optional; asked about once a millisecond */
    void *context;
};

struct budget {
    struct prove_limits limits;
    uint64_t steps, next_check;
    size_t bytes;
    bool spent;
    bool stopped; /* spent because limits.stop said so */
};

void budget_check(struct budget *budget);

/* False once it is spent. */
static inline bool budget_spend(struct budget *budget, size_t steps)
{
    budget->steps += steps;
    if (budget->steps >= budget->next_check)
        budget_check(budget);
    return !budget->spent;
}

/* Charges for memory. Whoever frees it early takes it off `bytes`. */
static inline void budget_hold(struct budget *budget, size_t bytes)
{
    budget->bytes += bytes;
    budget_spend(budget, bytes / 8);
}
