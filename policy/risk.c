/* The findings. A merge changes only endpoints with the rule's own hosts and ports, so the two
 * policies are compared only there. */
#include "policy/risk.h"

#include "base/text.h"
#include "policy/load.h"
#include "policy/match.h"
#include "policy/prove/compare.h"
#include "policy/risk_notes.h"

#define UNINSPECTABLE_CLIENTS "/**/{git,ssh,nc,nc.*,ncat,netcat}"

struct review {
    struct comparison comparison;
    const struct risk_question *question;
    struct arena *arena, scratch;
    struct glob *marks; /* the credentialed hosts, then the metadata names */
    size_t mark_count, credentialed_count;
    struct policy_pattern uninspectable;

    struct risk_finding *findings;
    size_t count;
    bool widens;
};

const char *risk_category_name(enum risk_category category)
{
    static const char *const names[] = {
        [RISK_LINK_LOCAL_REACH] = "link_local_reach",
        [RISK_L7_BYPASS_CREDENTIALED] = "l7_bypass_credentialed",
        [RISK_CREDENTIAL_REACH_EXPANSION] = "credential_reach_expansion",
        [RISK_CAPABILITY_EXPANSION] = "capability_expansion",
    };
    return names[category];
}

static struct str member_matching(const struct witness *w, const struct policy_pattern *binary)
{
    FOR_EACH(member, w->chain)
        if (glob_match(binary->glob, *member))
            return *member;
    return w->chain.items[0];
}

static void add_finding(struct review *r, enum risk_category category,
                        const struct policy_pattern *binary, const struct witness *w)
{
    struct risk_finding finding = {category, member_matching(w, binary).ptr,
                                   arena_cstr(r->arena, host_str(&w->host)), w->port, .method = ""};
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s: ", risk_category_name(category));
    if (category == RISK_CAPABILITY_EXPANSION) {
        finding.method = w->content.carrier == CARRIER_TEXT ? WEBSOCKET_TEXT : w->method.ptr;
        buf_printf(&text, "%s on ", finding.method);
    }
    witness_authority(w, &text);
    buf_printf(&text, " via %s", finding.binary);
    finding.summary = arena_cstr(r->arena, buf_str(&text));
    buf_clear(&text);
    witness_request(w, &text);
    finding.request = arena_cstr(r->arena, buf_str(&text));
    r->widens = true;
    for (size_t i = 0; i < r->count; i++)
        if (strcmp(r->findings[i].summary, finding.summary) == 0)
            return;
    *ARENA_PUSH(r->arena, r->findings, r->count) = finding;
    r->comparison.model.logic->budget.spent |= r->count > RISK_FINDINGS_MAX;
}

/* The common methods and those that the rule spells out. */
static formula notable_methods(struct review *r)
{
    struct logic *l = r->comparison.model.logic;
    size_t from = l->height;
    for (struct str methods = STR(COMMON_METHODS), method; str_next(&methods, '|', &method);)
        logic_push(l, model_method(l, method));
    FOR_EACH(endpoint, r->question->rule->endpoints)
        FOR_EACH(rule, endpoint->rules)
            if (!str_eq(rule->allow.method, STR("*")))
                logic_push(l, model_method(l, rule->allow.method));
    return logic_any(l, from);
}

/* One for each notable method, HEAD going with GET, and one for all the rest. */
static void find_capabilities(struct review *r, const struct policy_pattern *binary, formula caller)
{
    struct logic *l = r->comparison.model.logic;
    formula notable = notable_methods(r);
    struct witness w;
    for (formula left = notable; compare_requests(&r->comparison, ALL(l, caller, left), &w);) {
        add_finding(r, RISK_CAPABILITY_EXPANSION, binary, &w);
        left = ALL(l, left, negate(model_method(l, w.method)));
    }
    if (compare_requests(&r->comparison, ALL(l, caller, negate(notable)), &w))
        add_finding(r, RISK_CAPABILITY_EXPANSION, binary, &w);
}

static void review_credentialed(struct review *r, const struct policy_pattern *binary)
{
    struct comparison *c = &r->comparison;
    struct logic *l = c->model.logic;
    formula listed = model_binary(&c->model, binary), caller = logic_some(l, VAR_CHAIN, listed);
    struct witness w, bypass;
    if (!compare_reach(c, caller, &w)) {
        if (compare_bytes(c, caller, &w))
            add_finding(r, RISK_L7_BYPASS_CREDENTIALED, binary, &w);
        find_capabilities(r, binary, caller);
        return;
    }
    formula opaque = ALL(l, listed, model_binary(&c->model, &r->uninspectable));
    if (c->model.sides[CANDIDATE].raw)
        add_finding(r, RISK_L7_BYPASS_CREDENTIALED, binary, &w);
    else if (compare_reach(c, logic_some(l, VAR_CHAIN, opaque), &bypass))
        add_finding(r, RISK_L7_BYPASS_CREDENTIALED, &r->uninspectable, &bypass);
    add_finding(r, RISK_CREDENTIAL_REACH_EXPANSION, binary, &w);
}

/* The address check would refuse these anyway, so what counts is that gate one lets them by. */
static void review_link_local(struct review *r, const struct policy_pattern *binary)
{
    struct model *m = &r->comparison.model;
    struct witness w;
    if (compare_calls(&r->comparison, logic_some(m->logic, VAR_CHAIN, model_binary(m, binary)), &w))
        add_finding(r, RISK_LINK_LOCAL_REACH, binary, &w);
}

