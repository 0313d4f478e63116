/* What a policy may say but a sandbox cannot carry out. Running without it would be
 * running under a different policy, so it is refused. */
#include "policy/policy.h"

static const char *credential_field(const struct policy_endpoint *e)
{
    if (e->credential_binding.at.line)
        return "credential_binding";
    if (e->request_body_credential_rewrite)
        return "request_body_credential_rewrite";
    if (e->websocket_credential_rewrite)
        return "websocket_credential_rewrite";
    if (e->allow_uninspected_credentials)
        return "allow_uninspected_credentials";
    if (e->credential_signing)
        return "credential_signing";
    if (e->signing_service.len)
        return "signing_service";
    return e->signing_region.len ? "signing_region" : NULL;
}

static bool check_endpoint(const char *file, const struct policy_endpoint *e, struct err *err)
{
    if (e->protocol > PROTOCOL_REST)
        return doc_fail(err, file, e->at,
                        "this version cannot enforce 'protocol: %s'; remove the "
                        "endpoint, or use rest or tcp",
                        policy_protocol_name(e->protocol));
    const char *field = credential_field(e);
    return !field ||
           doc_fail(err, file, e->at, "this version cannot enforce '%s'; remove it", field);
}

bool policy_check_enforceable(const struct policy *policy, struct err *err)
{
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (!check_endpoint(policy->file, endpoint, err))
                return false;
    return !policy->middlewares.count ||
           doc_fail(err, policy->file, policy->middlewares.items->at,
                    "this version cannot enforce 'network_middlewares'; remove the section");
}
