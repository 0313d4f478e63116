#include "tests/unit/policy_support.h"

const struct policy *loaded(const char *text)
{
    static const struct policy *policy;
    policy_release(policy);
    struct err err;
    if (!policy_parse("p.yaml", str_from(text), &policy, &err))
        FAIL("%s\n%.2000s", err.text, text);
    return policy;
}

const struct gates *compiled(const char *text)
{
    static struct gates *gates;
    gates_release(gates);
    gates = gates_compile(loaded(text), NULL, 0);
    return gates;
}

const char *load_error(const char *text)
{
    static struct err err;
    const struct policy *policy;
    if (policy_parse("p.yaml", str_from(text), &policy, &err))
        FAIL("this loads: %.2000s", text);
    return err.text;
}

void add_random_words(struct buf *out, const char *words, size_t most)
{
    struct str choices[64], rest = str_from(words);
    size_t count = 0;
    while (count < ARRAY_LEN(choices) && str_next(&rest, ' ', &choices[count]))
        count++;
    for (size_t n = check_random_below(most + 1); n; n--)
        buf_add(out, choices[check_random_below(count)]);
}
