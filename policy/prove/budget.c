#include "policy/prove/budget.h"

enum { STEPS_PER_CHECK = 100 * 1000 };

void budget_check(struct budget *budget)
{
    const struct prove_limits *limits = &budget->limits;
    budget->next_check = budget->steps + STEPS_PER_CHECK;
    if (budget->spent)
        return;
    budget->stopped = limits->stop && limits->stop(limits->context);
    budget->spent = budget->stopped || budget->bytes > PROVE_BYTES_MAX ||
                    (limits->steps && budget->steps > limits->steps);
}