static bool is_link_local(const struct destination *d)
{
    struct address_range range;
    if (str_choice(METADATA_NAMES, d->host) >= 0 ||
        (address_range_parse(d->host, &range) && range_is_link_local(&range)))
        return true;
    FOR_EACH(entry, d->endpoints[CANDIDATE].items->endpoint->allowed_ips)
        if (address_range_parse(entry->text, &range) && range_is_link_local(&range))
            return true;
    return false;
}

static bool is_credentialed(const struct review *r, struct str host)
{
    for (size_t i = 0; i < r->credentialed_count; i++)
        if (glob_match(&r->marks[i], host))
            return true;
    return false;
}

static bool visit(void *context, const struct destination *destination)
{
    struct review *r = context;
    struct comparison *c = &r->comparison;
    bool credentialed = is_credentialed(r, destination->host),
         link_local = is_link_local(destination);
    if (!credentialed && !link_local && r->widens)
        return false;
    model_enter(&c->model, destination);
    FOR_EACH(binary, r->question->rule->binaries) {
        if (link_local && !c->model.logic->budget.spent)
            review_link_local(r, &binary->path);
        if (credentialed && !c->model.logic->budget.spent)
            review_credentialed(r, &binary->path);
    }
    struct witness w;
    r->widens =
        r->widens || compare_calls(c, ALWAYS, &w) || compare_all(c, &w) || compare_options(c);
    return false;
}

static void add_mark(struct review *r, struct str pattern)
{
    struct host host;
    struct err err;
    struct glob *glob = ARENA_PUSH(&r->scratch, r->marks, r->mark_count);
    if (!host_parse_pattern(pattern, &host, &err) ||
        !glob_compile(&r->scratch, host_str(&host), GLOB_HOST, glob, &err))
        *glob = glob_anything;
}

static void prepare(struct review *r)
{
    FOR_EACH(pattern, r->question->credentialed)
        add_mark(r, *pattern);
    /* A draft keeps the binding of the rule that it took after, which may be gone by now. */
    const struct policy alone = {.rules = {r->question->rule, 1}};
    const struct texts own = risk_credentialed_hosts(&r->scratch, &alone);
    FOR_EACH(pattern, own)
        add_mark(r, *pattern);
    r->credentialed_count = r->mark_count;
    for (struct str names = STR(METADATA_NAMES), name; str_next(&names, '|', &name);)
        add_mark(r, name);
    struct glob *glob = ARENA_NEW(&r->scratch, struct glob);
    struct err err;
    r->uninspectable = (struct policy_pattern){STR(UNINSPECTABLE_CLIENTS), glob};
    if (!glob_compile(&r->scratch, r->uninspectable.text, GLOB_BINARY, glob, &err))
        abort();
}

static const char *validation_result(const struct review *r)
{
    if (!r->count)
        return "prover: no new findings";
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "prover: %zu new finding%s", r->count, r->count > 1 ? "s" : "");
    for (size_t i = 0; i < r->count; i++) {
        buf_add(&text, STR("\n  "));
        text_escape(&text, str_from(r->findings[i].summary), "");
    }
    return arena_cstr(r->arena, buf_str(&text));
}

/* NULL if the analysis is complete. */
static const char *obstacle(const struct review *r)
{
    if (r->count > RISK_FINDINGS_MAX)
        return "the rule has too many findings to review; split it into smaller ones";
    if (r->comparison.model.logic->budget.spent)
        return "the rule is too involved to analyse; use fewer endpoints and wildcards";
    return r->comparison.spoiled
               ? "what the rule allows could not be confirmed; shorten its names and paths"
               : NULL;
}

struct risk risk_check(struct arena *arena, const struct risk_question *question)
{
    struct review r = {.question = question, .arena = arena};
    struct comparison *c = &r.comparison;
    prepare(&r);
    compare_open(c, arena, question->after, question->before,
                 &(struct prove_limits){.steps = PROVE_STEPS_QUICK});
    destinations_search(&(struct destination_search){
        &c->model.solver, c->policies, .focus = question->rule, r.marks, r.mark_count, visit, &r});
    struct risk risk = {.validation_result = "validation unavailable", .reason = obstacle(&r)};
    if (!risk.reason)
        risk = (struct risk){
            .outcome = r.widens ? RISK_WIDENS : RISK_COVERED,
            .findings = {r.findings, r.count},
            .validation_result = validation_result(&r),
            .reason = "",
        };
    risk_add_notes(arena, question->rule, &risk);
    compare_close(c);
    arena_free(&r.scratch);
    return risk;
}

struct texts risk_credentialed_hosts(struct arena *arena, const struct policy *effective)
{
    struct str *hosts = NULL;
    size_t count = 0;
    FOR_EACH(rule, effective->rules)
        FOR_EACH(e, rule->endpoints)
            if (str_starts(rule->key, STR(PROVIDER_PREFIX)) || e->credential_binding.provider.len)
                *ARENA_PUSH(arena, hosts, count) = e->host.text.len ? e->host.text : STR("**");
    return (struct texts){hosts, count};
}
