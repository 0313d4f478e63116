/* What a policy may say but a sandbox cannot carry out. Running without it would be
 * running under a different policy, so it is refused. */
#include "policy/policy.h"

static bool check_endpoint(const char *file, const struct policy_endpoint *e, struct err *err)
{
    return e->protocol != PROTOCOL_SQL ||
           doc_fail(err, file, e->at,
                    "this version cannot enforce 'protocol: sql'; remove the endpoint, or use tcp");
}

bool policy_check_enforceable(const struct policy *policy, struct err *err)
{
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (!check_endpoint(policy->file, endpoint, err))
                return false;
    FOR_EACH(m, policy->middlewares)
        if (m->kind == MIDDLEWARE_EXTERNAL)
            return doc_fail(err, policy->file, m->at,
                            "this version cannot enforce the external middleware '%.80s'; remove "
                            "it, or use openshell/regex or ultari/lua",
                            m->middleware.ptr);
    return true;
}
