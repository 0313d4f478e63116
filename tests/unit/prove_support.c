#include "tests/unit/prove_support.h"

const struct policy *compared(const char *text)
{
    const struct policy *policy;
    struct err err;
    if (!policy_parse_to_compare("p.yaml", str_from(text), &policy, &err))
        FAIL("%s\n%.2000s", err.text, text);
    return policy;
}

const char *proved(const char *candidate, const char *boundary)
{
    static struct buf text;
    AUTO_ARENA struct arena arena = {0};
    AUTO_POLICY const struct policy *ours = compared(candidate), *theirs = compared(boundary);
    struct proof proof =
        prove_within(&arena, ours, theirs, &(struct prove_limits){.steps = PROVE_STEPS_QUICK});
    buf_clear(&text);
    buf_printf(&text, "%s", proof_result_name(proof.result));
    if (proof.result != PROOF_WITHIN)
        buf_printf(&text, ": %s", proof.reason_code ?: "");
    if (proof.result == PROOF_EXCEEDS)
        proof_describe(&proof, &text);
    return buf_cstr(&text);
}
