#include "providers/compose.h"

/* An endpoint that a provider's key is bound to. */
struct bound {
    const struct keyring_source *provider;
    const struct policy_endpoint *endpoint;
};

struct check {
    struct arena arena;
    const struct keyring_source *providers;
    size_t provider_count;
    ARRAY_OF(struct bound) bound;
    struct err *err;
};

void compose_rules(struct policy_edit *edit, const struct keyring_source *providers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct profile *profile = providers[i].profile;
        const struct policy_rule rule = {
            .at = profile->at,
            .endpoints = {profile->endpoints.items, profile->endpoints.count},
            .binaries = {profile->binaries.items, profile->binaries.count},
        };
        if (rule.endpoints.count)
            policy_edit_add_provider(edit, providers[i].name, &rule);
    }
}

static void note_bound(struct check *c, const struct keyring_source *provider,
                       const struct policy_endpoint *endpoint)
{
    bool has_key = false;
    FOR_EACH(credential, provider->profile->credentials)
        has_key = has_key || profile_binds(credential, endpoint);
    if (has_key)
        *(struct bound *)ARENA_PUSH(&c->arena, c->bound.items, c->bound.count) =
            (struct bound){provider, endpoint};
}

static bool note_binding(struct check *c, const struct policy_rule *rule,
                         const struct policy_endpoint *endpoint)
{
    struct str name = endpoint->credential_binding.provider;
    for (size_t i = 0; i < c->provider_count; i++) {
        if (!str_eq(c->providers[i].name, name))
            continue;
        note_bound(c, &c->providers[i], endpoint);
        return !c->providers[i].profile->endpoints.count ||
               fail(c->err,
                    "rule '%s' has a credential_binding to provider '%s', whose profile has "
                    "endpoints of its own and binds only there; remove the credential_binding",
                    rule->key.ptr, name.ptr);
    }
    return fail(c->err,
                "rule '%s' has a credential_binding to provider '%.*s', which is not attached; "
                "attach it (--provider, or 'sandbox provider attach'), or remove the binding",
                rule->key.ptr, STR_ARG(name));
}

/* A port that both reach on some host, or 0. */
static uint32_t shared_port(const struct policy_endpoint *a, const struct policy_endpoint *b)
{
    FOR_EACH(port, a->ports)
        FOR_EACH(other, b->ports)
            if (*port == *other)
                return glob_overlap(a->host.glob ? a->host.glob : &glob_anything,
                                    b->host.glob ? b->host.glob : &glob_anything)
                           ? *port
                           : 0;
    return 0;
}

static bool check_inspected(struct check *c, const struct policy_rule *rule,
                            const struct policy_endpoint *endpoint)
{
    if (endpoint->allow_uninspected_credentials ||
        (endpoint->protocol >= PROTOCOL_REST && endpoint->tls != POLICY_TLS_SKIP))
        return true;
    FOR_EACH(bound, c->bound) {
        uint32_t port = shared_port(endpoint, bound->endpoint);
        if (port)
            return fail(c->err,
                        "rule '%s' reaches %.*s:%u uninspected, and a key of provider '%s' is "
                        "bound there; give the endpoint 'protocol: rest' with 'access' or 'rules' "
                        "and no 'tls: skip', or set allow_uninspected_credentials",
                        rule->key.ptr, STR_ARG(bound->endpoint->host.text), port,
                        bound->provider->name.ptr);
    }
    return true;
}

static bool check_signed(struct check *c, const struct policy_rule *rule,
                         const struct policy_endpoint *endpoint)
{
    if (!endpoint->credential_signing)
        return true;
    FOR_EACH(bound, c->bound)
        if (profile_find_credential(bound->provider->profile, STR("AWS_ACCESS_KEY_ID")) &&
            profile_find_credential(bound->provider->profile, STR("AWS_SECRET_ACCESS_KEY")) &&
            shared_port(endpoint, bound->endpoint))
            return true;
    return fail(c->err,
                "rule '%s' has credential_signing for %.*s, but no attached provider with "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is bound there; attach one, and name "
                "it in a credential_binding if its profile has no endpoints",
                rule->key.ptr, STR_ARG(endpoint->host.text));
}

static bool check_credentials(struct check *c, const struct policy *policy)
{
    for (size_t i = 0; i < c->provider_count; i++)
        FOR_EACH(endpoint, c->providers[i].profile->endpoints)
            note_bound(c, &c->providers[i], endpoint);
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (endpoint->credential_binding.at.line && !note_binding(c, rule, endpoint))
                return false;
    FOR_EACH(rule, policy->rules)
        FOR_EACH(endpoint, rule->endpoints)
            if (!check_inspected(c, rule, endpoint) || !check_signed(c, rule, endpoint))
                return false;
    return true;
}

bool compose_check(const struct policy *own, const struct keyring_source *providers, size_t count,
                   struct err *err)
{
    struct check c = {.providers = providers, .provider_count = count, .err = err};
    struct policy_edit edit = policy_edit_begin(&c.arena, own);
    AUTO_POLICY const struct policy *whole = NULL;
    compose_rules(&edit, providers, count);
    bool ok = (!edit.effective ||
               (policy_edit_finish(&edit, &whole, err) && policy_check_enforceable(whole, err)) ||
               fail_prefix(err, "with the providers' rules")) &&
              check_credentials(&c, &edit.draft);
    arena_free(&c.arena);
    return ok;
}
