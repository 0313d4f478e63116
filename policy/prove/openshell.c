/* OpenShell's reading of a policy. */
#include "policy/edit.h"
#include "policy/load.h"
#include "policy/merge.h"
#include "policy/print.h"
#include "policy/prove/prove.h"

/* False if it reads the same. */
static bool reread(struct policy_endpoint *e)
{
    if (e->protocol_implied) {
        e->protocol = PROTOCOL_NONE;
        e->access = ACCESS_NONE;
        e->rules.count = e->deny_rules.count = 0;
        return true;
    }
    if (!e->enforcement_implied || !endpoint_inspects(e) || e->protocol == PROTOCOL_SQL)
        return false;
    e->enforcement = ENFORCEMENT_AUDIT;
    return true;
}

bool policy_as_openshell(const struct policy *policy, const struct policy **out, struct err *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct policy_edit edit = policy_edit_begin(&arena, policy);
    bool differs = false;
    for (size_t i = 0; i < edit.draft.rules.count; i++) {
        struct policy_endpoint *endpoints = UNSHARE(&arena, edit.rules[i].endpoints, 0);
        for (size_t j = 0; j < edit.rules[i].endpoints.count; j++)
            differs |= reread(&endpoints[j]);
    }
    if (differs)
        return policy_parse_to_compare(policy->file, policy_yaml(&edit.draft, &arena), out, err);
    *out = policy_retain(policy);
    return true;
}
