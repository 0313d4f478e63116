#include "drivers/kubernetes/budget.h"

#include "base/quantity.h"

#define MIB(count) ((uint64_t)(count) << 20)

enum { CPU_REQUEST = 1, CPU_LIMIT = 2, MEMORY_REQUEST = 4, MEMORY_LIMIT = 8 };

/* The bridge is charged for what it writes to the fence's folders in memory. */
static const struct budget own_budget = {{10, MIB(16)}, {1000, MIB(512)}};
/* An agent mostly waits. */
static const struct budget default_budget = {{20, MIB(64)}, {2000, MIB(4096)}};

/* As in "minimum cpu usage per Container is 100m, but request is 10m". */
static bool hear_minimum(const char *refusal, const char *phrase, uint64_t (*read)(const char *),
                         uint64_t *least)
{
    const char *found = strstr(refusal, phrase);
    struct str amount, rest;
    char text[32];
    if (!found || !str_cut(str_from(found + strlen(phrase)), ',', &amount, &rest) ||
        !str_to_cstr(amount, text, sizeof text) || read(text) <= *least)
        return false;
    *least = read(text);
    return true;
}

bool budget_hear(struct objections *objections, const char *refusal)
{
    /* A namespace's default request may be above our limit, so that goes with the request. */
    static const struct {
        const char *phrase;
        unsigned amounts;
    } ceilings[] = {
        {"maximum cpu usage per", CPU_LIMIT},
        {"cpu max limit to request ratio", CPU_REQUEST | CPU_LIMIT},
        {"maximum memory usage per", MEMORY_LIMIT},
        {"memory max limit to request ratio", MEMORY_REQUEST | MEMORY_LIMIT},
    };
    const unsigned before = objections->yielded;
    for (size_t i = 0; i < ARRAY_LEN(ceilings); i++)
        if (strstr(refusal, ceilings[i].phrase))
            objections->yielded |= ceilings[i].amounts;
    bool news = objections->yielded != before;
    news |= hear_minimum(refusal, "minimum cpu usage per Container is ", quantity_cpu_millis,
                         &objections->container_least.cpu_millis);
    news |= hear_minimum(refusal, "minimum memory usage per Container is ", quantity_bytes,
                         &objections->container_least.memory_bytes);
    news |= hear_minimum(refusal, "minimum cpu usage per Pod is ", quantity_cpu_millis,
                         &objections->pod_least.cpu_millis);
    news |= hear_minimum(refusal, "minimum memory usage per Pod is ", quantity_bytes,
                         &objections->pod_least.memory_bytes);
    return news;
}

static struct spec_limits greater(struct spec_limits a, struct spec_limits b)
{
    return (struct spec_limits){size_max(a.cpu_millis, b.cpu_millis),
                                size_max(a.memory_bytes, b.memory_bytes)};
}

static struct budget fit(struct budget budget, struct spec_limits least, unsigned yielded)
{
    budget = (struct budget){greater(budget.request, least), greater(budget.limit, least)};
    if (yielded & CPU_REQUEST)
        budget.request.cpu_millis = 0;
    if (yielded & CPU_LIMIT)
        budget.limit.cpu_millis = 0;
    if (yielded & MEMORY_REQUEST)
        budget.request.memory_bytes = 0;
    if (yielded & MEMORY_LIMIT)
        budget.limit.memory_bytes = 0;
    return budget;
}

struct budget budget_of_ours(const struct objections *objections)
{
    return fit(own_budget, objections->container_least, objections->yielded);
}

/* A node can share out too little CPU, but not too little memory. */
struct budget budget_of_workload(const struct objections *objections, struct spec_limits given)
{
    const struct spec_limits least = greater(objections->container_least, objections->pod_least);
    struct budget budget = fit(default_budget, least, objections->yielded);
    if (given.cpu_millis) {
        uint64_t share =
            objections->yielded & CPU_REQUEST ? given.cpu_millis : (given.cpu_millis + 3) / 4;
        budget.limit.cpu_millis = given.cpu_millis;
        budget.request.cpu_millis = size_min(size_max(share, least.cpu_millis), given.cpu_millis);
    }
    if (given.memory_bytes)
        budget.limit.memory_bytes = budget.request.memory_bytes = given.memory_bytes;
    return budget;
}
