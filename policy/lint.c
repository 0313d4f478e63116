#include "policy/lint.h"

#include "policy/load.h"

void lint_add(struct lint *lint, const char *kind, const struct policy_rule *rule,
              struct position at, const char *format, ...)
{
    AUTO_BUF struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    *ARENA_PUSH(lint->arena, lint->findings, lint->count) =
        (struct lint_finding){kind, rule, at, arena_cstr(lint->arena, buf_str(&text))};
}

static bool allows_everything(const struct policy_matcher *m)
{
    return str_eq(m->method, STR("*")) && str_choice("**|/**", m->path.text) >= 0 &&
           !m->query.count;
}

static void check_endpoint(struct lint *lint, const struct policy_rule *rule,
                           const struct policy_endpoint *e)
{
    const char *host = e->host.text.len ? e->host.text.ptr : "any host";
    if (e->enforcement == ENFORCEMENT_AUDIT)
        lint_add(
            lint, "audit", rule, e->at,
            "requests to %s that the rules refuse are let through; write 'enforcement: enforce'",
            host);
    if (!e->host.text.len || str_has(e->host.text, '*'))
        lint_add(lint, "wildcard", rule, e->at,
                 "it allows %s, whoever owns the name; list the hosts that are needed", host);
    if (e->any_port)
        lint_add(lint, "wildcard", rule, e->at, "it allows any port of %s; list the ports", host);
    if (e->tls == POLICY_TLS_SKIP || !endpoint_inspects(e))
        lint_add(lint, "uninspected", rule, e->at, "anything may be sent to %s; %s", host,
                 e->tls == POLICY_TLS_SKIP || e->protocol == PROTOCOL_TCP
                     ? "if it speaks HTTP, write 'protocol: rest' and 'access' instead"
                     : "add 'protocol: rest', and 'access: read-only' or 'rules'");
    else if (e->access == ACCESS_FULL && !e->deny_rules.count)
        lint_add(lint, "wildcard", rule, e->at,
                 "'access: full' allows every request to %s; list the methods and paths", host);
    FOR_EACH(allow, e->rules)
        if (allows_everything(&allow->allow))
            lint_add(lint, "wildcard", rule, allow->at,
                     "this allows every request to %s; list the methods and paths", host);
}

void lint_policy(struct lint *lint, const struct policy *policy, uint64_t now)
{
    FOR_EACH(rule, policy->rules) {
        if (policy_rule_has_expired(rule, now))
            lint_add(lint, "expired", rule, rule->at, "it ended at %s; remove it",
                     rule->expires_at.text.ptr);
        if (!rule->endpoints.count || !rule->binaries.count)
            lint_add(lint, "empty", rule, rule->at, "it has no %s, so it allows nothing; add some",
                     rule->endpoints.count ? "binaries" : "endpoints");
        FOR_EACH(e, rule->endpoints)
            check_endpoint(lint, rule, e);
        FOR_EACH(binary, rule->binaries)
            if (str_has(binary->path.text, '*'))
                lint_add(lint, "wildcard", rule, binary->at,
                         "every program that matches %s may connect; list the programs",
                         binary->path.text.ptr);
    }
    lint_shadows(lint, policy);
}

static int compare_findings(const void *left, const void *right)
{
    const struct lint_finding *a = left, *b = right;
    return (int)a->at.line - (int)b->at.line ?: (int)a->at.column - (int)b->at.column
                                                    ?: strcmp(a->text, b->text);
}

void lint_sort(struct lint *lint)
{
    if (lint->count)
        qsort(lint->findings, lint->count, sizeof *lint->findings, compare_findings);
}
